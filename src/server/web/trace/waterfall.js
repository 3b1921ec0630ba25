// The agent tree beside its bars. Only the rows in view exist, so a trace's length costs almost nothing.

import { fill, h, oncePerFrame } from "../dom.js";
import { count, duration, gist } from "../format.js";
import { icon } from "../parts/icon.js";
import { Scale } from "./scale.js";

/** @typedef {import("./model.js").Row} Row */

const ROW_HEIGHT = 30;
const SPARE_ROWS = 8;
const TICK_WIDTH = 64;

export class Waterfall {
  run = "";
  search = "";
  /** The end of steps that have none yet. */
  now = 0;
  selected = 0;
  /** The step whose time fills the width, or 0 for the whole run. */
  zoomed = 0;
  /** @type {Set<number>} */
  #folded = new Set();
  /** @type {Row[]} */
  #rows = [];
  #scale = new Scale(0, 1, []);
  #axis = h("div", { class: "axis" });
  #window = h("div", { class: "window" });
  #canvas = h("div", { class: "canvas" }, this.#window);
  #tree = h("div", { class: "rows", role: "tree", tabindex: 0, autofocus: true, "aria-label": "Steps" }, this.#canvas);
  #heading = h(
    "div",
    { class: "row heading" },
    h("span", {}, "Step"),
    h("span", {}, "Tokens"),
    h("span", {}, "Time"),
    this.#axis,
  );
  element = h("div", { class: "waterfall" }, this.#heading, this.#tree);

  /** @param {import("./model.js").TraceModel} model @param {() => void} onSelect */
  constructor(model, onSelect) {
    this.model = model;
    this.onSelect = onSelect;
    this.#tree.addEventListener(
      "scroll",
      oncePerFrame(() => this.#draw()),
    );
    this.#tree.addEventListener("keydown", (event) => this.#press(event.key) && event.preventDefault());
    new ResizeObserver(oncePerFrame(() => this.refresh())).observe(this.#tree);
  }

  /** Works out the rows and the scale again. */
  refresh() {
    this.#rows = this.model.rows(this.run, this.#folded, this.search);
    this.#canvas.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    const steps = this.model.steps.filter((step) => step.run === this.run);
    const [origin, zoomed] = [steps[0]?.start ?? 0, this.model.steps[this.zoomed]];
    const end = (zoomed ? [zoomed] : steps).reduce((last, step) => Math.max(last, step.end ?? this.now), origin);
    this.#scale = new Scale(
      zoomed?.start ?? origin,
      end,
      steps.flatMap((step) => this.#work(step)),
    );
    const ticks = this.#scale.ticks(origin, Math.max(this.#axis.clientWidth / TICK_WIDTH, 2));
    fill(
      this.#axis,
      this.#scale.stretches
        .filter((stretch) => stretch.isFolded)
        .map(({ from, to }) =>
          this.#place(h("span", { class: "fold", title: `A wait of ${duration(to - from)}, drawn short` }), from, to),
        ),
      ticks.map((time) =>
        this.#place(
          h(
            "span",
            { class: "tick" },
            this.#scale.at(time) < 0.92 && (time === origin ? "0" : duration(time - origin)),
          ),
          time,
        ),
      ),
    );
    this.#draw();
  }

  /** When the step itself kept a model or tool busy. @param {Step} step @returns {[number, number][]} */
  #work(step) {
    if (["run", "workflow", "approval", "wait"].includes(step.kind) || step.status === "queued") return [];
    const below = this.model.childrenOf(step.number);
    const start = below.length === 0 ? step.start : below.at(-1)?.kind === "approval" && below.at(-1)?.end;
    return start ? [[start, step.end ?? this.now]] : [];
  }

  /** Selects a step, and brings it into view. @param {Step} wanted */
  select(wanted) {
    const step = this.model.shownAs(wanted);
    if (step.run !== this.run) this.zoomed = 0;
    [this.selected, this.run] = [step.number, step.run];
    this.model.ancestorsOf(step).forEach((above) => this.#folded.delete(above.number));
    this.refresh();
    const top = this.#rows.findIndex((row) => row.step === step) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.#tree;
    const nearest = Math.min(Math.max(scrollTop, top + ROW_HEIGHT - clientHeight), top);
    this.#tree.scrollTop = Math.abs(nearest - scrollTop) > 2 * ROW_HEIGHT ? top - clientHeight / 2 : nearest;
    this.onSelect();
  }

  /** Folds every worker, or opens them all if they are all folded. */
  toggleWorkers() {
    const workers = this.model.steps.filter((step) => step.parent && ["run", "workflow"].includes(step.kind));
    this.#folded = new Set(
      workers.every((step) => this.#folded.has(step.number)) ? [] : workers.map((step) => step.number),
    );
    this.refresh();
  }

  /** @param {number} number */
  toggleZoom(number) {
    this.zoomed = this.zoomed === number ? 0 : number;
    this.refresh();
    this.onSelect();
  }

  /** @param {number} number */
  #toggle(number) {
    if (!this.#folded.delete(number)) this.#folded.add(number);
    this.refresh();
  }

  /** @param {string} key @returns {boolean} whether the key means something here */
  #press(key) {
    const index = this.#rows.findIndex(({ step }) => step.number === this.selected);
    const [row, last, page] = [
      this.#rows[index],
      this.#rows.length - 1,
      Math.floor(this.#tree.clientHeight / ROW_HEIGHT),
    ];
    const isFolded = this.#folded.has(this.selected);
    /** @type {Record<string, number>} */
    const moves = {
      ArrowDown: index + 1,
      ArrowUp: index - 1,
      ArrowRight: index + 1,
      ArrowLeft: this.#rows.findLastIndex(({ depth }, at) => at < index && depth < (row?.depth ?? 0)),
      PageDown: index + page,
      PageUp: index - page,
      Home: 0,
      End: last,
    };
    const target = key in moves && this.#rows[Math.max(Math.min(moves[key] ?? 0, last), 0)];
    if (row?.isParent && key === (isFolded ? "ArrowRight" : "ArrowLeft")) this.#toggle(this.selected);
    else if (key === "Enter") this.toggleZoom(this.selected);
    else if (target) this.select(target.step);
    else return false;
    return true;
  }

  #draw() {
    const first = Math.max(Math.floor(this.#tree.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const shown = this.#rows.slice(first, first + Math.ceil(this.#tree.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    this.#window.style.translate = `0 ${first * ROW_HEIGHT}px`;
    fill(
      this.#window,
      shown.length > 0
        ? shown.map((row) => this.#row(row))
        : this.search && h("p", { class: "muted" }, "No step matches."),
    );
    this.#tree.setAttribute("aria-activedescendant", `step-${this.selected}`);
  }

  /** @param {Row} row */
  #row({ step, depth, isParent }) {
    const findings = this.model.findingsOf(step.number);
    const severity = findings.find(({ severity }) => severity === "error")?.severity ?? findings[0]?.severity;
    const name = h(
      "span",
      { class: "name" },
      h("span", { class: "twist" }, isParent && icon("chevron")),
      icon(step.kind),
      h("b", {}, title(step)),
      severity && h("span", { class: severity, title: findings[0]?.message }, icon("alert")),
      h(
        "span",
        { class: "clip muted" },
        ["turn", "compaction", "retrieval"].includes(step.kind) ? step.output : gist(step.input),
      ),
    );
    name.style.setProperty("--depth", String(depth));
    const end = step.end ?? this.now;
    const mark =
      (/** @type {string} */ kind) =>
      (/** @type {Mark} */ { at, reason }) =>
        this.#place(h("span", { class: `mark ${kind.toLowerCase()}`, title: `${kind}: ${reason}` }), at);
    const attributes = {
      id: `step-${step.number}`,
      class: "row",
      role: "treeitem",
      "aria-level": depth + 1,
      "aria-selected": String(step.number === this.selected),
      "aria-expanded": isParent && String(!this.#folded.has(step.number) || this.search !== ""),
      "aria-label": `${title(step)}, ${step.kind}, ${step.status}`,
      "data-kind": step.kind,
      "data-status": step.status,
      // A live trace redraws its rows between the press and the release, so a click would be lost.
      mousedown: (/** @type {MouseEvent} */ event) => {
        event.preventDefault();
        this.#tree.focus();
        if (isParent && /** @type {Element} */ (event.target).closest(".twist")) this.#toggle(step.number);
        else if (event.detail === 2) this.toggleZoom(step.number);
        else this.select(step);
      },
    };
    return h(
      "div",
      attributes,
      name,
      h("span", {}, step.usage.total_tokens > 0 && count(step.usage.total_tokens)),
      h("span", {}, step.status !== "queued" && duration(Math.max(end - step.start, 0))),
      h(
        "span",
        { class: "lane" },
        this.#place(h("span", { class: "span" }), step.start, end),
        step.retries.map(mark("Retry")),
        step.restarts.map(mark("Restart")),
      ),
    );
  }

  /** @param {HTMLElement} element @param {number} from @param {number} [to] */
  #place(element, from, to) {
    element.style.left = `${100 * this.#scale.at(from)}%`;
    if (to) element.style.width = `${100 * (this.#scale.at(to) - this.#scale.at(from))}%`;
    return element;
  }
}

/** What a step is called. @param {Step} step */
export function title({ kind, name }) {
  if (kind === "approval" || kind === "compaction") return kind;
  return kind === "turn" ? name.slice(name.indexOf(":") + 1) || "model" : name;
}
