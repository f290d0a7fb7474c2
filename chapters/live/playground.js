// The playground: train one layer of linear attention in the page, and set it beside LDA.

const LENGTHS = [5, 10, 20, 50, 100, 200, 500, 1000, 2000];
const MOST_CLASSES = 5;
const QUERIES = 1000; // The errors are averages over this many queries from the task.
const SPREADS = [0.45, 1.4]; // The least and greatest standard deviation along an axis of Λ.
const EDGE = 4; // Means stay this near the origin in each coordinate, so that they can be grabbed.
const LEAST_NORM = 0.75; // Equal norms cannot shrink further, or the means would pile up.
const STEPS_A_FRAME = 400; // No more than this, so that the page keeps responding.
const [PAUSE_MS, TRAINING_MS] = [400, 4000]; // Train rests at W = 0, then is slowed to be watched.

/** Full-batch gradient descent from W = 0 with step 1/ℓ. Yields W_0, W_1, … */
export function* descend(summary) {
  const gradient = lossGradient(summary);
  const step = 1 / smoothness(summary);
  for (let W = [[0, 0], [0, 0]]; ; ) {
    yield W;
    W = gradient(W).map((row, i) => minus(W[i], times(step, row)));
  }
}

/** Logits SWq. There is no bias, so every boundary passes through the origin. */
const transformerRule = (W, prompt) => classRows(prompt).map((s) => [...apply(transpose(W), s), 0]);

/** The weight cΛ⁻¹, with which the layer does what LDA does on a long prompt. */
const ldaWeight = (classes, covariance) => inverse(covariance).map((row) => times(classes, row));

/** The Bayes rule with the prompt's class averages for the means. */
const ldaRule = ({ counts, sums }, covariance) =>
  bayesRule(sums.map((sum, k) => counts[k] && times(1 / counts[k], sum)), covariance);

/** The total-variation distance from the rule's probabilities to the posterior, on average. */
function inferenceError(rule, queries) {
  const p = new Float64Array(rule.length);
  let sum = 0;
  for (const { point, posterior } of queries) {
    probabilities(rule, point[0], point[1], p);
    for (let k = 0; k < p.length; k++) sum += Math.abs(p[k] - posterior[k]);
  }
  return sum / (2 * queries.length);
}

const axesOf = ({ spreads, tilt }) => spreads.map((s, i) => polar(s, tilt + (i * Math.PI) / 2));

function covarianceOf(state) {
  const [u, v] = axesOf(state);
  return range(2).map((i) => plus(times(u[i], u), times(v[i], v)));
}

const normOf = (mean, state) => Math.sqrt(dot(mean, apply(inverse(covarianceOf(state)), mean)));
const same = (A, B) => A.length === B.length && A.flat().every((x, i) => near(x, B.flat()[i]));

/** The mean of class k, at norm 1, when the classes are evenly spaced. */
const evenMean = (state, k) =>
  apply(squareRoot(covarianceOf(state)), polar(1, state.phase + (2 * Math.PI * k) / state.classes));

/** The norm nearest to `norm` whose whole ring can be reached. */
function allowedNorm(norm, state) {
  const [[a], [, d]] = covarianceOf(state);
  return clamp(norm, LEAST_NORM, EDGE / Math.sqrt(Math.max(a, d)));
}

/** Slides each mean along its ray to the common norm. One at the origin has no ray, and is given one. */
function equaliseNorms(state) {
  const norm = allowedNorm(state.norm, state);
  state.means = state.means.map((mean, k) =>
    near(length(mean), 0) ? times(norm, evenMean(state, k)) : times(norm / normOf(mean, state), mean));
}

function spaceMeansEvenly(state) {
  state.means = range(state.classes).map((k) => evenMean(state, k));
  equaliseNorms(state);
}

/** Labelled points of a task. The seed fixes the labels and the noise, so points follow their mean. */
function drawExamples(means, covariance, count, seed) {
  const { uniform, normal } = randomSource(seed);
  const root = squareRoot(covariance);
  return range(count).map(() => {
    const label = Math.floor(means.length * uniform());
    return { label, point: plus(means[label], apply(root, normal())) };
  });
}

function drawQueries(means, covariance, count) {
  const bayes = bayesRule(means, covariance);
  const withPosterior = ({ point }) => ({ point, posterior: probabilities(bayes, ...point) });
  return drawExamples(means, covariance, count, -1).map(withPosterior);
}

function countsAndSums(examples, classes) {
  const [counts, sums] = [range(classes).map(() => 0), range(classes).map(() => [0, 0])];
  for (const { label, point } of examples) {
    counts[label]++;
    sums[label] = plus(sums[label], point);
  }
  return { counts, sums };
}

