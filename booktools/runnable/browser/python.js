// The page's side of Python: loads the runtime once, and runs code in a worker that can be ended.
const folder = document.currentScript.src;
const loading = { files: null, done: 0, listeners: new Set() };

function loadPart(name) {
  return new Promise((receive, reject) => {
    const onerror = () => reject(new Error("Python could not be loaded. Check the connection, and run again."));
    const script = Object.assign(document.createElement("script"), { src: new URL(name, folder), receive, onerror });
    document.head.append(script);
  }).then((text) => {
    loading.done += 1;
    for (const listener of loading.listeners) listener(loading.done / pythonParts.length);
    return text;
  });
}

async function unpack([name, base64]) {
  const packed = await fetch(`data:;base64,${base64}`);
  return [name, await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer()];
}

async function loadFiles() {
  try {
    const packed = JSON.parse((await Promise.all(pythonParts.map(loadPart))).join(""));
    return Object.fromEntries(await Promise.all(Object.entries(packed).map(unpack)));
  } catch (error) {
    Object.assign(loading, { files: null, done: 0 });
    throw error;
  }
}

const address = (file) => `data:text/javascript,${encodeURIComponent(new TextDecoder().decode(file))}`;

/** One cell's interpreter. `onStage` gets a few words and the share done, and `onText` what is printed. */
export class Python {
  constructor({ onStage, onText }) {
    Object.assign(this, { onStage, onText });
  }

  /** Resolves to what run.py returns. If `stop` is called first, it rejects. */
  async run(code, cases) {
    this.stopped = new Promise((_, reject) => (this.reject = reject));
    try {
      if (!this.worker) await this.start();
      this.onStage("Running…");
      return await this.ask({ code, cases });
    } catch (error) {
      this.worker?.terminate();
      this.worker = null;
      throw error;
    }
  }

  stop() {
    this.reject?.(new Error("Stopped."));
  }

  async start() {
    const progress = (share) => this.onStage("Loading Python…", share);
    progress(0);
    loading.listeners.add(progress);
    loading.files ??= loadFiles();
    const files = await this.unlessStopped(loading.files).finally(() => loading.listeners.delete(progress));
    this.onStage("Starting Python…");
    this.worker = new Worker(address(files["worker.js"]), { type: "module" });
    [this.plots] = await Promise.all([import(address(files["plots.js"])), this.ask({ files })]);
  }

  unlessStopped(promise) {
    return Promise.race([promise, this.stopped]);
  }

  ask(message) {
    const answer = new Promise((resolve, reject) => {
      const fail = (cause) => reject(new Error(`Python stopped, and will start afresh on the next run. ${cause}`));
      this.worker.onerror = (event) => fail(event.message ?? "");
      this.worker.onmessage = ({ data }) => {
        if ("text" in data) this.onText(data.text);
        else if ("crash" in data) fail(data.crash);
        else resolve(data.result);
      };
    });
    this.worker.postMessage(message);
    return this.unlessStopped(answer);
  }
}
