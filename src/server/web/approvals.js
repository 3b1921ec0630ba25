// Every call that waits for a person, from every tree.

import { fill, h } from "./dom.js";
import { ago } from "./format.js";
import { watchInbox } from "./inbox.js";
import { chatLink, traceLink } from "./links.js";
import { approvalCard } from "./parts/approval.js";
import { emptyState, errorState, pageHeader } from "./parts/states.js";

/** @param {Visit} visit */
export function approvalsPage({ signal }) {
  const [list, notice] = [h("div", { class: "inbox" }), h("div")];
  /** Cards stay in place between refreshes, so that none moves under the pointer or loses a half-typed reason. */
  const cards = /** @type {Map<string, HTMLElement>} */ (new Map());
  watchInbox((page) => {
    if (page instanceof Error) return fill(notice, errorState(page));
    const gone = new Set(cards.keys());
    for (const session of page.sessions) {
      for (const pending of session.pending) {
        const key = `${session.session}/${pending.call}`;
        if (!gone.delete(key)) cards.set(key, list.appendChild(item(session, pending)));
      }
    }
    for (const key of gone) {
      cards.get(key)?.remove();
      cards.delete(key);
    }
    fill(
      notice,
      cards.size === 0 &&
        emptyState("approval", "Nothing waits for you", "When any agent needs a decision, its call appears here."),
      page.next && h("p", { class: "muted" }, "More sessions are waiting. They appear as you decide on these."),
    );
  }, signal);
  return h(
    "div",
    { class: "page" },
    pageHeader("Approvals"),
    h("div", { class: "scroll" }, h("div", { class: "column" }, list, notice)),
  );
}

/** @param {SessionSummary} summary @param {Pending} pending */
function item({ session, title, updated }, pending) {
  const origin = h(
    "div",
    { class: "origin" },
    h("a", { class: "clip", href: chatLink(session) }, title || session),
    h("span", { class: "muted" }, ago(updated)),
    h("a", { class: "apart", href: traceLink(session) }, "View trace"),
  );
  return h("article", {}, origin, approvalCard(session, pending));
}
