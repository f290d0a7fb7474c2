// Step size and conditioning: gradient descent for two classes in the plane, with Λ = diag(1, s).
//
// Each sampled prompt also counts with its second coordinate negated, which leaves the task distribution
// unchanged. The gradient at a diagonal W is then diagonal, so the picture of the two diagonal
// entries w = (W₁₁, W₂₂) is the whole of the descent and not a projection of it.

const MULTIPLES = range(121).map((i) => 2 ** (i / 20 - 1)); // The step η, in units of 1/ℓ.
const VARIANCES = range(29).map((i) => 1 + i / 4);
const STARTS = [[-0.3, 2.3], [-0.3, 2.15]]; // The range of each starting weight.
const TOPS = [2.6, 5, 10, 20, 40]; // Both axes run from −top/5 to the first top that holds the path.
const FLOOR = 1e-10; // Below this distance, rounding would soon hide the rate.
const LEVELS = range(12).map((i) => 0.0006 * (i + 1) ** 2.8); // Contours of L − L*.

const mirrored = (prompt) => {
  const flip = ([x, y]) => [x, -y];
  return { ...prompt, sums: prompt.sums.map(flip), query: flip(prompt.query) };
};

/** The loss and its derivatives in w. The logit pᵀWq is w₁a + w₂b, with a = p₁q₁ and b = p₂q₂. */
function diagonalLoss(summary) {
  const n = summary.length;
  const feature = (i) => Float64Array.from(summary, (prompt) => {
    const S = classRows(prompt);
    return (S[1][i] - S[0][i]) * prompt.query[i];
  });
  const [a, b] = [feature(0), feature(1)];
  const target = Float64Array.from(summary, (prompt) => prompt.posterior[1]);
  return ([w1, w2]) => {
    let loss = 0, g1 = 0, g2 = 0, h11 = 0, h12 = 0, h22 = 0;
    for (let i = 0; i < n; i++) {
      const z = w1 * a[i] + w2 * b[i];
      const e = Math.exp(-Math.abs(z));
      const p = (z > 0 ? 1 : e) / (1 + e);
      const residual = p - target[i], curvature = p * (1 - p);
      loss += Math.max(z, 0) + Math.log(1 + e) - target[i] * z;
      g1 += residual * a[i]; g2 += residual * b[i];
      h11 += curvature * a[i] * a[i]; h12 += curvature * a[i] * b[i]; h22 += curvature * b[i] * b[i];
    }
    return { loss: loss / n, gradient: [g1 / n, g2 / n], hessian: [[h11 / n, h12 / n], [h12 / n, h22 / n]] };
  };
}

/** The sample's loss surface: its minimiser by Newton's method, and the curvatures there. */
function landscape({ variance, prompts, trainingLength: promptLength, seed }) {
  const covariance = [[1, 0], [0, variance]];
  const half = sampleSummary({ classes: 2, covariance, prompts, promptLength, seed });
  const summary = [...half, ...half.map(mirrored)];
  const evaluate = diagonalLoss(half);
  let minimiser = [0, 0];
  for (let i = 0; i < 15; i++) {
    const { gradient, hessian } = evaluate(minimiser);
    minimiser = minus(minimiser, apply(inverse(hessian), gradient));
  }
  const [[a, b], [, d]] = evaluate(minimiser).hessian;
  const curvatures = [-1, 1].map((sign) => (a + d) / 2 + sign * Math.hypot((a - d) / 2, b));
  const ell = smoothness(summary);
  const [best, edge] = [(2 * ell) / total(curvatures), (2 * ell) / curvatures[1]]; // In units of 1/ℓ.
  return { summary, evaluate, minimiser, curvatures, smoothness: ell, best, edge };
}

