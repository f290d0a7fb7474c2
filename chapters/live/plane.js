// Draws a classifier on the plane: its probabilities, its boundaries and the prompt it was given.

const REACH = 6; // The plane is shown from −REACH to REACH.
const PIXELS = 96; // Probabilities are computed on a grid this wide; the browser smooths it.

/** Colours each point by its likely classes: clear where all are equal, deep where one is sure. */
function paintProbabilities(canvas, rule, colours) {
  const rgb = colours.map((hex) => [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16)));
  const image = new ImageData(PIXELS, PIXELS);
  const c = rule.length;
  const p = new Float64Array(c);
  const coordinate = (i) => REACH * ((2 * i + 1) / PIXELS - 1);
  for (let row = 0, at = 0; row < PIXELS; row++) {
    for (let column = 0; column < PIXELS; column++, at += 4) {
      probabilities(rule, coordinate(column), -coordinate(row), p);
      let red = 0, green = 0, blue = 0, purity = 0;
      for (let k = 0; k < c; k++) {
        const weight = p[k] * p[k];
        red += weight * rgb[k][0]; green += weight * rgb[k][1]; blue += weight * rgb[k][2];
        purity += weight;
      }
      image.data[at] = red / purity;
      image.data[at + 1] = green / purity;
      image.data[at + 2] = blue / purity;
      image.data[at + 3] = (70 * (c * purity - 1)) / (c - 1);
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** The segments on which two classes tie for first place. */
export function boundaries(rule) {
  // Classes missing from the prompt either cannot win or share one logit, and then count once.
  const distinct = new Map(rule.map((row) => [`${row}`, row]));
  const present = [...distinct.values()].filter((row) => row[2] > -Infinity);
  const lead = (a, b) => [minus(a, b), a[2] - b[2]];
  return present.flatMap((a, i) => present.slice(0, i).flatMap((b) => {
    const [normal, offset] = lead(a, b);
    if (length(normal) < 1e-12) return [];
    const foot = times(-offset / dot(normal, normal), normal);
    const along = times(1 / length(normal), [-normal[1], normal[0]]);
    let [from, to] = [-2 * REACH, 2 * REACH];
    for (const rival of present.filter((row) => row !== a && row !== b)) {
      const [slope, bias] = lead(a, rival);
      const crossing = -(dot(slope, foot) + bias) / dot(slope, along);
      if (dot(slope, along) >= 0) from = Math.max(from, crossing);
      else to = Math.min(to, crossing);
    }
    return from < to ? [[from, to].map((s) => plus(foot, times(s, along)))] : [];
  }));
}

/** The points at Λ⁻¹-weighted distance `radius` from `centre`. */
function ellipse(view, covariance, centre, radius) {
  const root = squareRoot(covariance);
  const rim = range(72).map((i) => plus(centre, apply(root, polar(radius, (i * Math.PI) / 36))));
  return `${polyline(rim.map(view.at))}Z`;
}

/** Class k's marker: a disc, a triangle, a square, a diamond or an inverted triangle. */
function marker(k, centre, size) {
  if (k === 0) return disc(centre, size);
  const [corners, turn] = [[3, -1 / 2], [4, 1 / 4], [4, 0], [3, 1 / 2]][k - 1];
  const corner = (i) => polar(size * (corners === 3 ? 1.45 : 1.25), Math.PI * (turn + (2 * i) / corners));
  return `${polyline(range(corners).map((i) => plus(centre, corner(i))))}Z`;
}

/** Such an example is drawn at the plane's edge, and the status counts it. */
const isBeyond = ({ point }) => point.some((x) => Math.abs(x) > REACH);

/** Draws `rule` over the scene's prompt, with the Bayes boundary to judge it by. */
function drawPlane(element, rule, { means, covariance, examples, bayes, norm, tints, colours }) {
  const view = scales(element, [-REACH, REACH], [-REACH, REACH]);
  const lines = (of) => boundaries(of).map((ends) => polyline(ends.map(view.at))).join("");
  const size = +clamp(view.width / 45 / examples.length ** 0.25, 1, 4).toFixed(1);
  const inset = 1.5 * size;
  const spot = (point) => view.at(point).map((x) => clamp(x, inset, view.width - inset));
  const clouds = means.map((_, k) => {
    const own = examples.filter(({ label }) => label === k);
    const markers = own.map(({ point }) => marker(k, spot(point), size)).join("");
    return path("examples", markers, `${shades(colours[k])}; stroke-width: ${size / 3}`);
  });
  const spreads = means.map((mean, k) => path("spread", ellipse(view, covariance, mean, 1), shades(colours[k])));
  const ring = norm ? ellipse(view, covariance, [0, 0], norm) : "";
  paintProbabilities(element.querySelector("canvas"), rule, tints);
  element.querySelector("svg").innerHTML = [
    ...clouds,
    ...spreads,
    path("halo", ring),
    path("ring", ring),
    path("truth", lines(bayes)),
    path("boundary", lines(rule)),
    path("origin", disc(view.at([0, 0]), 2.5)),
  ].join("");
  return view;
}
