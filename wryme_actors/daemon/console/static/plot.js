// A small plot over time. Its labels are HTML and its marks stretch, so it needs no measuring.

import { h } from "./dom.js";

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {(number | null)[]} values
 * @property {string} tone
 */

/**
 * @param {object} plot
 * @param {"bars" | "lines"} plot.kind
 * @param {string} plot.about What it shows, for those who cannot see it.
 * @param {string[]} plot.labels The name of each period.
 * @param {(string | null)[]} plot.ticks What the axis says at each period.
 * @param {Series[]} plot.series
 * @param {(value: number) => string} plot.format
 */
export function plot({ kind, about, labels, ticks, series, format }) {
  const top = roundedUp(Math.max(...series.flatMap((one) => one.values.map((v) => v ?? 0))));
  const columns = labels.map((label, index) => {
    const bars = series.map(({ values, tone }) =>
      h("i", { "data-tone": tone, style: `height:${((values[index] ?? 0) / top) * 100}%` }),
    );
    const readings = series.map(({ name, values }) => {
      const value = values[index];
      return `${name}: ${value === null ? "–" : format(value)}`;
    });
    return h(
      "div.column",
      { "data-tip": [label, ...readings].join("\n"), class: index > labels.length / 2 && "late" },
      kind === "bars" && bars,
      ticks[index] && h("span", null, ticks[index]),
    );
  });
  const lines = series.map((one) => line(one, top));
  const box = { viewBox: `0 0 ${labels.length} 1`, preserveAspectRatio: "none" };
  return h(
    "div.plot",
    { role: "img", "aria-label": about },
    h("div.scale", null, h("span", null, format(top)), h("span", null, "0")),
    h("div.area", null, kind === "lines" && h("svg", box, lines), columns),
  );
}

/** The least round number that is no smaller. @param {number} value */
function roundedUp(value) {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** The line passes over periods that have no value, and ends in a dot.
 * @param {Series} series @param {number} top */
function line({ values, tone }, top) {
  const points = values.flatMap((it, index) =>
    it === null ? [] : `${index + 0.5} ${1 - it / top}`,
  );
  return (
    points.length > 0 && [
      h("path", { d: `M${points.join("L")}`, "data-tone": tone }),
      h("path.dot", { d: `M${points.at(-1)}h0.001`, "data-tone": tone }),
    ]
  );
}
