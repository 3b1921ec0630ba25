// The trace of a stored session, live.

import { get, post, query, request, sessionPath } from "../api.js";
import { component, h } from "../dom.js";
import { heldCard } from "../inbox/card.js";
import { chatLink, linkWith } from "../links.js";
import { Topic } from "../live/topics.js";
import { me } from "../me.js";
import { icon } from "../parts/icon.js";
import { loadState, pageHeader } from "../parts/states.js";
import { action } from "../parts/steady.js";
import { problemNotice, runButtons, sessionPill, signalButton } from "../sessions/controls.js";
import { foldTrace } from "./model.js";
import { shownRun, viewer } from "./viewer.js";

/** @param {string} session @param {string} [run] */
async function download(session, run) {
  const href = URL.createObjectURL(await request(`${sessionPath(session)}/recording${query({ run })}`));
  Object.assign(document.createElement("a"), {
    href,
    download: `${run ? `${session}-${run}` : session}.jsonl`,
  }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} session @param {SessionSummary | undefined} summary @param {string | undefined} exchange */
function sourceOf(session, summary, exchange) {
  const path = sessionPath(session);
  /** @type {import("./viewer.js").Source} */
  const source = {
    name: `${session} ${exchange}`,
    isLive: true,
    detail: (step) => get(`${path}/steps/${step}${query({ exchange })}`),
    search: (q) => get(`${path}/search${query({ q, exchange })}`),
    base64Of: (media) => media.base64 ?? "",
    diagnose: me.can_diagnose ? (run, signal) => post(`${path}/diagnosis?run=${run}`, {}, { signal }) : undefined,
    // An exchange numbers each run's replies afresh, so only a session's own trace knows where to fork.
    fork: exchange
      ? undefined
      : async ({ turn }) => void (location.hash = chatLink((await post(`${path}/forks`, { turn })).session)),
    card(step, held) {
      const { kind, approvers = [kind === "result" ? "owner" : "approver"] } = held.request;
      const mayDecide =
        me.has_tenant ||
        approvers.some((role) => (role === "owner" ? summary?.user === me.user : me.roles.includes(role)));
      return heldCard({ session: step.session ?? session, run: step.run, held, mayDecide });
    },
  };
  return source;
}

export const tracePage = component((/** @type {Visit} */ { id: session }, signal) => {
  const trace = new Topic(signal, foldTrace).of({ topic: "trace", session });
  /** @type {Topic<SessionSummary>} */
  const summary = new Topic(signal).of({ topic: "session", session });
  const exchange = new Topic(signal, foldTrace);

  return ({ query: { across } }) => {
    const [model, state] = [trace.value, summary.value];
    const run = model && shownRun(model);
    const followed = across && run && model.runs().has(run) ? run : undefined;
    exchange.of(followed ? { topic: "exchange", session, run } : null);
    if (!model) return h("div", { class: "page" }, pageHeader(session), loadState(trace));
    const hasMessages = model.steps.some((step) => step.run === run && (step.sent_to || step.sent_from));
    const link = h(
      "a",
      { href: linkWith({ run, step: "", across: across ? "" : 1 }) },
      across ? "Show only this session" : "Follow its messages",
    );
    const messages = across
      ? "These are all the runs that one input set off, in any session. "
      : "This run exchanged messages with other sessions. ";
    return viewer({
      source: sourceOf(session, state, exchange.value && followed),
      model,
      exchange: exchange.value,
      heading: state?.title || session,
      status: state && sessionPill(state),
      notice: [
        state?.problem && h("div", { class: "banner" }, problemNotice(state)),
        (hasMessages || across) &&
          h("p", { class: "banner" }, exchange.error ? `${exchange.error.message} ` : messages, link),
      ],
      buttons: (run) => [
        state && !state.problem && runButtons(state),
        state && state.signals.length > 0 && signalButton(state),
        model.runs().size > 1 && action({}, () => download(session, run), icon("download"), "Export run"),
        action({}, () => download(session), icon("download"), model.runs().size > 1 ? "Export all" : "Export"),
        h("a", { class: "button", href: chatLink(session) }, icon("chat"), "Chat"),
      ],
    });
  };
});
