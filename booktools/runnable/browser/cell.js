// Turns each .runnable box into an editor with its buttons and its output.
import { createEditor } from "prism-code-editor";
import { defaultKeymap, editHistory, editorCommands, setIgnoreTab } from "prism-code-editor/commands";
import "prism-code-editor/languages/python";
import "prism-code-editor/prism/languages/python";
import "prism-code-editor/layout.css";
import "./cell.css";
import { Python } from "./python.js";

const LICENCES = new URL("licences.txt", document.currentScript.src);
const CONTROLS = `
  <div class="runnable-bar">
    <button type="button" name="run">Run</button>
    <button type="button" name="stop" disabled>Stop</button>
    <button type="button" name="reset">Reset</button>
    <progress aria-label="Loading Python" hidden></progress>
    <span role="status"></span>
    <button type="button" name="line" hidden></button>
    <small>Shift+Enter runs. Esc leaves the editor. <a href="${LICENCES}">Licences</a></small>
  </div>
  <div class="runnable-output" hidden>
    <pre tabindex="0" role="group" aria-label="Output"></pre>
    <div class="runnable-plots"></div>
  </div>`;

/** Calls `action` on the browser's storage. If that is forbidden or full, edits last until a reload. */
function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

/** An editor in which Tab indents once the reader has begun to edit, and otherwise moves on. */
function makeEditor(value, { onRun, onLeave }) {
  const keys = { ...defaultKeymap, "8+Enter": onRun, "Mod+Enter": onRun };
  const options = { language: "python", tabSize: 4, wordWrap: true, value };
  const editor = createEditor(null, options, editorCommands(keys), editHistory());
  const { textarea } = editor;
  editor.keyCommandMap.Escape = onLeave;
  textarea.ariaLabel = "Python code";
  textarea.setAttribute("autocorrect", "off");
  textarea.addEventListener("focus", () => setIgnoreTab(true));
  textarea.addEventListener("click", () => setIgnoreTab(false));
  textarea.addEventListener("keydown", ({ key }) => {
    if (key !== "Tab" && key !== "Shift") setIgnoreTab(false);
  });
  return editor;
}

function enliven(box) {
  const listing = box.querySelector(".highlight").parentElement;
  const original = listing.querySelector("pre").textContent.trimEnd();
  const cases = box.querySelector("script[type='application/json']")?.textContent ?? "";
  const key = `iccl:${location.pathname}#${box.id}`;
  listing.insertAdjacentHTML("afterend", CONTROLS);
  const find = (selector) => box.querySelector(selector);
  const [runButton, stopButton, resetButton, lineButton] = box.querySelectorAll(".runnable-bar button");
  const [progress, status] = [find("progress"), find("[role=status]")];
  const [output, printed, plots] = [find(".runnable-output"), find(".runnable-output pre"), find(".runnable-plots")];
  let discarded = null; // what Reset has just replaced

  const editor = makeEditor(stored((storage) => storage.getItem(key)) ?? original, {
    onRun: () => (run(), true),
    onLeave: () => (runButton.focus(), true),
  });
  const python = new Python({ onStage: say, onText: (text) => printed.append(text) });

  function say(words, share) {
    status.textContent = words;
    progress.hidden = share === undefined;
    progress.value = share ?? 0;
  }

  function pointAt(line) {
    find(".runnable-fault")?.classList.remove("runnable-fault");
    lineButton.hidden = !line;
    if (!line) return;
    editor.lines[line]?.classList.add("runnable-fault");
    lineButton.textContent = `Go to line ${line}`;
    lineButton.onclick = () => {
      const start = editor.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
      editor.textarea.setSelectionRange(start, start);
      editor.textarea.focus({ preventScroll: true });
      editor.lines[line].scrollIntoView({ block: "center" });
    };
  }

  function clearVerdict() {
    pointAt(null);
    delete box.dataset.outcome;
  }

  function clearOutput() {
    printed.replaceChildren();
    plots.replaceChildren();
    clearVerdict();
  }

  async function run() {
    if (!stopButton.disabled) return;
    const code = editor.value;
    output.style.minHeight = `${output.offsetHeight}px`; // so that the page does not jump
    clearOutput();
    [output.hidden, stopButton.disabled, resetButton.disabled] = [false, false, true];
    try {
      const { outcome, error, line, panels, seconds } = await python.run(code, cases);
      if (error) printed.append(/[^\n]$/.test(printed.textContent) ? "\n" : "", error);
      plots.append(...panels.map(python.plots.draw));
      box.dataset.outcome = outcome;
      say({ done: `Done in ${seconds.toFixed(1)} s.`, right: "Correct.", wrong: "Not yet.", error: "Error." }[outcome]);
      pointAt(line);
    } catch (error) {
      box.dataset.outcome = "stopped";
      say(error.message);
    }
    if (document.activeElement === stopButton) runButton.focus();
    [stopButton.disabled, resetButton.disabled, output.style.minHeight] = [true, false, ""];
    if (code !== editor.value) noteEdit();
  }

  function reset() {
    const replaced = editor.value;
    // These events make it an edit like any other, which Ctrl+Z undoes.
    editor.textarea.dispatchEvent(new InputEvent("beforeinput"));
    editor.textarea.value = discarded ?? original;
    editor.textarea.dispatchEvent(new InputEvent("input"));
    clearOutput();
    output.hidden = true;
    if (editor.value === original && replaced !== original) {
      discarded = replaced;
      resetButton.textContent = "Undo reset";
    }
  }

  function noteEdit() {
    clearVerdict();
    const edited = editor.value !== original;
    box.classList.toggle("runnable-edited", edited);
    if (stopButton.disabled) say(edited ? "Edited, and not yet run." : "");
  }

  editor.on("update", (code) => {
    stored((storage) => (code === original ? storage.removeItem(key) : storage.setItem(key, code)));
    [discarded, resetButton.textContent] = [null, "Reset"];
    noteEdit();
  });
  runButton.onclick = run;
  stopButton.onclick = () => python.stop();
  resetButton.onclick = reset;
  listing.replaceWith(editor.container);
  find(".runnable-note").remove();
  noteEdit();
}

document.querySelectorAll(".runnable").forEach(enliven);
