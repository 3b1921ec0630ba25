// What went wrong in a run: the findings, and a model's diagnosis.

import { h } from "../dom.js";
import { words } from "../format.js";
import { icon } from "../parts/icon.js";
import { section } from "./detail.js";

const MOST_SHOWN = 200;

/** @param {Finding[]} findings @param {(step: number) => void} select @param {number} selected */
export function findingList(findings, select, selected) {
  const errorsFirst = findings.toSorted((a, b) => a.severity.localeCompare(b.severity)).slice(0, MOST_SHOWN);
  const items = errorsFirst.map(({ step, kind, severity, message }) =>
    h(
      "button",
      { class: "finding", "aria-current": step === selected && "true", click: () => select(step) },
      h("span", { class: severity }, icon("alert")),
      h("b", {}, words(kind)),
      h("span", { class: "clip" }, message),
      h("span", { class: "muted apart" }, `step ${step}`),
    ),
  );
  return [
    ...items,
    findings.length > MOST_SHOWN && h("p", { class: "muted" }, `and ${findings.length - MOST_SHOWN} more`),
  ];
}

/** @param {Diagnosis} diagnosis @param {(step: number) => void} select @param {() => void} close */
export function diagnosisCard(diagnosis, select, close) {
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
      h("span", { class: "muted" }, `${diagnosis.confidence} confidence`),
      h("span", { class: "apart" }),
      step !== null && h("button", { click: () => select(step) }, `Go to step ${step}`),
      h("button", { class: "quiet", title: "Close", click: close }, icon("close")),
    ),
    part("What went wrong", diagnosis.what_went_wrong),
    part("Root cause", diagnosis.root_cause),
    part("Suggested fix", diagnosis.suggested_fix),
  );
}
