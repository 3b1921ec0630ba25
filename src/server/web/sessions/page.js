// Stored sessions, live. The filters and the page are in the address, so Back returns to them.

import { component, h } from "../dom.js";
import * as format from "../format.js";
import { chatLink, linkWith, replaceLink, traceLink } from "../links.js";
import { Topic } from "../live/topics.js";
import { mayRead } from "../me.js";
import { icon } from "../parts/icon.js";
import { scrollArea } from "../parts/scroll.js";
import { emptyState, loadState, pageHeader, pageLinks, relativeTime, tabs } from "../parts/states.js";
import { addressOf, askToDelete, runButtons, sessionPill, waitingFor } from "./controls.js";

const TYPING = 250;

/** What each tab asks for. A session that needs a person is waiting even while one of its workers runs.
 * @type {Record<string, object>} */
const STATUSES = {
  running: { status: "running" },
  waiting: { pending: true },
  sleeping: { status: "sleeping" },
  stopped: { problem: true },
  completed: { status: "completed" },
  failed: { status: "failed" },
  cancelled: { status: "cancelled" },
};

/** The start of a day of the reader's calendar. @param {string | undefined} day @param {number} later in days */
function startOf(day, later) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + later);
  return time.getFullYear() >= 1971 && time.getFullYear() < 9999 ? time.toISOString() : undefined;
}

export const sessionsPage = component((/** @type {Visit} */ first, signal) => {
  /** @type {Topic<SessionPage>} */
  const list = new Topic(signal);
  let [typed, searched, timer] = [first.query.q ?? "", first.query.q, 0];
  signal.addEventListener("abort", () => clearTimeout(timer));

  /** @param {any} event */
  function search(event) {
    typed = event.target.value;
    clearTimeout(timer);
    timer = setTimeout(() => replaceLink(linkWith({ q: (searched = typed || undefined), after: "" })), TYPING);
  }

  /** @param {string} name @param {string} label @param {string} value */
  function day(name, label, value = "") {
    const change = (/** @type {any} */ event) => replaceLink(linkWith({ [name]: event.target.value, after: "" }));
    return h("label", {}, label, h("input", { type: "date", value, change }));
  }

  return ({ query: { status = "", q, from, to, after } }) => {
    if (q !== searched) [typed, searched] = [q ?? "", q];
    const { value } = list.of({
      topic: "sessions",
      ...STATUSES[status],
      q,
      from: startOf(from, 0),
      to: startOf(to, 1),
      after,
    });
    const choices = ["", ...Object.keys(STATUSES)].map(
      (each) =>
        /** @type {[string, string, boolean]} */ ([
          format.words(each || "all"),
          linkWith({ status: each, after: "" }),
          each === status,
        ]),
    );
    const box = {
      type: "search",
      "aria-label": "Search sessions",
      placeholder: "Search titles, ids, agents and users",
      value: typed,
      input: search,
    };
    return h(
      "div",
      { class: "page" },
      pageHeader("Sessions", tabs("Status", choices)),
      h(
        "div",
        { class: "toolbar" },
        h("input", { class: "wide", ...box }),
        day("from", "From", from),
        day("to", "To", to),
      ),
      scrollArea(
        Boolean(value),
        loadState(list, q ? "Searching" : "Loading"),
        value &&
          (value.sessions.length > 0
            ? table(value.sessions)
            : nothing(value, Boolean(q || from || to || after), status)),
        pageLinks(list, after),
      ),
    );
  };
});

/** @param {SessionPage} page @param {boolean} isFiltered @param {string} status */
function nothing({ next }, isFiltered, status) {
  if (next) return emptyState("list", "No match so far", "Only some sessions were searched. Choose Older to go on.");
  if (isFiltered) return emptyState("list", "No session matches", "Try other words, dates or another status.");
  if (status) return emptyState("list", `No ${status} sessions`, "Try another status.");
  const start = h("a", { class: "button primary", href: "#/chat" }, "Start a chat");
  return emptyState(
    "list",
    "No sessions yet",
    "Runs from the chat, the API and the command line all appear here.",
    start,
  );
}

/** @param {SessionSummary[]} sessions */
function table(sessions) {
  const headings = ["Session", "Agent", "Status", "Tokens", "Cost", "Updated", "Actions"];
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      headings.map((text) => h("th", {}, text)),
    ),
  );
  return h("table", { class: "table sessions" }, head, h("tbody", {}, sessions.map(row)));
}

/** @param {SessionSummary} summary */
function row(summary) {
  const { session, created, title, agent, speaker, user, usage, updated } = summary;
  // An approver is shown others' sessions that wait for them, and can do nothing with those but decide.
  const isOwn = mayRead(user);
  const about = [waitingFor(summary), addressOf(session), user].filter(Boolean).join(" · ");
  const agents = speaker ? `${agent} › ${speaker}` : agent;
  return h(
    "tr",
    { key: `${session} ${created}` },
    h(
      "td",
      {},
      h(
        "a",
        { href: isOwn ? traceLink(session) : "#/inbox" },
        h("b", { class: "clip", title }, title || (isOwn ? "No input yet" : "Waits for your decision")),
        h("small", { class: "clip", title: about }, about),
      ),
    ),
    h("td", { class: "clip", title: agents }, agents),
    h("td", {}, sessionPill(summary)),
    h("td", {}, format.count(usage.total_tokens)),
    h("td", {}, format.cost(usage.cost_usd)),
    h("td", {}, relativeTime(updated)),
    h(
      "td",
      {},
      isOwn && [
        runButtons(summary, true),
        h("a", { class: "button quiet", href: chatLink(session), title: "Open in chat" }, icon("chat")),
        h("button", { class: "quiet", title: "Delete", click: () => askToDelete(summary) }, icon("trash")),
      ],
    ),
  );
}
