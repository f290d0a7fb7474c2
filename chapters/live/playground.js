// The playground: train one layer of linear attention in the page, and set it beside LDA.

const LENGTHS = [5, 10, 20, 50, 100, 200, 500, 1000, 2000];
const MOST_CLASSES = 5;
const QUERIES = 1000; // The errors are averages over this many queries from the task.
const SPREADS = [0.45, 1.4]; // The least and greatest standard deviation along an axis of Λ.
const EDGE = REACH - 0.5; // Means stay this near the origin, so that they can be grabbed.
const UNEQUAL = [1.6, 0.35, 1.6, 0.6, 1.6]; // Unlocking the norms stretches the means by these.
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
const overshoot = (mean) => Math.max(1, ...mean.map((x) => Math.abs(x) / EDGE));

/** Slides each mean along its ray to the common norm, or to its own multiple of it if unlocked. */
function placeMeans(state) {
  const placed = state.means.map((mean, k) =>
    times((state.norm * (state.locked ? 1 : UNEQUAL[k])) / normOf(mean, state), mean));
  const worst = Math.max(...placed.map(overshoot));
  state.means = placed.map((mean) => times(1 / (state.locked ? worst : overshoot(mean)), mean));
}

function spaceMeansEvenly(state) {
  const root = squareRoot(covarianceOf(state));
  const angle = (k) => state.phase + (2 * Math.PI * k) / state.classes;
  state.means = range(state.classes).map((k) => apply(root, polar(1, angle(k))));
  placeMeans(state);
}

/** The test prompt and queries. The seed fixes the noise, so points follow their mean. */
function sceneOf(state) {
  const { means, classes } = state;
  const covariance = covarianceOf(state);
  const root = squareRoot(covariance);
  const bayes = bayesRule(means, covariance);
  const draw = (count, { uniform, normal }) => range(count).map(() => {
    const label = Math.floor(classes * uniform());
    return { label, point: plus(means[label], apply(root, normal())) };
  });
  const examples = draw(state.testLength, randomSource(state.seed));
  const queries = draw(QUERIES, randomSource(-1));
  for (const query of queries) query.posterior = probabilities(bayes, ...query.point);
  const prompt = { counts: means.map(() => 0), sums: means.map(() => [0, 0]) };
  for (const { label, point } of examples) {
    prompt.counts[label]++;
    prompt.sums[label] = plus(prompt.sums[label], point);
  }
  const norm = state.locked && normOf(means[0], state);
  return { means, covariance, bayes, examples, queries, prompt, norm };
}

/** A training run on the state's c, Λ and N. `reach(t)` descends toward step t for a moment. */
function startRun(state) {
  const { classes, prompts, trainingLength: promptLength } = state;
  const covariance = covarianceOf(state);
  const summary = sampleSummary({ classes, covariance, prompts, promptLength, seed: 0 });
  const descent = descend(summary);
  const iterates = [descent.next().value];
  const reach = (t) => {
    const until = performance.now() + 20;
    while (iterates.length <= t && performance.now() < until) iterates.push(descent.next().value);
    return Math.min(t, iterates.length - 1);
  };
  return { summary, covariance, iterates, reach };
}

function drawHistory(element, history, lda, steps) {
  const top = Math.ceil(10 * Math.max(lda, ...history.map(([, error]) => error)) + 0.01) / 10;
  const view = scales(element, [0, Math.log1p(steps)], [0, top], [6, 6, 20, 26]);
  const at = ([t, error]) => view.at([Math.log1p(t), error]);
  const marks = view.width > 120 ? [0, 10, 100, 1000] : [0, 30, 1000];
  const ticks = marks.map((t) => [Math.log1p(t), grouped(t)]);
  element.querySelector("svg").innerHTML = [
    axes(view, ticks, [[0, "0"], [top, fixed(top, 1)]]),
    path("lda", polyline([[0, lda], [steps, lda]].map(at))),
    path("trace", polyline(history.map(at))),
    path("now", disc(at(history.at(-1)), 4)),
    text("LDA", plus(at([0, lda]), [5, lda > 0.7 * top ? 14 : -5]), "start", "halo"),
  ].join("");
}