/** The task, the test prompt and the queries. */
function sceneOf(state) {
  const { means } = state;
  const covariance = covarianceOf(state);
  const bayes = bayesRule(means, covariance);
  const examples = drawExamples(means, covariance, state.testLength, state.seed);
  const queries = drawQueries(means, covariance, QUERIES);
  const prompt = countsAndSums(examples, state.classes);
  const norms = means.map((mean) => normOf(mean, state));
  const equal = norms.every((norm) => near(norm, norms[0]));
  return { means, covariance, bayes, examples, queries, prompt, norms, equal, norm: equal && norms[0] };
}

const trainingOf = (state) =>
  ({ classes: state.classes, covariance: covarianceOf(state), promptLength: state.trainingLength, prompts: state.prompts });

/** A training run. `reach(t)` descends toward step t for a moment. */
function startRun(training) {
  const summary = sampleSummary({ ...training, seed: 0 });
  const descent = descend(summary);
  const iterates = [descent.next().value];
  const reach = (t) => {
    const until = Math.min(t, iterates.length + STEPS_A_FRAME);
    while (iterates.length <= until) iterates.push(descent.next().value);
    return Math.min(t, iterates.length - 1);
  };
  return { training, summary, iterates, reach };
}

function drawHistory(element, history, lda, steps) {
  const top = Math.ceil(10 * Math.max(lda, ...history.map(([, error]) => error)) + 0.01) / 10;
  const view = scales(element, [0, Math.log1p(steps)], [0, top], [22, 6, 20, 26]);
  const at = ([t, error]) => view.at([Math.log1p(t), error]);
  const marks = view.width > 120 ? [0, 10, 100, 1000] : [0, 30, 1000];
  const ticks = marks.map((t) => [Math.log1p(t), grouped(t)]);
  element.querySelector("svg").innerHTML = [
    axes(view, ticks, [[0, "0"], [top, fixed(top, 1)]]),
    path("lda", polyline([[0, lda], [steps, lda]].map(at))),
    path("trace", polyline(history.map(at))),
    path("now", disc(at(history.at(-1)), 4)),
    path("lda key", `M${view.right - 42},8h14`) + text("LDA", [view.right, 12], "end"),
  ].join("");
}

// The status is a sentence on each of the weights, the norms and the prompt, computed from what is drawn.

function aboutWeights(state, { covariance, prompt, queries }, t, running, error) {
  const [W, train, { training }] = [symbol("W"), "Press <b>Train</b>.", state];
  const misfits = [
    !same(training.covariance, covariance) && "another Λ (dotted)",
    training.classes !== state.classes && `${symbol("c")}&nbsp;=&nbsp;${training.classes}`,
    training.promptLength !== state.trainingLength && `${symbol("N")}&nbsp;=&nbsp;${grouped(training.promptLength)}`,
  ].filter(Boolean);
  const other = new Intl.ListFormat("en-GB").format(misfits);
  if (running && other) return `<b>Training</b>, but still for ${other}.`;
  if (running) return `<b>Training</b> on ${grouped(state.prompts)} random tasks, none of them this one…`;
  if (t === 0) return `At ${W} = 0 all classes are equally likely everywhere. ${train}`;
  const partly = t < state.steps ? "partly " : "";
  if (other) return `<b>${W} was ${partly}trained for ${other}.</b> ${train}`;
  if (partly) return `${W} is partly trained. Move ${symbol("t")} to see it learn.`;
  const fixedW = `${W} is fixed, and trained for this Λ, ${symbol("c")} and ${symbol("N")}`;
  const withLda = inferenceError(transformerRule(ldaWeight(state.classes, covariance), prompt), queries);
  if (error < withLda + 0.05) return `${fixedW}.`;
  return `${fixedW}. With LDA’s weight, ${symbol("c")}Λ⁻¹, the error would be ${fixed(withLda, 3)}.`;
}

function aboutNorms({ norms, equal }, locked) {
  if (equal) return locked ? "The norms are equal. Drag a mean." : "The norms are still equal. Drag a mean in or out.";
  const [least, most] = [Math.min(...norms), Math.max(...norms)];
  const span = [least, most].map((norm) => fixed(norm, decimals(least, [most], 2))).join(" to ");
  if (most < 1.1 * least) return `The norms are nearly equal (${span}).`;
  return `<b>Unequal norms</b> (${span}): the transformer’s boundaries are pinned to the origin.`;
}

