// One step of the waterfall: its number, its name, and its bar.

import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { gist } from "../json.js";
import { icon } from "../parts/icon.js";
import { addressOf } from "../sessions/controls.js";
import { describe, title } from "./model.js";

/** The style that puts something on the time axis.
 * @param {import("./scale.js").Scale} scale @param {number} from @param {number} [to] */
export const placed = (scale, from, to) => ({
  left: `${100 * scale.at(from)}%`,
  width: to ? `${100 * (scale.at(to) - scale.at(from))}%` : "",
});

/**
 * @param {import("./model.js").Row} row
 * @param {{ findings: Finding[], scale: import("./scale.js").Scale, now: number, status: string }} context
 * @param {import("../dom.js").Attributes} attributes
 */
export function rowView({ step, depth, isParent }, { findings, scale, now, status }, attributes) {
  const severity = findings.find(({ severity }) => severity === "error")?.severity ?? findings[0]?.severity;
  const changes = step.interventions?.map(describe).join("\n");
  const name = h(
    "span",
    { class: "name", style: { "--depth": String(depth) } },
    h("span", { class: "twist" }, isParent && icon("chevron")),
    icon(step.kind),
    h(
      "b",
      {},
      step.session && step.sent_from ? addressOf(step.session) : title(step),
      h("span", { class: "spoken" }, `, ${step.kind}, ${status}`),
    ),
    severity && h("span", { class: severity, title: findings[0]?.message }, icon("alert")),
    changes && h("span", { class: "changed", title: changes }, icon("middleware")),
    h(
      "span",
      { class: "clip muted" },
      ["turn", "compaction", "retrieval"].includes(step.kind) ? step.output : gist(step.input),
    ),
  );
  const end = step.end ?? now;
  /** @param {string} kind @param {Mark[]} marks */
  const marked = (kind, marks) =>
    marks.map(({ at, reason }) =>
      h("span", { class: `mark ${kind}`, title: `A ${kind}: ${reason}`, style: placed(scale, at) }),
    );
  return h(
    "div",
    {
      key: step.number,
      id: `step-${step.number}`,
      class: "row",
      role: "treeitem",
      "aria-level": depth + 1,
      "data-kind": step.kind,
      "data-status": status,
      ...attributes,
    },
    h("span", { class: "number" }, String(step.number)),
    name,
    h("span", { class: "tokens" }, step.usage.total_tokens > 0 && count(step.usage.total_tokens)),
    h("span", { class: "time" }, step.status !== "queued" && duration(Math.max(end - step.start, 0))),
    h(
      "span",
      { class: "lane" },
      h("span", { class: "span", style: placed(scale, step.start, end) }),
      marked("retry", step.retries),
      marked("restart", step.restarts),
    ),
  );
}
