// The trace viewer, for a stored session or a recording. The run and the step that it shows are in the address.

import { Loaded } from "../api.js";
import { now as serverNow } from "../clock.js";
import { component, h, redraw } from "../dom.js";
import { words } from "../format.js";
import { currentVisit, linkWith, replaceLink, traceLink } from "../links.js";
import { emptyState, gap, pageHeader, select as picker, statusPill } from "../parts/states.js";
import { runFigures } from "./figures.js";
import { Diagnoses, findingList } from "./findings.js";
import { inspector } from "./inspector.js";
import { title } from "./model.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("../dom.js").Child} Child */

/**
 * Where a trace comes from, and what can be done with it.
 * @typedef {object} Source
 * @property {string} name it changes whenever steps are numbered otherwise
 * @property {boolean} isLive
 * @property {(step: number) => Promise<StepDetail>} detail
 * @property {(words: string) => Promise<{ steps: number[] }>} search
 * @property {(media: Media) => string} base64Of
 * @property {(run: string, signal: AbortSignal) => Promise<Diagnosis>} [diagnose]
 * @property {(step: Step) => Promise<void>} [fork]
 * @property {(step: Step, held: HeldCall) => Child} [card]
 */

/**
 * @typedef {object} Viewer
 * @property {Source} source
 * @property {import("./model.js").TraceModel} model the session's own steps
 * @property {import("./model.js").TraceModel} [exchange] shown in place of the run, if it is given
 * @property {string} heading for a trace with no run
 * @property {Child} [status] of the whole session
 * @property {Child} [notice]
 * @property {(run: string) => Child} buttons
 */

const TYPING = 200;
const isWide = matchMedia("(width >= 900px)");
/** @type {[string, string][]} */
const ORDERS = [
  ["", "As a tree"],
  ["start", "By start"],
  ["duration", "Longest first"],
];

/** Hundreds of findings may lie between the steps and the panel, too many to pass with Tab. @param {string} selector */
const focusOn = (selector) =>
  redraw(() => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus());

/** The run that the address names, or else the latest. @param {import("./model.js").TraceModel} model */
export function shownRun(model) {
  const { run, step, across } = currentVisit().query;
  return run ?? (across ? undefined : model.steps[Number(step)]?.run) ?? model.childrenOf(0).at(-1)?.run;
}