/** Compares the error with that of the same W on an endless prompt, whose S has rows μ_k / c. */
function aboutNoise({ means, prompt, queries }, W, error) {
  const endless = inferenceError(transformerRule(W, { counts: means.map(() => 1), sums: means }), queries);
  const [low, high] = [Math.min(error, endless), Math.max(error, endless)];
  if (high < 1.5 * low || high < low + 0.01) return "";
  return `<b>Sampling noise ${error > endless ? "adds to the error" : "happens to help"}</b> (class counts
    ${prompt.counts.join(", ")}): as ${symbol("M")}&nbsp;→&nbsp;∞ the error is ${fixed(endless, 3)}.`;
}

function aboutEdge({ examples }) {
  const count = examples.filter(isBeyond).length;
  return count ? `${count} far ${count > 1 ? "points are" : "point is"} at the edge.` : "";
}

const panel = (name, title, note) => `<div class="live-panel ${name}">
  <div class="live-title"><span class="live-name"><b>${title}</b> <span class="live-note">${note}</span></span>
    <span class="live-score">error <b></b></span></div>
  <div class="live-plot live-plane"><canvas width="${PIXELS}" height="${PIXELS}" aria-hidden="true"></canvas>
    <svg role="img"></svg></div></div>`;

const PAGE = `
  <div class="live-pair">
    ${panel("transformer", "Transformer", "one layer")}${panel("lda", "LDA", "given Λ")}
  </div>
  <div class="live-legend">
    ${key("knob", "mean", disc([17, 5], 5))}${key("boundary", "boundary")}${key("truth", "Bayes rule")}
    ${key("ring", "equal norms")}
    <span class="live-note">error: distance from the Bayes probabilities</span>
  </div>
  <div class="live-actions">
    <button type="button" class="live-train">Train</button>
    <button type="button" class="live-redraw">New prompt</button>
    <label class="live-switch"><input type="checkbox" checked autocomplete="off">Equal norms</label>
    <button type="button" class="live-reset">Reset</button>
    <div class="live-status" role="status"></div>
  </div>
  <div class="live-desk">
    <div class="live-sliders"></div>
    <div class="live-shape"><div class="live-caption">Covariance Λ</div>
      <div class="live-plot"><svg aria-hidden="true"></svg></div></div>
    <div class="live-history"><div class="live-caption">Error by step ${symbol("t")}</div>
      <div class="live-plot"><svg role="img"></svg></div></div>
    <div class="live-weight"><div class="live-caption">Weights ${symbol("W")}</div><div></div></div>
  </div>`;