/** The loss is convex, so a ray from the minimiser meets each level once: find where, by Newton. */
function levelSets({ evaluate, minimiser }) {
  const { loss: least, hessian } = evaluate(minimiser);
  const stretch = inverse(squareRoot(hessian));
  const rays = range(48).map((i) => {
    const ray = apply(stretch, polar(1, (i * Math.PI) / 24));
    let [radius, reached] = [1, 0.5];
    return LEVELS.map((level) => {
      radius *= Math.sqrt(level / reached);
      reached = level;
      for (let miss = Infinity; Math.abs(miss) > 0.03 * radius; radius -= miss) {
        const { loss, gradient } = evaluate(plus(minimiser, times(radius, ray)));
        miss = (loss - least - level) / dot(gradient, ray);
      }
      return plus(minimiser, times(radius, ray));
    });
  });
  return LEVELS.map((_, i) => rays.map((ray) => ray[i]));
}

/** Gradient descent, its contraction per step at the end, and the Hessian's prediction of it. */
function descent(surface, { start, multiple, steps }) {
  const step = multiple / surface.smoothness;
  const iterates = [start];
  const distances = [length(minus(start, surface.minimiser))];
  while (iterates.length <= steps && distances.at(-1) > FLOOR) {
    const w = iterates.at(-1);
    iterates.push(minus(w, times(step, surface.evaluate(w).gradient)));
    distances.push(length(minus(iterates.at(-1), surface.minimiser)));
  }
  const span = Math.min(4, distances.length - 1); // Even, so that a zigzag averages out.
  const measured = span && (distances.at(-1) / distances.at(-1 - span)) ** (1 / span);
  const predicted = Math.max(...surface.curvatures.map((value) => Math.abs(1 - step * value)));
  return { step, iterates, distances, measured, predicted };
}

/** A smooth closed curve through the points (Catmull-Rom). */
function loop(points) {
  const p = (i) => points.at(i % points.length);
  const tangent = (i) => times(1 / 6, minus(p(i + 1), p(i - 1)));
  const arc = (_, i) => [plus(p(i), tangent(i)), minus(p(i + 1), tangent(i + 1)), p(i + 1)];
  return `M${pair(p(0))}C${points.flatMap(arc).map(pair).join(" ")}Z`;
}

const clipped = ({ left, top, width, height }, content) =>
  `<svg x="${left}" y="${top}" width="${width}" height="${height}"
    viewBox="${left} ${top} ${width} ${height}">${content.join("")}</svg>`;
const dots = (view, points) => points.map((p) => disc(p, view.width > 200 ? 2.6 : 1.6)).join("");
const italic = (name) => `<tspan class="live-symbol" font-style="italic">${name}</tspan>`;
const entry = (index) => `weight ${italic("W")}<tspan dy="3" font-size="11">${index}</tspan>`;

const star = (centre, size) =>
  `${polyline(range(10).map((i) => plus(centre, polar(i % 2 ? 0.4 * size : size, ((i - 2.5) * Math.PI) / 5))))}Z`;

function drawSurface(element, { contours, minimiser }, { iterates }, top) {
  const view = scales(element, [-top / 5, top], [-top / 5, top], [4, 8, 38, 38]);
  const points = iterates.map(view.at);
  const ticks = (top < 5 ? [0, 1, 2] : top < 10 ? [0, 2, 4] : [0, top / 2, top]).map((w) => [w, w]);
  const middle = (view.top + view.bottom) / 2;
  element.querySelector("svg").innerHTML = [
    axes(view, ticks, ticks, entry(11)),
    `<g transform="rotate(-90)">${text(entry(22), [-middle, 12])}</g>`,
    clipped(view, contours.map((contour) => path("level", loop(contour.map(view.at))))),
    path("trace thin", polyline(points)),
    path("dots", dots(view, points)),
    path("star", star(view.at(minimiser), 7)),
  ].join("");
  return view;
}

