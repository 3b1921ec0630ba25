// Usage over time, as stacked bars.

import { h } from "../dom.js";

/** The largest keys have a colour each, and the rest share the last. */
export const COLOURS = 6;

/**
 * @param {{ time: number, label: string }[]} periods
 * @param {{ time: number, colour: number, name: string, amount: number }[]} parts
 * @param {(amount: number) => string} written
 */
export function barChart(periods, parts, written) {
  const stacks = periods.map(({ time, label }) => {
    const own = parts.filter((part) => part.time === time);
    const ofColour = (/** @type {number} */ colour) => own.filter((part) => part.colour === colour);
    const layers = Array.from({ length: COLOURS }, (_, colour) => ({
      colour,
      name: colour === COLOURS - 1 ? "others" : ofColour(colour)[0]?.name,
      amount: ofColour(colour).reduce((sum, { amount }) => sum + amount, 0),
    })).filter(({ amount }) => amount > 0);
    return { label, layers, total: layers.reduce((sum, { amount }) => sum + amount, 0) };
  });
  const top = roundedUp(Math.max(...stacks.map(({ total }) => total)));
  const bars = stacks.map(({ label, layers, total }) =>
    h(
      "li",
      {
        title: [`${label}: ${written(total)}`, ...layers.map(({ name, amount }) => `${name}: ${written(amount)}`)].join(
          "\n",
        ),
        "aria-label": `${label}: ${written(total)}`,
      },
      layers.map(({ colour, amount }) =>
        h("span", { "data-colour": colour, style: { height: `${(100 * amount) / top}%` } }),
      ),
    ),
  );
  const ends = [periods[0], periods[periods.length >> 1], periods.at(-1)];
  return h(
    "figure",
    { class: "chart" },
    h(
      "div",
      { class: "amounts", "aria-hidden": "true" },
      [top, top / 2, 0].map((amount) => h("span", {}, written(amount))),
    ),
    h("ol", { "aria-label": "Usage over time" }, bars),
    h(
      "div",
      { class: "times", "aria-hidden": "true" },
      ends.map((period) => h("span", {}, period?.label)),
    ),
  );
}

/** The next round number, whose half is round too. @param {number} amount */
function roundedUp(amount) {
  const power = 10 ** Math.floor(Math.log10(amount || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= amount) ?? 10);
}
