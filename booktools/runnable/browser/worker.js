// Runs Python off the page's thread. The first message brings its files, and each later one a job.
const MOST_CHARACTERS = 20_000;
const decoder = new TextDecoder();
let room, run;

function write(bytes) {
  const text = decoder.decode(bytes, { stream: true });
  const cut = text.length > room ? "\n[The rest of the output is not shown.]\n" : "";
  if (room >= 0) postMessage({ text: text.slice(0, room) + cut });
  room -= text.length;
  return bytes.length;
}

async function start(files) {
  // A page on disk may neither fetch nor import a file, so Pyodide gets them all from memory.
  const text = (name) => decoder.decode(files[name]);
  const load = (name) => import(`data:text/javascript,${encodeURIComponent(text(name))}`);
  self.fetch = async (url) => {
    const file = files[String(url).split("/").pop()];
    if (!file) throw new TypeError("Code in the page cannot fetch anything.");
    return new Response(file, { headers: { "Content-Type": "application/wasm" } });
  };
  const { loadPyodide } = await load("pyodide.mjs");
  const python = await loadPyodide({
    indexURL: "memory:///",
    env: { PYTHONUNBUFFERED: "1" }, // a stopped worker flushes nothing
    createPyodideModule: (await load("pyodide.asm.mjs")).default,
    lockFileContents: { info: JSON.parse(text("pyodide-lock.json")).info, packages: {} },
  });
  const wheel = Object.keys(files).find((name) => name.endsWith(".whl"));
  python.unpackArchive(files[wheel], "wheel");
  python.FS.mkdir("matplotlib");
  python.FS.writeFile("matplotlib/pyplot.py", text("pyplot.py"));
  for (const name of ["checks.py", "run.py"]) python.FS.writeFile(name, text(name));
  python.setStdin({ error: true });
  python.setStdout({ write });
  python.setStderr({ write });
  run = python.pyimport("run").run;
}

onmessage = async ({ data: { files, code, cases } }) => {
  room = MOST_CHARACTERS;
  try {
    postMessage({ result: files ? await start(files) : JSON.parse(run(code, cases)) });
  } catch (error) {
    postMessage({ crash: String(error).slice(0, 300) });
  }
};
