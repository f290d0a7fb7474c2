// Checks that run inside a page, for checks.py. Each check returns a list of problems, in words.
window.checks = (() => {
  const all = (selector, root = document.querySelector("article")) => [...root.querySelectorAll(selector)];
  const shown = (element) => element.checkVisibility({ visibilityProperty: true });
  const name = (element) =>
    `<${element.localName} class="${element.getAttribute("class") ?? ""}"> ` +
    (element.alt ?? element.textContent).trim().replace(/\s+/g, " ").slice(0, 60);
  const hasText = (element) =>
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const outsideMaths = (selector, root = document.querySelector("article")) => {
    const found = [];
    const walk = (parent) => {
      for (let element = parent.firstElementChild; element; element = element.nextElementSibling) {
        if (element.matches(selector) && shown(element)) found.push(element);
        if (element.localName !== "mjx-container") walk(element);
      }
    };
    walk(root);
    return found;
  };
  const remembered = (compute, known = new Map()) => (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key);
  };

  const maths = () => [
    ...all(".math:not(:has(mjx-container))").map((each) => `not typeset: ${name(each)}`),
    ...all('mjx-merror, mjx-mtext[style*="red"]').map(
      (each) => `bad TeX (${each.dataset.mjxError ?? "unknown command"}): ${name(each.closest(".math") ?? each)}`,
    ),
    ...all("p, td, th, figcaption, summary")
      .filter((each) =>
        [...each.childNodes].some(
          (node) => node.nodeType === Node.TEXT_NODE && /\$\$|\$\S[^$]*\$|\\[a-zA-Z]{2,}|\{[a-z:]+\}$|```/.test(node.data),
        ),
      )
      .map((each) => `raw markup: ${name(each)}`),
  ];

  const overflow = () => {
    const width = document.documentElement.clientWidth;
    const article = document.querySelector("article");
    const problems = document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : [];
    const boxed = (element) =>
      element !== article && (getComputedStyle(element).overflowX !== "visible" || boxed(element.parentElement));
    for (const element of outsideMaths("*:not(svg *)")) {
      const { left, right, width: size } = element.getBoundingClientRect();
      if (size <= 1) continue;
      if ((right > width + 1 || left < -1) && !boxed(element.parentElement)) {
        problems.push(`runs off the screen: ${name(element)}`);
      }
      const style = getComputedStyle(element);
      const cut = (kind) => ["hidden", "clip"].includes(kind) && element instanceof HTMLElement;
      if (
        !element.matches("input, select") &&
        ((cut(style.overflowX) && element.scrollWidth > element.clientWidth + 2) ||
          (cut(style.overflowY) && element.scrollHeight > element.clientHeight + 4))
      ) {
        problems.push(`clipped: ${name(element)}`);
      }
    }
    return problems;
  };

  // Every cell of a table is in view without scrolling, and whatever does scroll has a shadow to say so.
  const outOfView = () => {
    const scrolls = (element) =>
      ["auto", "scroll"].includes(getComputedStyle(element).overflowX) && element.scrollWidth > element.clientWidth + 2;
    const hidesCells = (table) => {
      const edge = Math.min(innerWidth, table.parentElement.getBoundingClientRect().right);
      return all("th, td", table).some((cell) => cell.getBoundingClientRect().right > edge + 2);
    };
    return [
      ...outsideMaths("table").filter(hidesCells).map((table) => `a column is out of view: ${name(table)}`),
      ...outsideMaths("*:not(svg *)")
        .filter((each) => scrolls(each) && !getComputedStyle(each).backgroundImage.includes("gradient"))
        .map((each) => `scrolls with no sign: ${name(each)}`),
    ];
  };

  // Panels are checked for 11 px when they are drawn, so here they need only be unshrunk.
  const legibility = () => [
    ...all(".iccl-panel img")
      .filter((image) => shown(image) && image.clientWidth < Math.min(324, image.getAttribute("width")) - 1)
      .map((image) => `shrunk to ${image.clientWidth} px: ${name(image)}`),
    ...outsideMaths("figure *:not(sub, sup, tspan, script, style)")
      .filter(hasText)
      .filter((each) => {
        const matrix = each.getScreenCTM?.() ?? { a: 1, b: 0 };
        return parseFloat(getComputedStyle(each).fontSize) * Math.hypot(matrix.a, matrix.b) < 10.95;
      })
      .map((each) => `text under 11 px: ${name(each)}`),
  ];

  const sliderFit = () => {
    const room = innerHeight - document.querySelector(".bd-header-article").offsetHeight;
    return all(".iccl-slider")
      .filter((slider) => slider.offsetHeight > room)
      .map((slider) => `${slider.offsetHeight} px tall, in ${room}: ${name(slider.querySelector("img"))}`);
  };

  const labels = () => [
    ...all("img")
      .filter((image) => !image.closest("button") && image.alt.trim().split(/\s+/).length < 6)
      .map((image) => `no real alt text: ${image.src.slice(0, 60)}`),
    ...all("figure :is(canvas, svg):not(mjx-container *, button *)")
      .filter((each) => !each.closest("[aria-label], [aria-labelledby], [aria-hidden]"))
      .map((each) => `no description: ${name(each)}`),
    ...all("figure :is(input, select, button)")
      .filter((each) => !(each.ariaLabel || each.labels[0]?.textContent || each.textContent).trim())
      .map((each) => `no label: ${each.outerHTML.slice(0, 80)}`),
  ];

  const contrast = () => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = remembered((layers) => {
      for (const colour of layers.split(";")) {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
      }
      const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
      return 0.2126 * r + 0.7152 * g + 0.0722 * b;
    });
    const behind = remembered((element) =>
      element ? `${behind(element.parentElement)};${getComputedStyle(element).backgroundColor}` : "#fff",
    );
    const dark = luminance(behind(document.querySelector("article"))) < 0.1;
    const problems = dark === matchMedia("(prefers-color-scheme: dark)").matches ? [] : ["ignores the colour scheme"];
    for (const element of outsideMaths("*:not(svg *, .headerlink, :disabled)").filter(hasText)) {
      const layers = behind(element);
      const [back, text] = [luminance(layers), luminance(`${layers};${getComputedStyle(element).color}`)];
      if (dark && back > 0.8) problems.push(`a bright patch: ${name(element)}`);
      if ((Math.max(back, text) + 0.05) / (Math.min(back, text) + 0.05) < 4) {
        problems.push(`low contrast: ${name(element)}`);
      }
    }
    return problems;
  };

  // The bar at the top alone may float, and each control can be scrolled clear of it.
  const covered = () => {
    const floating = outsideMaths("*:not(.bd-header-article)", document.body).filter((each) => {
      if (!["fixed", "sticky"].includes(getComputedStyle(each).position)) return false;
      const { left, right, top, bottom, height } = each.getBoundingClientRect();
      return height > 1 && right > 1 && left < innerWidth - 1 && bottom > 1 && top < innerHeight - 1;
    });
    const hidden = outsideMaths("figure input, .iccl-live :is(input, button), summary").filter((control) => {
      control.scrollIntoView();
      const { x, y, width, height } = control.getBoundingClientRect();
      return !control.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    });
    return [
      ...floating.map((each) => `floats over the text: ${name(each)}`),
      ...hidden.map((each) => `covered: ${name(each)}`),
    ];
  };

  const paper = () => {
    const article = document.querySelector("article");
    const spills = (each) => each.scrollWidth > each.clientWidth + 2;
    return [
      ...(getComputedStyle(article).color === "rgb(0, 0, 0)" ? [] : ["the text is not black"]),
      ...all("img").filter((each) => getComputedStyle(each).filter !== "none").map((each) => `inverted: ${name(each)}`),
      ...all("details.fold:not([open])").map((each) => `left closed: ${name(each)}`),
      ...all("nav, button, footer", document.body).filter(shown).map((each) => `navigation: ${name(each)}`),
      ...outsideMaths("pre, div, details, mjx-container[display]")
        .filter((each) => spills(each) && !each.closest(".iccl-live"))
        .map((each) => `too wide for paper: ${name(each)}`),
      ...overflow(),
    ];
  };

  /** How many lines of code are showing, not counting blank ones or what a cell prints. */
  const openCode = () =>
    all("pre:not(.cell_output *), .pce-line")
      .filter(shown)
      .flatMap((block) => block.textContent.split("\n"))
      .filter((line) => line.trim()).length;

  /** Readies a slider's control for a key and then a tap, each of which should change its picture. */
  const aim = (index) => {
    const control = all(".iccl-control")[index];
    const input = control.querySelector('[type="range"], [checked]');
    // A range goes to its far end and then to the other; buttons go to the next one and back.
    const [key, along] =
      input.type !== "range" ? ["ArrowRight", 0.5] : 2 * input.value <= input.max ? ["End", 0.02] : ["Home", 0.98];
    input.scrollIntoView({ block: "center" });
    input.focus();
    const picture = () => all("img", control.closest("figure")).map((image) => image.src).join();
    let last = picture();
    checks.changed = () => last !== (last = picture());
    checks.spot = () => {
      const { x, y, width, height } = input.getBoundingClientRect();
      return [x + along * width, y + height / 2];
    };
    return [input.closest("[aria-label]").ariaLabel, key];
  };

  /** Resolves when the maths is typeset and the live figures are drawn. */
  const ready = async () => {
    await window.typeset;
    while (document.querySelector("article [aria-busy=true]")) await new Promise(requestAnimationFrame);
  };

  return { maths, overflow, outOfView, legibility, sliderFit, labels, contrast, covered, paper, openCode, aim, ready };
})();
