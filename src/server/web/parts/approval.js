// A call that waits, with the buttons that decide or answer it.

import { post, sessionPath } from "../api.js";
import { fill, h } from "../dom.js";
import { refreshInbox } from "../inbox.js";
import { icon } from "./icon.js";
import { action, statusPill } from "./states.js";
import { argumentList, diff } from "./text.js";

/** @param {string} session @param {Pending} pending */
export function approvalCard(session, pending) {
  const needsResult = pending.kind === "result";
  const text = needsResult
    ? h("input", { placeholder: "Your answer", "aria-label": "Answer" })
    : h("input", { placeholder: "Reason, if you deny", "aria-label": "Reason for denial" });
  /** @param {string} route @param {object} body @param {string} status */
  async function send(route, body, status) {
    await post(`${sessionPath(session)}/${route}/${pending.call}`, body);
    fill(buttons, statusPill(status));
    refreshInbox();
  }
  /** @param {boolean} approved */
  const decide = (approved) => send("approvals", { approved, reason: text.value }, approved ? "approved" : "denied");
  const buttons = h(
    "div",
    { class: "decision" },
    text,
    needsResult
      ? action({ class: "primary" }, () => send("results", { output: text.value }, "answered"), "Answer")
      : [
          action({}, () => decide(false), "Deny"),
          action({ class: "primary" }, () => decide(true), icon("check"), "Approve"),
        ],
  );
  const what = `${pending.path.join(" › ")} ${needsResult ? "waits for the result of" : "wants to call"} `;
  return h(
    "section",
    { class: "approval-card", "aria-label": `${needsResult ? "Result" : "Approval"} of ${pending.tool}` },
    h("h3", {}, icon("approval"), h("span", {}, what, h("code", {}, pending.tool))),
    h("p", { class: "muted" }, pending.reason),
    argumentList(pending.arguments),
    pending.preview && diff(pending.preview),
    buttons,
  );
}