export const viewer = component((/** @type {Viewer} */ _, signal) => {
  const diagnoses = new Diagnoses(signal);
  /** @type {Loaded<{ steps: number[] }>} */
  const found = new Loaded();
  let [typed, filter, order, timer, reveals, zoomed] = ["", "", "", 0, 0, 0];
  let [folded, subject] = [new Set(/** @type {number[]} */ ([])), ""];
  /** @type {boolean | null} */
  let showsPanel = null;

  /** @param {any} event */
  function type(event) {
    typed = event.target.value;
    clearTimeout(timer);
    timer = setTimeout(() => {
      filter = typed.trim().toLowerCase();
      redraw();
    }, TYPING);
  }

  /** Steps hold only the start of their words, so the server is asked about the rest.
   * @param {Source} source @param {number} version @returns {((step: Step) => boolean) | null} */
  function matcher(source, version) {
    if (!filter) return null;
    const deep = new Set(found.of(`${source.name} ${filter}`, () => source.search(filter), version).value?.steps);
    return (step) =>
      deep.has(step.number) ||
      [title(step), step.name, step.agent, step.kind, step.status, step.input, step.output]
        .join(" ")
        .toLowerCase()
        .includes(filter);
  }

  return ({ source, model: own, exchange, heading, status, notice, buttons }) => {
    const [runs, run = ""] = [own.runs(), shownRun(own)];
    const model = exchange ?? own;
    const roots = exchange?.childrenOf(0) ?? runs.get(run) ?? [];
    const steps = model.steps.filter((step) => exchange || step.run === run);
    const latest = steps.reduce((latest, step) => Math.max(latest, step.end ?? step.start), 0);
    const now = source.isLive ? Math.max(serverNow(), latest) : latest;
    if (subject !== `${source.name} ${run}`) [subject, folded, zoomed] = [`${source.name} ${run}`, new Set(), 0];

    /** In a recording nothing is under way: it just ends there. @param {Step} step */
    const statusOf = (step) => (source.isLive || step.end !== null ? step.status : "unfinished");
    /** @param {Step[]} tries */
    const standing = (tries) => tries.map(statusOf).at(-1)?.replace("succeeded", "completed") ?? "";
    const choices = [...runs].map(
      ([id, tries], n) =>
        /** @type {[string, string]} */ ([
          id,
          `Run ${n + 1} · ${words(standing(tries))} · ${tries[0]?.input.slice(0, 40)}`,
        ]),
    );
    const header = pageHeader(
      runs.get(run)?.[0]?.input || heading,
      status ?? (roots.length > 0 && statusPill(standing(roots))),
      (runs.size > 1 || (runs.size > 0 && !runs.has(run))) &&
        picker("Run", run, choices, (run) => (location.hash = linkWith({ run, step: "" }))),
      gap(),
      buttons(run),
      source.diagnose && runs.has(run) && !exchange && diagnoses.button(run, source.diagnose),
    );
    const newest = [...runs].at(-1);
    const notes = [
      notice,
      own.forkedFrom &&
        h(
          "p",
          { class: "banner" },
          "Forked from ",
          source.isLive ? h("a", { href: traceLink(own.forkedFrom) }, own.forkedFrom) : own.forkedFrom,
        ),
      source.isLive &&
        newest &&
        newest[0] !== run &&
        newest[1].at(-1)?.end === null &&
        h(
          "p",
          { class: "banner" },
          "A later run is under way. ",
          h("a", { href: linkWith({ run: "", step: "" }) }, "Follow it"),
        ),
    ];
    const named = model.steps[Number(currentVisit().query.step)];
    const chosen = named && (exchange || named.run === run) ? model.shownAs(named) : roots.at(exchange ? 0 : -1);
    if (!chosen) {
      const advice =
        runs.size > 0
          ? "It may still be queued. Choose another above."
          : "Steps appear here as soon as the session has input.";
      return h(
        "div",
        { class: "page" },
        header,
        notes,
        emptyState("trace", runs.size > 0 ? "This run has no steps" : "No run yet", advice),
      );
    }

    /** @param {Step} step */
    function select(step) {
      model.ancestorsOf(step).forEach((above) => folded.delete(above.number));
      replaceLink(linkWith({ run: exchange ? run : step.run, step: step.number }));
    }
    /** Shows a step whatever hides it now. @param {number} number */
    function jump(number) {
      const step = model.steps[number];
      if (!step) return;
      [typed, filter, showsPanel] = ["", "", true];
      reveals++;
      select(step);
    }
    function foldWorkers() {
      const workers = steps
        .filter((step) => step.parent && ["run", "workflow"].includes(step.kind))
        .map(({ number }) => number);
      folded = new Set(workers.every((number) => folded.has(number)) ? [] : workers);
    }
    const toggleZoom = (/** @type {number} */ number) => void (zoomed = zoomed === number ? 0 : number);
    const toggleFold = (/** @type {number} */ number) => void (folded.delete(number) || folded.add(number));
    const matches = matcher(source, model.version);
    const rank = (/** @type {Step} */ step) => (order === "start" ? step.start : step.start - (step.end ?? now));
    const rows = order
      ? steps
          .filter((step) => model.shownAs(step) === step && (!matches || matches(step)))
          .toSorted((a, b) => rank(a) - rank(b))
          .map((step) => ({ step, depth: 0, isParent: false }))
      : model.rows(roots, folded, matches);
    const goTo = (/** @type {any} */ event) => event.key === "Enter" && jump(Number(event.target.value));
    const toolbar = h(
      "div",
      { class: "toolbar" },
      runFigures(roots, steps, exchange ? [] : own.childrenOf(0), now),
      h(
        "div",
        { class: "tools" },
        h("input", {
          type: "search",
          placeholder: "Filter steps",
          "aria-label": "Filter steps",
          value: typed,
          input: type,
        }),
        h("input", {
          class: "jump",
          inputmode: "numeric",
          placeholder: "Go to #",
          "aria-label": "Go to step",
          keydown: goTo,
        }),
        picker("Order", order, ORDERS, (choice) => (order = choice)),
        h("button", { click: foldWorkers }, "Fold or unfold"),
      ),
    );
    const selected = chosen.number;
    const findings = model.findings.filter((finding) => exchange || finding.run === run);
    /** @param {boolean} takesFocus */
    function open(takesFocus) {
      showsPanel = true;
      if (takesFocus) focusOn(".inspector");
    }
    function close() {
      showsPanel = false;
      focusOn(".rows");
    }
    return h(
      "div",
      { class: "page" },
      header,
      notes,
      h(
        "div",
        { class: "split" },
        h(
          "div",
          { class: "timeline" },
          toolbar,
          !exchange && diagnoses.card(run, jump),
          waterfall({
            model,
            steps,
            rows,
            noRows: found.error?.message ?? (found.value ? "No step matches." : "Searching…"),
            folded,
            zoomed: model.steps[zoomed],
            selected,
            reveals,
            now,
            statusOf,
            select,
            toggleFold,
            toggleZoom,
            open,
          }),
          findings.length > 0 && findingList({ key: run, findings, selected, select: jump }),
        ),
        (showsPanel ?? (isWide.matches || Boolean(named))) &&
          inspector({
            source,
            step: chosen,
            status: statusOf(chosen),
            isZoomed: zoomed > 0,
            toggleZoom: () => toggleZoom(zoomed || selected),
            close,
          }),
      ),
    );
  };
});