function drawDistances(element, { distances, predicted }, steps) {
  const [low, high] = [Math.log10(FLOOR), 2];
  const view = scales(element, [0, steps], [low, high], [4, 14, 38, 38]);
  const logs = distances.map(Math.log10).filter((y) => y >= low);
  const points = logs.map((y, t) => view.at([t, y]));
  // Only the slope is predicted. The line leaves from the start, and ends where the axes do.
  const [first = low, slope] = [logs[0], Math.log10(predicted)];
  const end = Math.min(steps, Math.abs(((slope < 0 ? low : high) - first) / slope));
  const power = (n) => [n, n ? `10<tspan dy="-5" font-size="11">${fixed(n, 0)}</tspan>` : "1"];
  const ticks = range(4).map((i) => (i * steps) / 3).map((t) => [t, t]);
  element.querySelector("svg").innerHTML = [
    axes(view, ticks, [0, -3, -6, -9].map(power), `step ${italic("t")}`),
    path("trace thin", polyline(points)),
    path("dots", dots(view, points.filter((_, t) => t % 5 === 0))),
    path("truth", polyline([0, end].map((t) => view.at([t, first + t * slope])))),
  ].join("");
}

/** Whether the path turns back on itself three times or more, in steps long enough to be seen. */
function zigzags(iterates) {
  const moves = iterates.slice(1).map((w, t) => minus(w, iterates[t]));
  return moves.filter((move, t) => t && length(move) > 0.01 && dot(move, moves[t - 1]) < 0).length >= 3;
}

/** Whether the run fails, and what to tell the reader about it. `inUnits` prints a step. */
function verdict({ best, edge }, { measured, predicted, distances, iterates }, multiple, inUnits) {
  const [eta, goal] = [symbol("η"), `${symbol("W")}*`];
  const threshold = `the threshold, 2/${symbol("λ", "max")}&nbsp;=&nbsp;${inUnits(edge)}`;
  if (multiple >= edge) return [true, `<b>Diverges.</b> ${eta} is past ${threshold}. Near ${goal} a step
    overshoots by more than it corrects, so the iterates never settle.`];
  if (measured >= 1) return [true, `<b>Has not settled.</b> ${eta} is below ${threshold}, and would work
    near ${goal}, but the last steps came no closer.`];
  const zigzag = zigzags(iterates) ? " in a zigzag" : "";
  const pace = `in the end ten times closer every ${grouped(Math.round(-1 / Math.log10(predicted)))} steps`;
  const place =
    near(multiple, best) ? `is the fastest step in the long run, and below ${threshold}`
    : multiple > best ? `is past the fastest step, ${inUnits(best)}, but below ${threshold}`
    : `is ${multiple <= 1 ? "safe by the theorem, but " : ""}short of the fastest step, ${inUnits(best)},
      and of ${threshold}`;
  const early = Math.abs(measured - predicted) > 0.001
    ? ` After ${distances.length - 1} steps the factor has yet to reach the predicted one.` : "";
  return [false, `<b>Converges${zigzag}</b>, ${pace}. ${eta} ${place}.${early}`];
}

const PAGE = `
  <div class="live-pair">
    <div class="live-panel surface">
      <div class="live-title"><b class="live-name">Path on the loss</b>
        <span class="live-score">condition number <b></b></span></div>
      <div class="live-plot live-chart"><svg role="img"></svg></div></div>
    <div class="live-panel distance">
      <div class="live-title"><b class="live-name">Distance to ${symbol("W")}*</b>
        <span class="live-score"></span></div>
      <div class="live-plot live-chart"><svg role="img"></svg></div></div>
  </div>
  <div class="live-legend"></div>
  <div class="live-sliders live-long"></div>
  <div class="live-actions">
    <button type="button" class="live-safe">Theorem’s step</button>
    <button type="button" class="live-best">Fastest step</button>
    <button type="button" class="live-reset">Reset</button>
    <div class="live-status" role="status"></div>
  </div>`;

