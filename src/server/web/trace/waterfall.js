// The agent tree beside its bars. Only the rows in view exist, so a trace's length costs almost nothing.

import { component, h, redraw } from "../dom.js";
import { duration } from "../format.js";
import { placed, rowView } from "./row.js";
import { Scale } from "./scale.js";

const ROW_HEIGHT = 30;
const SPARE_ROWS = 8;
const TICK_WIDTH = 64;

/**
 * @typedef {object} Waterfall
 * @property {import("./model.js").TraceModel} model
 * @property {Step[]} steps all that are drawn to one scale
 * @property {import("./model.js").Row[]} rows
 * @property {string} noRows what to say if there are none
 * @property {Set<number>} folded
 * @property {Step | undefined} zoomed the step whose time fills the width
 * @property {number} selected
 * @property {number} reveals a change of this brings the selected row into view
 * @property {number} now the end of steps that have none yet
 * @property {(step: Step) => string} statusOf
 * @property {(step: Step) => void} select
 * @property {(step: number) => void} toggleFold
 * @property {(step: number) => void} toggleZoom
 * @property {(takesFocus: boolean) => void} open shows the selected step's panel
 */

/** When the step itself kept a model or tool busy. @param {Waterfall} props @param {Step} step @returns {[number, number][]} */
function work({ model, now }, step) {
  if (["run", "workflow", "approval", "wait"].includes(step.kind) || step.status === "queued") return [];
  const below = model.childrenOf(step.number);
  const start = below.length === 0 ? step.start : below.at(-1)?.kind === "approval" && below.at(-1)?.end;
  return start ? [[start, step.end ?? now]] : [];
}

/** @param {Waterfall} props */
function scaleOf(props) {
  const { steps, zoomed, now } = props;
  const origin = steps[0]?.start ?? 0;
  const end = (zoomed ? [zoomed] : steps).reduce((last, step) => Math.max(last, step.end ?? now), origin);
  return new Scale(
    zoomed?.start ?? origin,
    end,
    steps.flatMap((step) => work(props, step)),
  );
}

/** @param {Scale} scale @param {number} origin @param {number} width */
function axisMarks(scale, origin, width) {
  const folds = scale.stretches.filter((stretch) => stretch.isFolded);
  const label = (/** @type {number} */ time) =>
    scale.at(time) < 0.92 && (time === origin ? "0" : duration(time - origin));
  return [
    folds.map(({ from, to }) =>
      h("span", {
        class: "fold",
        title: `A wait of ${duration(to - from)}, drawn short`,
        style: placed(scale, from, to),
      }),
    ),
    scale
      .ticks(origin, Math.max(width / TICK_WIDTH, 2))
      .map((time) => h("span", { class: "tick", style: placed(scale, time) }, label(time))),
  ];
}

/** Does what `key` means, and says whether it means anything. @param {Waterfall} props @param {string} key @param {number} page */
function press({ rows, selected, folded, select, toggleFold, toggleZoom, open }, key, page) {
  const index = rows.findIndex(({ step }) => step.number === selected);
  const row = rows[index];
  /** @type {Record<string, number>} */
  const moves = {
    ArrowDown: index + 1,
    ArrowUp: index - 1,
    ArrowRight: index + 1,
    ArrowLeft: rows.findLastIndex(({ depth }, at) => at < index && depth < (row?.depth ?? 0)),
    PageDown: index + page,
    PageUp: index - page,
    Home: 0,
    End: rows.length - 1,
  };
  const target = key in moves && rows[Math.max(Math.min(moves[key] ?? 0, rows.length - 1), 0)];
  if (row?.isParent && key === (folded.has(selected) ? "ArrowRight" : "ArrowLeft")) toggleFold(selected);
  else if (key === "Enter") toggleZoom(selected);
  else if (key === " ") open(true);
  else if (target) select(target.step);
  else return false;
  return true;
}

