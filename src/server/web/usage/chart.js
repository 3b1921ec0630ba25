// Usage over time, as stacked bars.

import { component, h } from "../dom.js";

/** The largest keys have a colour each, and the rest share the last. */
export const COLOURS = 6;

/**
 * @typedef {object} Chart
 * @property {{ time: number, label: string }[]} periods
 * @property {{ time: number, colour: number, name: string, amount: number }[]} parts
 * @property {(amount: number) => string} written
 */

/** @param {Chart} chart */
function stacksOf({ periods, parts }) {
  return periods.map(({ time, label }) => {
    const own = parts.filter((part) => part.time === time);
    const ofColour = (/** @type {number} */ colour) => own.filter((part) => part.colour === colour);
    const layers = Array.from({ length: COLOURS }, (_, colour) => ({
      colour,
      name: colour === COLOURS - 1 ? "others" : ofColour(colour)[0]?.name,
      amount: ofColour(colour).reduce((sum, { amount }) => sum + amount, 0),
    })).filter(({ amount }) => amount > 0);
    return { label, layers, total: layers.reduce((sum, { amount }) => sum + amount, 0) };
  });
}

/** The caption gives the figures of one bar, which the pointer or the arrow keys choose. */
export const barChart = component((/** @type {Chart} */ _) => {
  let chosen = Infinity;
  return (chart) => {
    const [{ periods, written }, stacks] = [chart, stacksOf(chart)];
    const [top, last] = [roundedUp(Math.max(...stacks.map(({ total }) => total))), stacks.length - 1];
    chosen = Math.max(Math.min(chosen, last), 0);
    const bars = stacks.map(({ label, layers, total }, index) =>
      h(
        "li",
        {
          "aria-label": `${label}: ${written(total)}`,
          "aria-current": index === chosen && "true",
          pointerenter: () => (chosen = index),
        },
        layers.map(({ colour, amount }) =>
          h("span", { "data-colour": colour, style: { height: `${(100 * amount) / top}%` } }),
        ),
      ),
    );
    /** @param {KeyboardEvent} event */
    function keydown(event) {
      const target = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: last }[event.key];
      if (target === undefined || event.altKey) return;
      event.preventDefault();
      chosen = target;
    }
    const { label = "", layers = [], total = 0 } = stacks[chosen] ?? {};
    const ends = [periods[0], periods[periods.length >> 1], periods.at(-1)];
    return h(
      "figure",
      { class: "chart" },
      h(
        "div",
        { class: "amounts", "aria-hidden": "true" },
        [top, top / 2, 0].map((amount) => h("span", {}, written(amount))),
      ),
      h("ol", { "aria-label": "Usage over time", tabindex: 0, keydown }, bars),
      h(
        "div",
        { class: "times", "aria-hidden": "true" },
        ends.map((period) => h("span", {}, period?.label)),
      ),
      h(
        "figcaption",
        { "aria-live": "polite" },
        h("b", {}, `${label}: ${written(total)}`),
        layers.length > 1 &&
          layers.map(({ colour, name, amount }) =>
            h("span", {}, h("span", { class: "swatch", "data-colour": colour }), `${name} ${written(amount)}`),
          ),
      ),
    );
  };
});

/** The next round number, whose half is round too. @param {number} amount */
function roundedUp(amount) {
  const power = 10 ** Math.floor(Math.log10(amount || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= amount) ?? 10);
}