function advice(state, t, stale) {
  const [W, train] = [symbol("W"), "<b>Train</b>"];
  if (state.began) return `Gradient descent on prompts from ${grouped(state.prompts)} random tasks, none of them this one…`;
  if (t === 0) return `At ${W} = 0 all classes are equally likely everywhere. Press ${train}.`;
  if (!state.locked) return `<b>Unequal norms.</b> The transformer’s boundaries must meet at the
    origin and the Bayes rule’s need not. No training can mend that.`;
  if (stale) return `<b>${W} was trained for another Λ.</b> LDA is told the new one, but the
    transformer has to learn it. Press ${train}.`;
  if (t < state.steps) return `Part-way through training. Move ${symbol("t")} to see ${W} learn the
    shape of Λ and grow in confidence.`;
  return `<b>Drag a mean.</b> The transformer adapts from the prompt alone, with ${W} fixed.
    Press ${train} to watch it learn how.`;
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
    ${key("boundary", "boundary")}${key("truth", "Bayes rule")}${key("ring", "equal norms")}
    <span class="live-note">error: distance from the Bayes probabilities</span>
  </div>
  <div class="live-actions">
    <button type="button" class="live-train">Train</button>
    <button type="button" class="live-redraw">New prompt</button>
    <label class="live-switch"><input type="checkbox" checked>Equal norms</label>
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

function render({ model, el }) {
  const { label, colours, classColours, opening } = model.get("settings");
  const state = { ...structuredClone(opening), locked: true, step: opening.steps, began: 0 };
  const stops = [...new Set(range(61).map((i) => Math.round((state.steps + 1) ** (i / 60) - 1)))];
  const { root, find, refresh, close } = frame(el, { label, colours, html: PAGE, draw });
  let run = null;
  spaceMeansEvenly(state);

  const act = (change) => (value) => { change(value); refresh(); };
  const retrain = () => { run = null; Object.assign(state, { step: state.steps, began: 0 }); };
  const control = (name, words, values, then = () => {}) => {
    const change = act((value) => { state[name] = value; then(); });
    return slider(find(".live-sliders"), { label: words, values, change });
  };
  const sliders = {
    classes: control("classes", `Classes ${symbol("c")}`, range(MOST_CLASSES + 1).slice(2), () => {
      spaceMeansEvenly(state);
      retrain();
    }),
    testLength: control("testLength", `Test length ${symbol("M")}`, LENGTHS),
    trainingLength: control("trainingLength", `Training length ${symbol("N")}`, LENGTHS, retrain),
    step: control("step", `Step ${symbol("t")}`, stops, () => (state.began = 0)),
  };
  find(".live-train").onclick = act(() => { run = null; state.began = performance.now(); });
  find(".live-redraw").onclick = act(() => state.seed++);
  find(".live-switch input").onchange = act(({ target }) => {
    state.locked = target.checked;
    placeMeans(state);
  });

  const moveMean = (k) => act((point) => {
    if (length(point) < 0.05) point = times(-1, state.means[k]); // A mean needs a direction.
    state.means[k] = point.map((x) => clamp(x, -EDGE, EDGE));
    if (!state.locked) return;
    state.norm = normOf(state.means[k], state);
    placeMeans(state);
  });
  const meanHandles = (name) => range(MOST_CLASSES).map((k) => handle(find(`.${name} .live-plane`), {
    name: `Mean of class ${k}`, content: symbol("μ", k), colour: classColours[k], nudge: 0.2, move: moveMean(k),
  }));
  const handles = { transformer: meanHandles("transformer"), lda: meanHandles("lda") };
  const shape = find(".live-shape .live-plot");
  const axisHandles = ["First", "Second"].map((which, i) => handle(shape, {
    name: `${which} axis of the covariance`, colour: "var(--ink)", nudge: 0.1,
    move: act((point) => {
      state.spreads[i] = clamp(length(point), ...SPREADS);
      state.tilt = Math.atan2(point[1], point[0]) - (i * Math.PI) / 2;
      if (state.locked) placeMeans(state);
    }),
  }));

  function draw() {
    run ??= startRun(state);
    if (state.began) {
      const progress = clamp((performance.now() - state.began - PAUSE_MS) / TRAINING_MS, 0, 1);
      state.step = Math.round((state.steps + 1) ** progress - 1);
    }
    const t = run.reach(state.step);
    if (t === state.steps) state.began = 0;
    if (state.began || t < state.step) refresh();

    const scene = { ...sceneOf(state), colours: classColours };
    const W = run.iterates[t];
    const rules = { transformer: transformerRule(W, scene.prompt), lda: ldaRule(scene.prompt, scene.covariance) };
    const errors = {};
    for (const [name, rule] of Object.entries(rules)) {
      const view = drawPlane(find(`.${name} .live-plane`), rule, scene);
      handles[name].forEach((place, k) => place(state.means[k], view));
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
    const stale = `${run.covariance}` !== `${scene.covariance}`;
    shape.querySelector("svg").innerHTML = path("blob", ellipse(pad, scene.covariance, [0, 0], 1)) +
      (stale ? path("ring", ellipse(pad, run.covariance, [0, 0], 1)) : "") +
      path("axis", polyline([axesOf(state)[0], [0, 0], axesOf(state)[1]].map(pad.at)));
    axesOf(state).forEach((end, i) => axisHandles[i](end, pad));

    for (const [name, show] of Object.entries(sliders)) show(state[name]);
    say(find(".live-status"), advice(state, state.step, stale));
    root.shown = { ...scene, rules, errors, step: t, summary: run.summary, iterates: run.iterates };
  }
  return close;
}

export default { render };