export const waterfall = component((/** @type {Waterfall} */ _, signal) => {
  /** @type {Record<string, HTMLElement>} */
  const elements = {};
  let [scale, scaleKey, revealed] = [new Scale(0, 1, []), "", ""];

  /** @param {HTMLElement} tree */
  function created(tree) {
    elements.tree = tree;
    const observer = new ResizeObserver(() => redraw());
    observer.observe(tree);
    signal.addEventListener("abort", () => observer.disconnect());
    if (document.activeElement?.matches("body, main, .page")) tree.focus();
  }

  /** @param {HTMLElement} tree @param {number} top */
  function reveal(tree, top) {
    const { scrollTop, clientHeight } = tree;
    const nearest = Math.min(Math.max(scrollTop, top + ROW_HEIGHT - clientHeight), top);
    tree.scrollTop = Math.abs(nearest - scrollTop) > 2 * ROW_HEIGHT ? top - clientHeight / 2 : nearest;
  }

  return (props) => {
    const { model, steps, rows, folded, zoomed, selected, now } = props;
    const { tree, axis } = elements;
    const isOpen = steps.some((step) => step.end === null);
    const key = [model.version, steps[0]?.number, zoomed?.number, isOpen && Math.floor(now / 250_000)].join();
    if (key !== scaleKey) [scale, scaleKey] = [scaleOf(props), key];
    if (tree && revealed !== `${selected} ${props.reveals}`) {
      revealed = `${selected} ${props.reveals}`;
      const top = rows.findIndex(({ step }) => step.number === selected) * ROW_HEIGHT;
      // The canvas must have its new height first.
      queueMicrotask(() => reveal(tree, Math.max(top, 0)));
    }
    const height = tree?.clientHeight ?? 0;
    const first = Math.max(Math.min(Math.floor((tree?.scrollTop ?? 0) / ROW_HEIGHT), rows.length) - SPARE_ROWS, 0);
    const shown = rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 2 * SPARE_ROWS);

    /** @param {import("./model.js").Row} row */
    function draw(row) {
      const { step, isParent } = row;
      /** @param {any} event */
      function click(event) {
        if (isParent && event.target.closest(".twist")) return props.toggleFold(step.number);
        if (event.detail === 2) return props.toggleZoom(step.number);
        props.select(step);
        props.open(false);
      }
      const state = {
        "aria-selected": String(step.number === selected),
        "aria-expanded": isParent && String(!folded.has(step.number)),
        click,
      };
      return rowView(row, { findings: model.findingsOf(step.number), scale, now, status: props.statusOf(step) }, state);
    }
    const heading = h(
      "div",
      { class: "row heading" },
      h("span", { class: "number" }, "#"),
      h("span", {}, "Step"),
      h("span", { class: "tokens" }, "Tokens"),
      h("span", { class: "time" }, "Time"),
      h(
        "div",
        { class: "axis", created: (/** @type {HTMLElement} */ node) => (elements.axis = node) },
        axisMarks(scale, steps[0]?.start ?? 0, axis?.clientWidth ?? 0),
      ),
    );
    const list = {
      class: "rows",
      role: "tree",
      tabindex: 0,
      "aria-label": "Steps",
      "aria-activedescendant": shown.some(({ step }) => step.number === selected) && `step-${selected}`,
      created,
      scroll: () => redraw(),
      keydown: (/** @type {KeyboardEvent} */ event) =>
        !event.altKey && press(props, event.key, Math.floor(height / ROW_HEIGHT)) && event.preventDefault(),
    };
    const window = h("div", { style: { translate: `0 ${first * ROW_HEIGHT}px` } }, shown.map(draw));
    return h(
      "div",
      { class: "waterfall" },
      heading,
      rows.length === 0 && h("p", { class: "muted" }, props.noRows),
      h("div", list, h("div", { style: { height: `${rows.length * ROW_HEIGHT}px` } }, window)),
    );
  };
});
