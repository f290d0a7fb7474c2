// What print.css cannot do: turn to the light theme and open the folds, and undo both afterwards.
{
  const root = document.documentElement;
  let opened = null;

  const toPaper = () => {
    if (opened) return;
    // A live figure is drawn in pixels and cannot redraw while printing, so it keeps its width.
    for (const figure of document.querySelectorAll(".iccl-live")) {
      figure.style.setProperty("--drawn-width", figure.clientWidth);
    }
    opened = [...document.querySelectorAll("details.fold:not([open])")];
    for (const fold of opened) fold.open = true;
    root.dataset.theme = "light";
  };

  const toScreen = () => {
    if (!opened) return;
    for (const fold of opened) fold.open = false;
    opened = null;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = root.dataset.mode === "auto" ? system : root.dataset.mode;
  };

  addEventListener("beforeprint", toPaper);
  addEventListener("afterprint", toScreen);
  matchMedia("print").addEventListener("change", ({ matches }) => (matches ? toPaper() : toScreen()));
}
