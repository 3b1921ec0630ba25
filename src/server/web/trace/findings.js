// What went wrong in a run: the findings, and a model's diagnosis.

import { component, h, redraw } from "../dom.js";
import { count, words } from "../format.js";
import { icon } from "../parts/icon.js";
import { gap, toast } from "../parts/states.js";
import { section } from "./detail.js";

const PAGE = 200;

/** @typedef {{ findings: Finding[], selected: number, select: (step: number) => void }} Findings */

export const findingList = component((/** @type {Findings} */ _) => {
  let most = PAGE;
  return ({ findings, selected, select }) => {
    const errorsFirst = findings.toSorted((a, b) => a.severity.localeCompare(b.severity)).slice(0, most);
    const items = errorsFirst.map(({ step, kind, severity, message }) =>
      h(
        "button",
        {
          key: `${step} ${kind} ${message}`,
          class: "finding",
          "aria-current": step === selected && "true",
          click: () => select(step),
        },
        h("span", { class: severity }, icon("alert")),
        h("b", {}, words(kind)),
        h("span", { class: "clip" }, message),
        h("span", { class: "muted apart" }, `step ${step}`),
      ),
    );
    const more =
      findings.length > most &&
      h("button", { click: () => (most += PAGE) }, `Show more of the other ${count(findings.length - most)}`);
    return h("div", { class: "findings", role: "group", "aria-label": "Findings" }, items, more);
  };
});

/** The diagnoses of a trace, each kept with the run that it is of. */
export class Diagnoses {
  /** @type {Map<string, { asking: AbortController, diagnosis?: Diagnosis }>} */
  #byRun = new Map();

  /** @param {AbortSignal} signal leaving the page stops the model too */
  constructor(signal) {
    signal.addEventListener("abort", () => [...this.#byRun.keys()].forEach((run) => this.#drop(run)));
  }

  /** @param {string} run */
  #drop(run) {
    this.#byRun.get(run)?.asking.abort();
    this.#byRun.delete(run);
  }

  /** @param {string} run @param {(run: string, signal: AbortSignal) => Promise<Diagnosis>} diagnose */
  async #ask(run, diagnose) {
    const asking = new AbortController();
    this.#byRun.set(run, { asking });
    try {
      this.#byRun.set(run, { asking, diagnosis: await diagnose(run, asking.signal) });
    } catch (error) {
      if (asking.signal.aborted) return;
      this.#drop(run);
      toast(error);
    }
    redraw();
  }

  /** @param {string} run @param {(run: string, signal: AbortSignal) => Promise<Diagnosis>} diagnose */
  button(run, diagnose) {
    const isAsking = this.#byRun.has(run) && !this.#byRun.get(run)?.diagnosis;
    const click = () => (isAsking ? this.#drop(run) : this.#ask(run, diagnose));
    return h(
      "button",
      { key: "diagnose", click },
      icon(isAsking ? "stop" : "diagnose"),
      isAsking ? "Stop diagnosing" : "Diagnose",
    );
  }

  /** @param {string} run @param {(step: number) => void} select */
  card(run, select) {
    const diagnosis = this.#byRun.get(run)?.diagnosis;
    if (!diagnosis) return null;
    const step = diagnosis.first_bad_step;
    const part = (/** @type {string} */ heading, /** @type {string} */ text) =>
      text && section(heading, h("p", {}, text));
    return h(
      "div",
      { class: "diagnosis", role: "status" },
      h(
        "header",
        {},
        icon("diagnose"),
        h("h2", {}, step === null ? "The run looks healthy" : "Diagnosis"),
        h("span", { class: "muted clip" }, `${diagnosis.confidence} confidence`),
        gap(),
        step !== null && h("button", { click: () => select(step) }, `Go to step ${step}`),
        h("button", { class: "quiet", title: "Close", click: () => this.#drop(run) }, icon("close")),
      ),
      part("What went wrong", diagnosis.what_went_wrong),
      part("Root cause", diagnosis.root_cause),
      part("Suggested fix", diagnosis.suggested_fix),
    );
  }
}
