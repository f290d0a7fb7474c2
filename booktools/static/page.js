/** Whether a closed fold hides the element. Measuring such an element is slow, and means nothing. */
const folded = (element) => element.closest("details:not([open]) > :not(summary)");

/** Many folds may open at once, and one call of `action` then serves them all. */
function oncePerFrame(action) {
  let pending = 0;
  return () => {
    cancelAnimationFrame(pending);
    pending = requestAnimationFrame(action);
  };
}

// Dark mode draws a panel's heat maps a second time, from the image that the panel now shows.
addEventListener("DOMContentLoaded", () => {
  for (const image of document.querySelectorAll(".iccl-panel img")) {
    const copy = () => image.parentElement.style.setProperty("--source", `url("${image.src}")`);
    new MutationObserver(copy).observe(image, { attributeFilter: ["src"] });
    copy();
  }
});

/** Repeats each column's heading in its cells, where only a stacked table shows it. */
function nameCells(table) {
  if (!table.tHead || table.querySelector(".column-name")) return;
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.querySelector("p") ?? cell);
  for (const cell of table.querySelectorAll("tbody td")) {
    if (!cell.textContent.trim()) continue;
    const name = Object.assign(document.createElement("span"), { className: "column-name" });
    name.append(...headings[cell.cellIndex].cloneNode(true).childNodes);
    cell.prepend(name);
  }
}

/** A table that is too wide is set tighter. If that is not enough, each row's cells are stacked. */
function fitTables(tables) {
  const tooWide = (table) => table.offsetWidth > table.parentElement.clientWidth + 1;
  for (const table of tables) table.classList.remove("tight", "stacked");
  const tight = tables.filter(tooWide);
  for (const table of tight) table.classList.add("tight");
  for (const table of tight.filter(tooWide)) {
    nameCells(table);
    table.classList.replace("tight", "stacked");
  }
}

/**
 * Loads every font of the text and the maths, and not just those that the screen shows. A font that only
 * a fold uses would otherwise arrive after a print had counted its pages, and the last ones would be lost.
 */
function loadFonts() {
  const fonts = [...document.fonts].filter((font) => !font.family.includes("Font Awesome"));
  return Promise.allSettled(fonts.map((font) => font.load()));
}

// Formulas that are wider than their line scroll, and table cells with much text keep some width.
async function fitText() {
  for (const cell of document.querySelectorAll(".bd-article td")) {
    cell.classList.toggle("wordy", cell.textContent.length > 70);
  }
  await window.MathJax?.startup?.promise;
  await loadFonts();
  // A line must not break between a formula and its full stop, so the stop moves into the formula.
  for (const span of document.querySelectorAll(".bd-article span.math")) {
    const next = span.nextSibling;
    const stop = next?.nodeType === Node.TEXT_NODE && next.data.match(/^[.,;:?!)]+/)?.[0];
    if (stop) {
      next.deleteData(0, stop.length);
      span.append(stop);
    }
  }
  const unfolded = (selector) =>
    [...document.querySelectorAll(`.bd-article ${selector}`)].filter((each) => !folded(each));
  const markWideMaths = () => {
    const spans = unfolded("span.math");
    const wide = spans.map((span) => {
      const room = span.parentElement.closest("p, li, td, th, figcaption, div").clientWidth;
      return room > 0 && Math.max(span.offsetWidth, span.scrollWidth) > room;
    });
    spans.forEach((span, index) => span.classList.toggle("too-wide", wide[index]));
  };
  const markWide = () => {
    fitTables(unfolded("table"));
    markWideMaths();
  };
  markWide();
  addEventListener("resize", markWide);
  document.addEventListener("toggle", oncePerFrame(markWide), true);
}

/** Resolves once the maths is typeset, and the text has stopped moving. */
window.typeset = new Promise((resolve) => addEventListener("load", resolve)).then(fitText);

// On a phone, choosing a section closes the list of sections.
addEventListener("click", (event) => event.target.closest("a")?.closest("dialog")?.close());
