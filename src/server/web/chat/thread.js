// A session as a conversation. The server folds the journal into items, and this only draws them.

import { component, h } from "../dom.js";
import * as format from "../format.js";
import { heldCard } from "../inbox/card.js";
import { traceLink } from "../links.js";
import { storedAttachments } from "../parts/attachment.js";
import { markdown } from "../parts/markdown.js";
import { action } from "../parts/steady.js";
import { jsonValue, plainText } from "../parts/text.js";
import { cancel, resume } from "../sessions/controls.js";
import { callView } from "./call.js";

/** A long conversation opens at its end, and this many more items are shown on each request. */
const PAGE = 150;

/** @type {Record<string, string>} */
const INPUT_STATES = { steering: "Steering", queued: "Queued", withdrawn: "Withdrawn, and never sent to the agent" };

/** @type {Record<string, string>} */
const REPLY_STATES = {
  truncated: "This reply was cut off by the output limit. The agent does not remember it.",
  refused: "The model refused to go on. The agent does not remember this reply.",
  stopped: "This reply was stopped. The agent does not remember it.",
  discarded: "This reply was not accepted. The agent does not remember it.",
};

/** @param {ThreadChange} change @param {Thread | undefined} before @returns {Thread} */
export function foldThread({ is_whole, run, items }, before) {
  const placed = (!is_whole && before?.placed) || [];
  for (const each of items) placed[each.place] = each;
  return { run, placed };
}

/** @typedef {{ session: string, thread: Thread }} Props */

export const threadView = component((/** @type {Props} */ _) => {
  /** @type {number | undefined} */
  let firstShown;
  return ({ session, thread }) => {
    /** @type {Map<number | null, PlacedItem[]>} */
    const below = new Map();
    for (const placed of thread.placed) {
      const parent = placed?.item?.type === "call" ? placed.item.parent : null;
      if (placed?.item && !below.get(parent)?.push(placed)) below.set(parent, [placed]);
    }
    const all = below.get(null) ?? [];
    const from = (firstShown = Math.min(firstShown ?? Infinity, Math.max(all.length - PAGE, 0)));
    const isQueued = (/** @type {PlacedItem} */ { item }) => item?.type === "input" && item.state === "queued";
    const needsPerson = (/** @type {PlacedItem} */ { item }) => item?.type === "held" && !item.held.settled;
    const shown = all.filter((each, index) => !isQueued(each) && (index >= from || needsPerson(each)));
    const view = (/** @type {PlacedItem} */ each) => itemView(session, each, below);
    return h(
      "div",
      { class: "column" },
      from > 0 &&
        h(
          "div",
          { class: "pages" },
          h("button", { click: () => (firstShown = Math.max(from - PAGE, 0)) }, "Show earlier"),
        ),
      h(
        "div",
        { class: "thread", role: "log", "aria-label": "Conversation" },
        [...shown, ...all.filter(isQueued)].map(view),
      ),
    );
  };
});

/** @param {string} session @param {PlacedItem} placed @param {Map<number | null, PlacedItem[]>} below */
function itemView(session, { place: key, item, markdown: nodes, may_decide = false }, below) {
  switch (item?.type) {
    case "input":
      return inputView(session, key, item);
    case "reply":
      return replyView(key, item, nodes);
    case "call":
      return callView(session, key, item, below);
    case "held":
      return heldCard({ session, run: item.run, held: item.held, mayDecide: may_decide });
    case "note":
      return h("p", { key, class: "note" }, item.text);
    case "fork":
      return h(
        "p",
        { key, class: "note" },
        "Forked from ",
        h("a", { href: traceLink(item.session) }, item.session),
        ".",
      );
    case "end":
      return endView(session, key, item);
  }
}

/** @param {string} session @param {number} key @param {InputItem} input */
function inputView(session, key, { text, attachments, sender, state, run, not_before }) {
  const when = state === "queued" && not_before && `starts ${format.fromNow(not_before)}`;
  const about = [sender && `From ${sender}`, INPUT_STATES[state], when].filter(Boolean).join(" · ");
  return h(
    "div",
    { key, class: "said", "data-state": state, "data-sender": Boolean(sender) },
    about && h("small", {}, about),
    storedAttachments(session, attachments),
    text.length > 20_000 ? plainText(text) : h("div", { class: "words", dir: "auto" }, text),
    state === "queued" && action({}, () => cancel(session, run), "Withdraw"),
  );
}

/** @param {number} key @param {ReplyItem} reply @param {MarkdownNode[] | undefined} nodes */
function replyView(key, { agent, text, state }, nodes) {
  const words = state === "data" ? jsonValue(text) : nodes ? markdown(nodes) : plainText(text);
  return h(
    "div",
    { key, class: "reply", "aria-busy": state === "writing" && "true" },
    h("small", { class: "speaker" }, agent),
    text ? words : h("div", { class: "thinking" }, "Thinking"),
    state in REPLY_STATES && h("p", { class: "note warning" }, REPLY_STATES[state]),
  );
}

/** @param {string} session @param {number} key @param {EndItem} end */
function endView(session, key, { run, status, failure, can_resume, usage }) {
  const used = [
    status === "cancelled" && "Stopped",
    format.plural(usage.total_tokens, "token"),
    usage.cost_usd && format.cost(usage.cost_usd),
  ];
  return h(
    "div",
    { key, class: "end" },
    failure &&
      h(
        "div",
        { class: "failure" },
        h("b", {}, `The run failed: ${format.words(failure.kind).toLowerCase()}`),
        h("p", {}, failure.message),
        can_resume && action({}, () => resume(session), "Resume"),
      ),
    h(
      "p",
      { class: "note" },
      `${used.filter(Boolean).join(" · ")} · `,
      h("a", { href: traceLink(session, { run }) }, "View trace"),
    ),
  );
}
