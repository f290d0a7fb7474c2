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

// Formulas that are wider than their line scroll, and table cells with much text keep some width.
async function fitText() {
  for (const cell of document.querySelectorAll(".bd-article td")) {
    cell.classList.toggle("wordy", cell.textContent.length > 70);
    cell.classList.toggle("phrase", cell.textContent.length > 20 && !cell.querySelector(".math"));
  }
  await window.MathJax?.startup?.promise;
  document.body.offsetHeight; // asks for the formulas' fonts
  await document.fonts.ready;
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
  // A table that must scroll anyway gains nothing by putting one word on each line.
  const markWideTables = () => {
    const tables = unfolded("table");
    for (const table of tables) table.classList.remove("scrolls");
    const wide = tables.filter((table) => table.offsetWidth > table.parentElement.clientWidth + 1);
    for (const table of wide) table.classList.add("scrolls");
  };
  const markWide = () => {
    markWideTables();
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