function render(el, settings) {
  const { label, colours, classColours, classTints, opening } = settings;
  const stops = [...new Set(range(61).map((i) => Math.round((opening.steps + 1) ** (i / 60) - 1)))];
  const state = {};
  const { root, find, refresh } = frame(el, { label, colours, html: PAGE, state, draw });
  const firstRun = startRun(trainingOf(opening));
  let run = firstRun;
  let began = 0; // When Train was pressed, for as long as that training is being shown.

  function reset() {
    const first = { training: firstRun.training, step: opening.steps, locked: true, moved: "" };
    Object.assign(state, structuredClone(opening), first);
    spaceMeansEvenly(state);
    [run, began] = [firstRun, 0];
  }
  reset();

  /** Makes a change. If it moves any mean but `held`, the status says `why` until the next one. */
  const act = (change, why = "", held = -1) => (value) => {
    const others = () => state.means.filter((_, k) => k !== held);
    const before = others();
    change(value);
    state.moved = same(before, others()) ? "" : why;
    refresh();
  };
  const control = (name, words, values, then = () => {}, why = "") => {
    const change = act((value) => { state[name] = value; then(); }, why);
    return slider(find(".live-sliders"), { label: words, values, change });
  };
  const sliders = {
    classes: control("classes", `Classes ${symbol("c")}`, range(MOST_CLASSES + 1).slice(2),
      () => spaceMeansEvenly(state), "The means were spaced afresh."),
    testLength: control("testLength", `Test length ${symbol("M")}`, LENGTHS),
    trainingLength: control("trainingLength", `Training length ${symbol("N")}`, LENGTHS),
    step: control("step", `Step ${symbol("t")}`, stops, () => (began = 0)),
  };
  find(".live-train").onclick = act(() => {
    state.training = trainingOf(state);
    state.step = state.steps;
    began = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : performance.now();
  });
  find(".live-redraw").onclick = act(() => state.seed++);
  find(".live-reset").onclick = act(reset);
  find(".live-switch input").onchange = act(({ target }) => {
    state.locked = target.checked;
    if (!state.locked) return;
    state.norm = total(state.means.map((mean) => normOf(mean, state))) / state.classes;
    equaliseNorms(state);
  }, "The means slid to the ring.");

  const moveMean = (k) => act((point) => {
    state.means[k] = point.map((x) => clamp(x, -EDGE, EDGE));
    if (!state.locked) return;
    state.norm = allowedNorm(normOf(state.means[k], state), state);
    equaliseNorms(state);
  }, "The other means slid to stay on the ring.", k);
  const meanHandles = (name) => range(MOST_CLASSES).map((k) => handle(find(`.${name} .live-plane`), {
    name: `Mean of class ${k}`, colour: classColours[k], nudge: 0.2, move: moveMean(k),
  }));
  const handles = { transformer: meanHandles("transformer"), lda: meanHandles("lda") };
  const shape = find(".live-shape .live-plot");
  const axisHandles = ["First", "Second"].map((which, i) => handle(shape, {
    name: `${which} axis of the covariance`, nudge: 0.1,
    move: act((point) => {
      state.spreads[i] = clamp(length(point), ...SPREADS);
      state.tilt = Math.atan2(point[1], point[0]) - (i * Math.PI) / 2;
      if (state.locked) equaliseNorms(state);
    }, "The means slid to stay on the ring."),
  }));

  function draw() {
    if (run.training !== state.training) run = startRun(state.training);
    const progress = clamp((performance.now() - began - PAUSE_MS) / TRAINING_MS, 0, 1);
    const t = run.reach(began ? Math.round((state.steps + 1) ** progress - 1) : state.step);
    if (t === state.steps) began = 0;
    const running = t < state.step;
    if (running) refresh();

    const scene = { ...sceneOf(state), colours: classColours, tints: classTints };
    const W = run.iterates[t];
    const rules = { transformer: transformerRule(W, scene.prompt), lda: ldaRule(scene.prompt, scene.covariance) };
    const errors = {};
    for (const [name, rule] of Object.entries(rules)) {
      const view = drawPlane(find(`.${name} .live-plane`), rule, scene);
      const growth = knobGrowth(state.means.map(view.at));
      handles[name].forEach((place, k) => place(state.means[k], view, growth[k]));
      errors[name] = inferenceError(rule, scene.queries);
      say(find(`.${name} .live-score b`), fixed(errors[name], 3));
      find(`.${name} .live-plane svg`).ariaLabel = `${find(`.${name} b`).textContent}: class
        probabilities over the plane, from ${state.testLength} examples of ${state.classes} classes.
        On average they are ${fixed(errors[name], 3)} from the Bayes rule’s, in total variation.`;
    }

    const errorAt = (s) => [s, inferenceError(transformerRule(run.iterates[s], scene.prompt), scene.queries)];
    const history = [...stops.filter((s, i) => s < t && (s < 8 || i % 2)), t].map(errorAt);
    drawHistory(find(".live-history .live-plot"), history, errors.lda, state.steps);
    find(".live-history svg").ariaLabel = `The transformer’s error goes from
      ${fixed(history[0][1], 3)} at step 0 to ${fixed(errors.transformer, 3)} at step ${t}.`;
    say(find(".live-weight > :last-child"), W.flat().map((w) => `<span>${fixed(w, 2)}</span>`).join(""));

    const pad = scales(shape, [-1.6, 1.6], [-1.6, 1.6]);
    const stale = !same(state.training.covariance, scene.covariance);
    shape.querySelector("svg").innerHTML = path("blob", ellipse(pad, scene.covariance, [0, 0], 1)) +
      (stale ? path("ring", ellipse(pad, state.training.covariance, [0, 0], 1)) : "") +
      path("axis", polyline([axesOf(state)[0], [0, 0], axesOf(state)[1]].map(pad.at)));
    axesOf(state).forEach((end, i) => axisHandles[i](end, pad));

    for (const [name, show] of Object.entries(sliders)) show(name === "step" ? t : state[name]);
    find(".live-switch input").checked = state.locked;
    find(".key-ring").style.visibility = scene.equal ? "" : "hidden";
    say(find(".live-status"), [
      aboutWeights(state, scene, t, running, errors.transformer),
      aboutNorms(scene, state.locked),
      state.moved,
      running ? "" : aboutNoise(scene, W, errors.transformer),
      aboutEdge(scene),
    ].filter(Boolean).map((sentence) => `<span>${sentence}</span>`).join(" "));
    root.shown = { ...scene, rules, errors, weight: W, step: t, summary: run.summary, iterates: run.iterates };
  }
}
