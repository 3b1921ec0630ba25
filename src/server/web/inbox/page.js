// All that needs a person, and the record of what people have decided.

import { Loaded, get, query } from "../api.js";
import { micros } from "../clock.js";
import { component, h, redraw } from "../dom.js";
import { chatLink, traceLink } from "../links.js";
import { Topic } from "../live/topics.js";
import { scrollArea } from "../parts/scroll.js";
import { emptyState, gap, loadState, pageHeader, pageLinks, relativeTime, tabs } from "../parts/states.js";
import { problemNotice } from "../sessions/controls.js";
import { cardKey, heldCard, reread } from "./card.js";
import { isUnderWay } from "./outcome.js";

/** The topic of the first page, which the menu's badge counts too. */
export const INBOX = { topic: "inbox", limit: 100 };
const [FIRST_PAUSE, LONGEST_PAUSE] = [150, 5000];

/** @typedef {{ call?: ListedCall, stopped?: SessionSummary, isListed: boolean, isGone?: boolean, reader?: symbol }} Entry */

/** @param {string} session @param {string | null} title @param {string | null} user @param {number} time */
function origin(session, title, user, time) {
  return h(
    "div",
    { class: "origin" },
    title === null
      ? h("span", { class: "clip" }, session)
      : h("a", { class: "clip", href: chatLink(session) }, title || session),
    user && h("span", { class: "user muted clip", title: user }, user),
    h("span", { class: "muted" }, relativeTime(time)),
    title !== null && h("a", { class: "apart", href: traceLink(session) }, "View trace"),
  );
}

/** @param {ListedCall} call @param {{ isGone?: boolean, onSent?: () => unknown }} more */
function callEntry({ session, title, user, run_id, may_decide, held }, more = {}) {
  return h(
    "article",
    { key: cardKey(session, held) },
    origin(session, title, user, micros(held.request.requested_at)),
    heldCard({ session, run: run_id, held, mayDecide: may_decide, ...more }),
  );
}

/** Entries are only ever added at the end, and stay until they are cleared, so nothing moves while a person aims. */
const waitingList = component((/** @type {{ after?: string }} */ { after }, signal) => {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  const inbox = new Topic(signal, take).of({ ...INBOX, after });

  /** @param {Inbox} page */
  function take(page) {
    /** @type {[string, Entry][]} */
    const stopped = page.stopped.map((stopped) => [
      `${stopped.session} ${stopped.created} ${stopped.run_id}`,
      { stopped, isListed: true },
    ]);
    const oldestFirst = page.calls.toSorted((a, b) =>
      a.held.request.requested_at.localeCompare(b.held.request.requested_at),
    );
    const listed = new Map([
      ...stopped,
      ...oldestFirst.map(
        (call) => /** @type {[string, Entry]} */ ([cardKey(call.session, call.held), { call, isListed: true }]),
      ),
    ]);
    for (const [key, entry] of entries) {
      if (entry.isListed && !listed.has(key)) track(entry);
      entry.isListed = listed.has(key);
    }
    for (const [key, entry] of listed) {
      const known = entries.get(key);
      // The list may be older than what has been read of one call.
      if (!known?.call) entries.set(key, entry);
    }
    return page;
  }

  /** Reads what becomes of a call that has left the list, or been settled from here. @param {Entry} entry */
  async function track(entry) {
    const { call } = entry;
    const reader = (entry.reader = Symbol());
    const goesOn = () => !signal.aborted && entry.reader === reader;
    for (let pause = FIRST_PAUSE; call && goesOn() && !entry.isGone && isUnderWay(call.held); pause *= 1.5) {
      const held = await reread(call.session, call.held).catch(() => call.held);
      if (goesOn()) [call.held, entry.isGone] = [held ?? call.held, !held];
      redraw();
      await new Promise((resolve) => setTimeout(resolve, Math.min(pause, LONGEST_PAUSE)));
    }
  }

  /** @param {Entry} entry */
  const isDone = ({ call, isListed, isGone }) => (call ? Boolean(call.held.settled || isGone) : !isListed);
  const clear = () => entries.forEach((entry, key) => isDone(entry) && entries.delete(key));

  /** @param {[string, Entry]} keyed */
  function entryView([key, entry]) {
    const { call, stopped, isListed, isGone } = entry;
    if (call) return callEntry(call, { isGone, onSent: () => track(entry) });
    return (
      stopped &&
      h(
        "article",
        { key },
        origin(stopped.session, stopped.title, stopped.user, stopped.updated),
        problemNotice(stopped, !isListed),
      )
    );
  }

  return () => {
    const advice = "Approvals, questions and runs that have been stopped appear here.";
    const canClear = [...entries.values()].some(isDone);
    return frame(
      false,
      [
        inbox.value?.next && h("span", { class: "backlog warning clip" }, "Older ones wait too"),
        gap(),
        canClear && h("button", { click: clear }, "Clear settled"),
      ],
      scrollArea(
        Boolean(inbox.value),
        loadState(inbox),
        inbox.value && entries.size === 0 && emptyState("approval", "Nothing waits for you", advice),
        h(
          "div",
          { class: "column" },
          h("div", { class: "inbox" }, [...entries].map(entryView)),
          pageLinks(inbox, after),
        ),
      ),
    );
  };
});

const record = component((/** @type {{ after?: string }} */ { after }, signal) => {
  let version = 0;
  // Whatever is settled leaves the inbox, so a change in that is when the record has grown.
  new Topic(signal, () => version++).of(after ? null : INBOX);
  /** @type {Loaded<{ calls: ListedCall[], next: number | null }>} */
  const page = new Loaded();
  return () => {
    const isChanging = page.value?.calls.some(({ held }) => ["queued", "running"].includes(held.status));
    const load = () => get(`api/decisions${query({ after, limit: 25 })}`);
    const { value } = page.of("decisions", load, `${version} ${isChanging && Math.floor(Date.now() / 3000)}`);
    const advice = "Each approval, denial and answer is kept here, with who gave it, for as long as its session is.";
    return frame(
      true,
      null,
      scrollArea(
        Boolean(value),
        loadState(page),
        value?.calls.length === 0 && !value.next && emptyState("approval", "No decisions yet", advice),
        h(
          "div",
          { class: "column" },
          h(
            "div",
            { class: "inbox" },
            value?.calls.map((call) => callEntry(call)),
          ),
          pageLinks(page, after),
        ),
      ),
    );
  };
});

/** @param {boolean} isRecord @param {import("../dom.js").Child} extras @param {import("../dom.js").Child} body */
function frame(isRecord, extras, body) {
  const views = tabs("View", [
    ["Waiting", "#/inbox", !isRecord],
    ["Decided", "#/inbox/decided", isRecord],
  ]);
  return h("div", { class: "page" }, pageHeader("Inbox", views, extras), body);
}

/** @param {Visit} visit */
export const inboxPage = ({ id, query: { after } }) => (id === "decided" ? record : waitingList)({ key: after, after });
