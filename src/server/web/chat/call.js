// One call in a conversation, with its worker's calls below it.

import { h } from "../dom.js";
import { duration, words } from "../format.js";
import { gist } from "../json.js";
import { storedAttachments } from "../parts/attachment.js";
import { icon } from "../parts/icon.js";
import { disclosure } from "../parts/states.js";
import { argumentList, diff, plainText } from "../parts/text.js";

/** A worker may make thousands of calls. Its latest are shown, and the trace has them all. */
const MOST_BELOW = 12;

/** @type {WeakMap<CallItem, string>} */
const gists = new WeakMap();

/**
 * Whether it waits itself, or its worker does.
 * @param {number} place @param {CallItem} call @param {Map<number | null, PlacedItem[]>} below
 * @returns {boolean}
 */
function waitsForPerson(place, { status }, below) {
  const calls = status === "running" ? (below.get(place) ?? []) : [];
  return (
    status === "waiting" || calls.some(({ place, item }) => item?.type === "call" && waitsForPerson(place, item, below))
  );
}

/**
 * @param {string} session @param {number} place @param {CallItem} call
 * @param {Map<number | null, PlacedItem[]>} below the items under each call
 * @returns {import("../dom.js").View}
 */
export function callView(session, place, call, below) {
  const { tool, start, end, progress, result } = call;
  const status = waitsForPerson(place, call, below) ? "waiting" : call.status;
  const took = status === "succeeded" && start && end && duration(end - start);
  gists.set(call, gists.get(call) ?? gist(call.arguments));
  const summary = [
    h("span", { class: "dot" }),
    h("code", {}, tool),
    h("span", { class: "clip muted" }, gists.get(call)),
    h("span", { class: "state" }, progress ?? (took || words(status))),
    icon("chevron"),
  ];
  // A diff says all that an edit's arguments do.
  const body = () =>
    call.diff
      ? diff(call.diff)
      : [
          argumentList(call.arguments),
          result !== null && plainText(result || "(nothing)"),
          storedAttachments(session, call.attachments),
        ];
  const calls = below.get(place) ?? [];
  const workers = calls
    .slice(-MOST_BELOW)
    .map(({ place, item }) => item?.type === "call" && callView(session, place, item, below));
  return h(
    "div",
    { key: place, class: "call" },
    disclosure({ "data-status": status, open: Boolean(call.diff) }, summary, body),
    calls.length > 0 &&
      h(
        "div",
        { class: "workers" },
        calls.length > MOST_BELOW &&
          h("p", { class: "note" }, `${calls.length - MOST_BELOW} earlier calls are in the trace.`),
        workers,
      ),
  );
}
