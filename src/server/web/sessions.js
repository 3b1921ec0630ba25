// Stored sessions, filtered by status.

import { get, request, sessionPath } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { chatLink, traceLink } from "./links.js";
import { icon } from "./parts/icon.js";
import { action, emptyState, pageHeader, statusPill } from "./parts/states.js";

const STATUSES = ["running", "waiting", "sleeping", "completed", "failed", "cancelled"];

/** @param {Visit} visit */
export async function sessionsPage({ query }) {
  const status = STATUSES.find((status) => status === query.get("status"));
  const [rows, footer] = [h("tbody"), h("div", { class: "more" })];

  /** @param {string} [after] */
  async function load(after) {
    /** @type {SessionPage} */
    const { sessions, next } = await get(
      `api/sessions?${new URLSearchParams({ ...(status && { status }), ...(after && { after }) })}`,
    );
    rows.append(...sessions.map(row));
    fill(footer, next && action({}, () => load(next), "Show more"));
  }
  await load();

  const tabs = [undefined, ...STATUSES].map((each) =>
    h(
      "a",
      { href: `#/sessions${each ? `?status=${each}` : ""}`, "aria-current": each === status && "true" },
      format.words(each ?? "all"),
    ),
  );
  const headings = ["Session", "Agent", "Status", "Tokens", "Cost", "Updated", "Actions"];
  const table = h(
    "table",
    { class: "sessions" },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((text) => h("th", {}, text)),
      ),
    ),
    rows,
  );
  const empty = status
    ? emptyState("list", `No ${status} sessions`, "Try another status.")
    : emptyState(
        "list",
        "No sessions yet",
        "Runs from the chat, the API and the command line all appear here.",
        h("a", { class: "button primary", href: "#/chat" }, "Start a chat"),
      );
  return h(
    "div",
    { class: "page" },
    pageHeader("Sessions", h("div", { class: "tabs", role: "group", "aria-label": "Status" }, tabs)),
    h("div", { class: "scroll" }, rows.hasChildNodes() ? [table, footer] : empty),
  );
}

/** @param {SessionSummary} summary */
function row({ session, title, agent, status, usage, updated }) {
  async function remove() {
    if (!confirm(`Delete “${title || session}” with its whole trace? This cannot be undone.`)) return;
    await request(sessionPath(session), { method: "DELETE" });
    element.remove();
  }
  const element = h(
    "tr",
    {},
    h(
      "td",
      {},
      h(
        "a",
        { href: traceLink(session) },
        h("b", { class: "clip" }, title || "No input yet"),
        h("code", { class: "clip" }, session),
      ),
    ),
    h("td", { class: "clip" }, agent),
    h("td", {}, statusPill(status)),
    h("td", {}, format.count(usage.total_tokens)),
    h("td", {}, format.cost(usage.cost_usd)),
    h("td", { title: format.date(updated) }, format.ago(updated)),
    h(
      "td",
      {},
      h("a", { class: "button quiet", href: chatLink(session), title: "Open in chat" }, icon("chat")),
      action({ class: "quiet", title: "Delete" }, remove, icon("trash")),
    ),
  );
  return element;
}
