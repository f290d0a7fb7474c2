// Back, Forward and reloading return to the reader's place, with folds and figures as they were, and a
// link into a closed fold opens it. Browsers keep only a distance from the top, which they apply before
// the maths is typeset and with every fold closed. A place here is a block and its height on screen.
{
  const BLOCKS = ":is(h1, h2, h3, h4, p, li, dt, tr, pre, summary, figure, div.math):not(figure *)";
  const INPUTS = ".iccl-control input";
  const all = (selector) => [...document.querySelectorAll(`.bd-article ${selector}`)];
  const setting = (input) => (input.type === "range" ? "value" : "checked");
  const top = (block) => block.getBoundingClientRect().top;

  let entry = history.state?.entry; // names this step of the history; read before Sphinx clears it
  let arriving = true;
  let goToPlace = () => {};

  const save = () => {
    if (arriving) return;
    const blocks = all(BLOCKS);
    const block = blocks.findIndex((each) => !folded(each) && top(each) > 0);
    const folds = all("details").map((fold) => Number(fold.open));
    const settings = all(INPUTS).map((input) => input[setting(input)]);
    const live = all(".iccl-live").map((figure) => figure.state);
    const place = { folds, settings, live, block, offset: block < 0 ? -scrollY : top(blocks[block]) };
    sessionStorage.setItem(entry, JSON.stringify(place));
  };

  const unfold = (hash) => {
    const target = document.getElementById(new URLSearchParams(`id=${hash.slice(1)}`).get("id"));
    for (let fold = target; (fold = fold?.closest("details")); fold = fold.parentElement) fold.open = true;
    return target;
  };

  const setSliders = (settings) => {
    const inputs = all(INPUTS);
    if (settings.length !== inputs.length) return; // a first visit, or the page has been rebuilt
    inputs.forEach((input, index) => (input[setting(input)] = settings[index]));
    for (const input of inputs) input.dispatchEvent(new Event("input", { bubbles: true }));
  };

  const arrive = () => {
    const place = entry && JSON.parse(sessionStorage.getItem(entry));
    entry ??= `place-${Math.random()}`;
    history.replaceState({ ...history.state, entry }, "");
    history.scrollRestoration = "manual";
    if (place) {
      all("details").forEach((fold, index) => (fold.open = place.folds[index]));
      goToPlace = () => scrollBy(0, top(all(BLOCKS)[place.block] ?? document.documentElement) - place.offset);
    } else {
      const target = unfold(location.hash);
      goToPlace = () => target?.scrollIntoView();
    }
    goToPlace();
    return place;
  };

  addEventListener("DOMContentLoaded", async () => {
    const { settings = [], live = [] } = arrive() ?? {};
    setSliders(settings);
    all(".iccl-live").forEach((figure, index) => figure.restore(live[index]));
    // Hold the place while the page grows, unless the reader moves first.
    const growth = new ResizeObserver(() => goToPlace());
    const release = () => {
      growth.disconnect();
      arriving = false;
    };
    growth.observe(document.body);
    for (const kind of ["wheel", "pointerdown", "keydown"]) addEventListener(kind, release, { once: true, passive: true });
    await typeset;
    if (arriving) goToPlace();
    release();
    save();
  });

  addEventListener("popstate", ({ state }) => {
    entry = state?.entry === entry ? undefined : state?.entry; // a link to here is followed afresh
    arrive();
    save();
  });
  // WebKit resets the controls of a page that it kept in memory, but not their pictures.
  addEventListener("pagehide", () => {
    for (const input of all(INPUTS)) [input.defaultValue, input.defaultChecked] = [input.value, input.checked];
  });
  addEventListener("scroll", save);
  addEventListener("pagehide", save);
  document.addEventListener("visibilitychange", save); // a phone may discard a hidden tab without notice
  document.addEventListener("toggle", oncePerFrame(save), true);
  addEventListener("click", (event) => {
    save();
    // A link to the address already shown raises no popstate in some browsers.
    if (event.target.closest("a")?.href === location.href) unfold(location.hash);
  }, true);
}
