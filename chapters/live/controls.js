// Sliders, drag handles and axes for the live figures. Drawings are SVG, in CSS pixels.

const symbol = (name, index = "") =>
  `<span class="live-symbol"><i>${name}</i>${index === "" ? "" : `<sub>${index}</sub>`}</span>`;
const fixed = (x, digits) => x.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
const grouped = (n) => n.toLocaleString("en-GB");
const pair = (p) => `${p[0].toFixed(1)},${p[1].toFixed(1)}`;
const polyline = (points) => points.map((p, i) => (i ? "L" : "M") + pair(p)).join("");
const path = (kind, d, style = "") => `<path class="${kind}" d="${d}" style="${style}"/>`;
const disc = (p, r) => `M${pair([p[0] - r, p[1]])}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
const text = (words, [x, y], anchor = "middle", kind = "") =>
  `<text class="${kind}" x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;
const key = (kind, words, d = "M2,5H23") => `<span class="key-${kind}">
  <svg viewBox="0 0 24 10" aria-hidden="true">${path(kind, d)}</svg>${words}</span>`;
const shades = ([light, dark]) => `--on-light: ${light}; --on-dark: ${dark}`;
const near = (a, b) => Math.abs(a - b) < 1e-9;

/** The fewest decimals, from `digits` up, at which `x` reads differently from each value it is not. */
function decimals(x, others, digits) {
  while (others.some((y) => !near(x, y) && fixed(x, digits) === fixed(y, digits))) digits++;
  return digits;
}

function append(parent, html) {
  parent.insertAdjacentHTML("beforeend", html);
  return parent.lastElementChild;
}

/** Sets an element's content only if it is new, so that a screen reader does not repeat it. */
function say(element, html) {
  if (element.said !== html) element.innerHTML = element.said = html;
}

/**
 * Builds the figure's frame. `refresh` asks for one call of `draw` before the next paint.
 * `state` is all that the reader has set, as plain data, which the site saves and restores on Back.
 */
function frame(el, { label, colours, html, state, draw }) {
  const root = append(el, `<div class="iccl-live" role="group" aria-label="${label}">${html}</div>`);
  for (const [name, [light, dark]] of Object.entries(colours)) {
    root.style.setProperty(`--${name}-on-light`, light);
    root.style.setProperty(`--${name}-on-dark`, dark);
  }
  let pending = 0;
  const paint = () => {
    pending = 0;
    if (root.clientWidth) draw();
    root.setAttribute("aria-busy", pending !== 0);
  };
  const refresh = () => {
    root.setAttribute("aria-busy", true);
    pending ||= requestAnimationFrame(paint);
  };
  root.state = state;
  root.restore = (saved) => {
    Object.assign(state, saved);
    refresh();
  };
  new ResizeObserver(refresh).observe(root);
  addEventListener("pageshow", refresh); // WebKit resets the controls of a page that it kept in memory.
  refresh();
  return { root, find: (selector) => root.querySelector(selector), refresh };
}

/** Puts a figure in place of its still. JupyterLab may run this before the output is in the page. */
function mount(selector, render, settings) {
  const attempt = () => {
    const el = document.querySelector(selector);
    if (!el) return;
    observer.disconnect();
    el.removeAttribute("data-live");
    el.replaceChildren();
    render(el, settings);
  };
  const observer = new MutationObserver(attempt);
  observer.observe(document, { childList: true, subtree: true });
  attempt();
}

/** A slider over a list of values. Returns the function that shows a value on it. */
function slider(parent, { label, values, format = grouped, change }) {
  const row = append(parent, `<label class="live-slider"><span>${label}</span>
    <input type="range" min="0" max="${values.length - 1}" autocomplete="off"><b aria-hidden="true"></b></label>`);
  const [, input, readout] = row.children;
  input.addEventListener("input", () => change(values[input.value]));
  return (value, words = format(value)) => {
    const gaps = values.map((v) => Math.abs(v - value));
    input.value = gaps.indexOf(Math.min(...gaps));
    input.style.setProperty("--filled", `${(100 * input.value) / input.max}%`);
    say(readout, words);
    input.setAttribute("aria-valuetext", readout.textContent);
  };
}

/** Maps the rectangle `xs` × `ys` onto an element, inside margins [top, right, bottom, left]. */
function scales(element, xs, ys, [top, right, bottom, left] = [0, 0, 0, 0]) {
  const [width, height] = [element.clientWidth - left - right, element.clientHeight - top - bottom];
  const unit = [width / (xs[1] - xs[0]), -height / (ys[1] - ys[0])];
  const at = ([x, y]) => [left + (x - xs[0]) * unit[0], top + (y - ys[1]) * unit[1]];
  return { at, unit, left, top, width, height, right: left + width, bottom: top + height };
}

/** Axes with ticks given as [value, label], and the horizontal axis's title. */
function axes({ at, left, right, top, bottom }, xTicks, yTicks, title) {
  const rows = yTicks.map(([value, label]) => {
    const y = at([0, value])[1];
    return path("axis", `M${left},${y}h-3`) + text(label, [left - 5, y + 4], "end");
  });
  const columns = xTicks.map(([value, label]) => {
    const x = at([value, 0])[0];
    return path("axis", `M${x},${bottom}v4`) + text(label, [x, bottom + 16]);
  });
  const name = title ? text(title, [(left + right) / 2, bottom + 31]) : "";
  return [...rows, ...columns, path("axis", `M${left},${top}V${bottom}H${right}`), name].join("");
}

/** How many pixels to add to the radius of each knob, so that it shows around the later ones, which lie on top. */
function knobGrowth(centres) {
  const RIM = 10;
  const growth = centres.map(() => 0);
  for (let k = centres.length - 2; k >= 0; k--) {
    for (let above = k + 1; above < centres.length; above++) {
      growth[k] = Math.max(growth[k], growth[above] + RIM - length(minus(centres[k], centres[above])));
    }
  }
  return growth;
}

/** A point moved by mouse, finger or arrow keys. Returns the function that puts it in place. */
function handle(parent, { name, colour, nudge, move }) {
  const knob = append(parent, `<div class="live-handle" tabindex="0" role="application"
    aria-roledescription="movable point" style="${colour ? shades(colour) : ""}"><span></span></div>`);
  let point, unit, grip;
  knob.addEventListener("pointerdown", (event) => {
    knob.setPointerCapture(event.pointerId);
    grip = { point, unit, x: event.clientX, y: event.clientY };
  });
  knob.addEventListener("pointermove", (event) => {
    if (!knob.hasPointerCapture(event.pointerId)) return;
    const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
    if (dx || dy || point !== grip.point) move(plus(grip.point, [dx / grip.unit[0], dy / grip.unit[1]]));
  });
  knob.addEventListener("keydown", (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
    if (!way[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation(); // The site turns the page on an arrow key, and JupyterLab changes cell.
    move(plus(point, times(nudge, way[event.key])));
  });
  return (where, view, growth = 0) => {
    knob.hidden = !where;
    if (!where) return;
    [point, unit] = [where, view.unit];
    const [x, y] = view.at(point);
    Object.assign(knob.style, { left: `${x}px`, top: `${y}px` });
    knob.style.setProperty("--growth", `${growth}px`);
    const place = point.map((v) => fixed(v, 2)).join(", ");
    knob.setAttribute("aria-label", `${name}, at (${place}). Drag it or use the arrow keys.`);
  };
}
