// What became of a request: who settled it, and whether the call ran.

import { h } from "../dom.js";
import { words } from "../format.js";
import { relativeTime, statusPill } from "../parts/states.js";
import { argumentList, revealed } from "../parts/text.js";

/** What an approved call has done, by its status. @type {Record<string, string>} */
const AFTER_APPROVAL = {
  queued: "The call has yet to run.",
  running: "The call is running.",
  waiting: "The call is running.",
  sleeping: "The call has started, and is waiting.",
  succeeded: "The call ran.",
  failed: "The call ran, and reported an error.",
  expired: "The call started, and its time ran out.",
  unknown: "The call started, and nobody knows whether it took effect.",
  blocked: "The call was blocked, and did not run.",
  cancelled: "The call did not run to its end under this approval.",
};

/** Whether there is more to hear of a request. @param {HeldCall} held */
export const isUnderWay = ({ status }) => ["queued", "running", "waiting", "sleeping"].includes(status);

/** @param {HeldCall} held */
function consequence({ request, settled, status }) {
  if (settled?.outcome === "approved") return AFTER_APPROVAL[status];
  const why = settled?.outcome === "cancelled" ? "Its run was stopped first. " : "";
  return request.kind === "approval" ? `${why}The call did not run.` : why;
}

/** @param {HeldCall} held @param {boolean} isGone @param {boolean} cameLate whether this person's word was refused */
export function outcome(held, isGone = false, cameLate = false) {
  const { settled } = held;
  if (!settled)
    return h("p", { class: "outcome", role: "status" }, "The session was deleted. Nothing more can be decided here.");
  return h(
    "div",
    { class: "outcome", role: "status" },
    h(
      "p",
      {},
      statusPill(settled.outcome, `${words(settled.outcome)}${settled.by ? ` by ${settled.by}` : ""}`),
      h("span", {}, isGone ? "The session has since been deleted." : consequence(held)),
      cameLate && h("b", {}, "It was already settled, so your last try changed nothing."),
      h("span", { class: "muted apart" }, relativeTime(settled.at)),
    ),
    settled.text && h("q", {}, revealed(settled.text.slice(0, 2000)), settled.text.length > 2000 && "…"),
    settled.arguments_text && [
      h("p", { class: "warning" }, "The arguments were changed to:"),
      argumentList(settled.arguments_text),
    ],
  );
}
