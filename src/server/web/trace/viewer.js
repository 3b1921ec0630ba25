// The trace viewer, for a stored session or a recording.

import { fill, h, oncePerFrame } from "../dom.js";
import * as format from "../format.js";
import { icon } from "../parts/icon.js";
import { action, emptyState, statusPill } from "../parts/states.js";
import { figureList } from "./detail.js";
import { diagnosisCard, findingList } from "./findings.js";
import { inspector } from "./inspector.js";
import { TraceModel } from "./model.js";
import { Waterfall } from "./waterfall.js";

/**
 * Where a trace comes from, and what can be done with it.
 * @typedef {object} Source
 * @property {string} name
 * @property {boolean} isLive
 * @property {Node[]} buttons
 * @property {(step: number) => Promise<StepDetail>} detail
 * @property {(run: string) => Promise<Diagnosis>} diagnose
 * @property {(turn: number) => Promise<void>} [fork]
 * @property {(step: Step) => Promise<Node | undefined>} [approval]
 */

const TICK = 250;

/** @param {Source} source @param {Trace} first @param {Visit} visit */
export function viewer(source, first, { query, signal }) {
  const model = new TraceModel();
  const waterfall = new Waterfall(model, draw);
  const panel = inspector(source, waterfall);
  const [heading, status, figures, diagnosis] = [
    h("h1", { class: "clip" }, source.name),
    h("span"),
    h("div"),
    h("div"),
  ];
  const [findings, runs] = [
    h("div", { class: "findings", role: "group", "aria-label": "Findings" }),
    h("select", { "aria-label": "Run" }),
  ];
  const search = h("input", { type: "search", placeholder: "Filter steps", "aria-label": "Filter steps" });
  const diagnoseButton = action({}, diagnose, icon("diagnose"), "Diagnose");
  const toolbar = h(
    "div",
    { class: "toolbar" },
    figures,
    h("span", { class: "apart" }),
    search,
    h("button", { click: () => waterfall.toggleWorkers() }, "Fold or unfold"),
  );
  const body = h(
    "div",
    { class: "split" },
    h("div", { class: "timeline" }, toolbar, diagnosis, waterfall.element, findings),
    panel.element,
  );
  const empty = emptyState("trace", "No run yet", "Steps appear here as soon as the session has input.");
  const header = h("header", {}, heading, status, runs, h("span", { class: "apart" }), source.buttons, diagnoseButton);
  let drawn = "";

  /** @param {number} number */
  function select(number) {
    const step = model.steps[number];
    search.value = waterfall.search = "";
    if (step) waterfall.select(step);
  }

  async function diagnose() {
    fill(
      diagnosis,
      diagnosisCard(await source.diagnose(waterfall.run), select, () => fill(diagnosis)),
    );
  }

  function draw() {
    const roots = model.childrenOf(0);
    // A run that was resumed has a root step for each try.
    const tries = roots.filter((root) => root.run === waterfall.run);
    const [began, last, selected] = [tries[0], tries.at(-1), model.steps[waterfall.selected]];
    [body.hidden, diagnoseButton.hidden, empty.hidden] = [!last, !last, Boolean(last)];
    const choices = [...new Map(roots.map((root) => [root.run, root.input])).entries()];
    runs.hidden = choices.length < 2;
    if (!began || !last) return;
    if (runs.length !== choices.length)
      fill(
        runs,
        choices.map(([run, input], n) => h("option", { value: run }, `Run ${n + 1}: ${input.slice(0, 40)}`)),
      );
    runs.value = waterfall.run;
    fill(heading, began.input || source.name);
    fill(status, statusPill(last.status === "succeeded" ? "completed" : last.status));
    const sum = (/** @type {keyof Usage} */ field) => tries.reduce((sum, { usage }) => sum + (usage[field] ?? NaN), 0);
    const steps = model.steps.filter((step) => step.run === waterfall.run).length;
    fill(
      figures,
      figureList([
        ["Time", format.duration((last.end ?? waterfall.now) - began.start)],
        ["Steps", format.count(steps)],
        ["Turns", format.count(sum("llm_calls"))],
        ["Calls", format.count(sum("tool_calls"))],
        ["Tokens", format.count(sum("total_tokens"))],
        ["Cost", format.cost(Number.isNaN(sum("cost_usd")) ? null : sum("cost_usd"))],
      ]),
    );
    if (selected) panel.show(selected);

    const version = [waterfall.run, waterfall.selected, model.findings.length].join();
    if (version === drawn) return;
    drawn = version;
    const hadFocus = findings.contains(document.activeElement);
    fill(
      findings,
      findingList(
        model.findings.filter(({ run }) => run === waterfall.run),
        select,
        waterfall.selected,
      ),
    );
    if (hadFocus) findings.querySelector("button[aria-current]")?.closest("button")?.focus();
  }

  function refresh() {
    const latest = model.steps.reduce((latest, step) => Math.max(latest, step.end ?? step.start), 0);
    waterfall.now = source.isLive ? Math.max(Date.now() * 1000, latest) : latest;
    const roots = model.childrenOf(0);
    const wanted = roots.findLast(({ run }) => run === query.get("run")) ?? roots.at(-1);
    if (!waterfall.run && wanted) waterfall.select(wanted);
    waterfall.refresh();
    draw();
  }
  const refreshSoon = oncePerFrame(refresh);

  runs.addEventListener("change", () => {
    fill(diagnosis);
    select(model.childrenOf(0).find(({ run }) => run === runs.value)?.number ?? 0);
  });
  search.addEventListener("input", () => {
    waterfall.search = search.value.trim();
    waterfall.refresh();
  });
  const clock = setInterval(() => source.isLive && model.childrenOf(0).at(-1)?.end === null && refreshSoon(), TICK);
  signal.addEventListener("abort", () => clearInterval(clock));
  model.apply(first);
  refresh();

  /** @param {Trace} change @param {boolean} isWhole whether it repeats what is known, as after a reconnection */
  function update({ steps, findings }, isWhole) {
    model.apply({ steps, findings: isWhole ? findings.slice(model.findings.length) : findings });
    refreshSoon();
  }
  return { element: h("div", { class: "page" }, header, empty, body), update };
}
