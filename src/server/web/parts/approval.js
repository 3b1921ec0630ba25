// A call that waits, with the buttons that decide it.

import { post, sessionPath } from "../api.js";
import { fill, h } from "../dom.js";
import { refreshInbox } from "../inbox.js";
import { icon } from "./icon.js";
import { action, statusPill } from "./states.js";
import { argumentList, diff } from "./text.js";

/** @param {string} session @param {Pending} pending */
export function approvalCard(session, pending) {
  const reason = h("input", { placeholder: "Reason, if you deny", "aria-label": "Reason for denial" });
  /** @param {boolean} approved */
  async function decide(approved) {
    await post(`${sessionPath(session)}/approvals/${pending.call}`, { approved, reason: reason.value });
    fill(buttons, statusPill(approved ? "approved" : "denied"));
    refreshInbox();
  }
  const buttons = h(
    "div",
    { class: "decision" },
    reason,
    action({}, () => decide(false), "Deny"),
    action({ class: "primary" }, () => decide(true), icon("check"), "Approve"),
  );
  return h(
    "section",
    { class: "approval-card", "aria-label": `Approval of ${pending.tool}` },
    h(
      "h3",
      {},
      icon("approval"),
      h("span", {}, `${pending.path.join(" › ")} wants to call `, h("code", {}, pending.tool)),
    ),
    h("p", { class: "muted" }, pending.reason),
    argumentList(pending.arguments),
    pending.preview && diff(pending.preview),
    buttons,
  );
}