function render(el, settings) {
  const { label, colours, opening } = settings;
  const state = {};
  const { root, find, refresh } = frame(el, { label, colours, html: PAGE, state, draw });
  const surfaces = {};

  function current() {
    if (!surfaces[state.variance]) {
      const surface = landscape(state);
      surfaces[state.variance] = { ...surface, contours: levelSets(surface) };
    }
    return surfaces[state.variance];
  }

  function reset() {
    Object.assign(state, opening, { start: [0, 0] });
    state.multiple = opening.shareOfFastest * current().best;
    refresh();
  }
  reset();

  const set = (name) => (value) => { state[name] = value; refresh(); };

  const showStep = slider(find(".live-sliders"), {
    label: `Step size ${symbol("η")}`, values: MULTIPLES, change: set("multiple"),
  });
  const zones = append(find(".live-sliders"), `<div class="live-zones" aria-hidden="true">
    <span>safe</span><span>stable</span><span>diverges</span></div>`);
  const showVariance = slider(find(".live-sliders"), {
    label: `Variance <span>Λ<sub>22</sub></span>`, values: VARIANCES, change: set("variance"),
    format: (variance) => fixed(variance, 2),
  });
  const placeStart = handle(find(".surface .live-plot"), {
    name: "Starting weights", nudge: 0.1,
    move: (point) => set("start")(point.map((w, i) => clamp(w, ...STARTS[i]))),
  });
  find(".live-safe").onclick = () => set("multiple")(1);
  find(".live-best").onclick = () => set("multiple")(current().best);
  find(".live-reset").onclick = reset;

  function draw() {
    const surface = current();
    const run = descent(surface, state);
    const [flat, steep] = surface.curvatures;
    const digits = decimals(state.multiple, [surface.best, surface.edge], 2);
    const inUnits = (multiple) => `${fixed(multiple, digits)}/ℓ`;
    const factor = (x) => fixed(x, decimals(x, [1], 3));
    const [fails, words] = verdict(surface, run, state.multiple, inUnits);
    const top = TOPS.find((t) => run.iterates.flat().every((w) => -t / 5 < w && w < t)) ?? TOPS.at(-1);
    root.classList.toggle("live-fails", fails);
    placeStart(state.start, drawSurface(find(".surface .live-plot"), surface, run, top));
    drawDistances(find(".distance .live-plot"), run, state.steps);
    showStep(state.multiple, inUnits(state.multiple));
    showVariance(state.variance);

    const share = (multiple) => (100 * Math.log(multiple / MULTIPLES[0])) / Math.log(MULTIPLES.at(-1) / MULTIPLES[0]);
    zones.style.gridTemplateColumns = `${share(1)}% ${share(surface.edge) - share(1)}% 1fr`;
    say(find(".surface .live-score b"), fixed(steep / flat, 1));
    say(find(".distance .live-score"), fails ? "<b>does not settle</b>" : `last factor <b>${factor(run.measured)}</b>`);
    say(find(".live-legend"), key("knob", "start", disc([17, 5], 5)) + key("star", `${symbol("W")}*`, star([17, 5.5], 6)) +
      key("trace", "descent") + key("truth", `predicted factor ${factor(run.predicted)}`));
    say(find(".live-status"), words + (top > TOPS[0] ? " The axes have widened to hold the path." : ""));
    const place = (w) => `(${w.map((x) => fixed(x, 2)).join(", ")})`;
    find(".surface svg").ariaLabel = `Contours of the loss around its minimiser at
      ${place(surface.minimiser)}. Descent goes from ${place(state.start)} to ${place(run.iterates.at(-1))}.`;
    find(".distance svg").ariaLabel = `Distance to the minimiser on a log scale: ${run.distances[0].toPrecision(2)}
      at the start and ${run.distances.at(-1).toPrecision(2)} after ${run.distances.length - 1} steps.`;
    const { evaluate, ...numbers } = surface;
    root.shown = { ...numbers, ...run };
  }
}
