// Draws the panels that pyplot.py describes.
import { dot, line, plot } from "@observablehq/plot";

const COLOURS = ["var(--blue)", "#c98500", "#009e73", "#c4699c", "var(--red)", "var(--muted)"];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function colourOf({ colour }) {
  if (/^C\d+$/.test(colour)) return COLOURS[colour.slice(1) % COLOURS.length];
  return colour !== "black" && CSS.supports("color", colour) ? colour : "var(--ink)";
}

function label(value) {
  const rounded = Number(value.toPrecision(10));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e5);
  return plain ? String(rounded) : rounded.toExponential().replace("+", "");
}

function marks(series) {
  const [colour, strokeDasharray] = [colourOf(series), series.dashed ? "6 4" : null];
  return [
    series.joined && line(series.points, { stroke: colour, strokeWidth: 1.8, strokeDasharray, clip: true }),
    series.marked && dot(series.points, { fill: colour, symbol: series.symbol, r: 3, clip: true }),
  ].filter(Boolean);
}

function keyTo(series) {
  const entry = make("span", { textContent: series.label });
  entry.style.setProperty("--line", `2px ${series.dashed ? "dashed" : "solid"} ${colourOf(series)}`);
  return entry;
}

export function draw(panel) {
  const axis = (name) => ({
    type: panel[`${name}scale`],
    label: panel[`${name}label`],
    domain: panel[`${name}lim`] ?? undefined,
    labelAnchor: "center",
    labelArrow: "none",
    tickFormat: label,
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
    x: axis("x"),
    y: axis("y"),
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
