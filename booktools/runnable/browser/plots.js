// Draws the panels that pyplot.py describes.
import { dot, line, plot } from "@observablehq/plot";

const COLOURS = ["var(--blue)", "#c98500", "#009e73", "#c4699c", "var(--red)", "var(--muted)"];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function colourOf({ colour }) {
  if (/^C\d+$/.test(colour)) return COLOURS[colour.slice(1) % COLOURS.length];
  return colour !== "black" && CSS.supports("color", colour) ? colour : "var(--ink)";
}

function label(value) {
  const rounded = Number(value.toPrecision(6));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e5);
  return plain ? String(rounded) : rounded.toExponential().replace("+", "");
}

/** The more powers of ten the values span, the fewer ticks get a label. */
function logLabels(values) {
  const positive = values.filter((value) => value > 0);
  const decades = Math.log10(Math.max(...positive) / Math.min(...positive));
  const digits = decades > 2.5 ? "1" : decades > 0.5 ? "125" : "123456789";
  return (value) => (digits.includes(value.toExponential(3)[0]) ? label(value) : "");
}

function marks(series) {
  const [colour, strokeDasharray] = [colourOf(series), series.dashed ? "6 4" : null];
  return [
    series.joined && line(series.points, { stroke: colour, strokeWidth: 1.8, strokeDasharray, clip: true }),
    series.marked && dot(series.points, { fill: colour, r: 3, clip: true }),
  ].filter(Boolean);
}

function keyTo(series) {
  const entry = make("span", { textContent: series.label });
  entry.style.setProperty("--line", `2px ${series.dashed ? "dashed" : "solid"} ${colourOf(series)}`);
  return entry;
}

export function draw(panel) {
  const points = panel.series.flatMap((series) => series.points);
  const axis = (name, index) => ({
    type: panel[`${name}scale`],
    label: panel[`${name}label`],
    domain: panel[`${name}lim`] ?? undefined,
    labelAnchor: "center",
    labelArrow: "none",
    tickFormat: panel[`${name}scale`] === "log" ? logLabels(points.map((point) => point[index])) : label,
    ticks: 4,
    inset: 6,
    line: true,
  });
  const picture = plot({
    width: 340,
    height: 250,
    marginLeft: 68,
    marginBottom: 44,
    marginTop: 8,
    x: axis("x", 0),
    y: axis("y", 1),
    marks: panel.series.flatMap(marks),
    ariaLabel: `A plot of ${panel.ylabel || "y"} against ${panel.xlabel || "x"}`,
  });
  picture.role = "img";
  const legend = make("figcaption");
  legend.append(...panel.series.filter((series) => series.label).map(keyTo));
  const figure = make("figure");
  figure.append(make("b", { textContent: panel.title }), picture, legend);
  return figure;
}
