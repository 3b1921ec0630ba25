// A conversation, on the session API, so that it outlives a reload and any session can be carried on.

import { Loaded, get, query, randomId } from "../api.js";
import { component, h } from "../dom.js";
import { chatLink, replaceLink, traceLink } from "../links.js";
import { Topic, resubscribe } from "../live/topics.js";
import { icon } from "../parts/icon.js";
import { followingArea } from "../parts/scroll.js";
import { emptyState, gap, loadState, pageHeader, select } from "../parts/states.js";
import { problemNotice, waitingFor } from "../sessions/controls.js";
import { recall, remember } from "../storage.js";
import { composer } from "./composer.js";
import { sidebar } from "./sidebar.js";
import { foldThread, threadView } from "./thread.js";

const newSession = () => randomId().slice(0, 12);
const isWide = matchMedia("(width >= 900px)");

/** With no session in the address, the tab returns to the chat that it last had open. @param {Visit} visit */
export function chatPage(visit) {
  if (visit.id) return conversation(visit);
  replaceLink(`${chatLink(recall("chat") ?? newSession())}${query(visit.query)}`);
  return h("div");
}

const conversation = component((/** @type {Visit} */ { id: session, query: fields }, signal) => {
  remember("chat", session);
  const thread = new Topic(signal, foldThread).of({ topic: "thread", session });
  /** @type {Topic<SessionSummary>} */
  const summary = new Topic(signal).of({ topic: "session", session });
  /** @type {Loaded<Agents>} */
  const team = new Loaded();
  /** The agent that the person has picked for their next message. @type {string | null} */
  let picked = recall(`agent ${session}`) ?? fields.agent ?? null;
  /** @type {boolean | null} */
  let showsPanel = null;
  let [sent, hasExisted] = [0, false];

  /** @param {string | null} agent */
  const pick = (agent) => remember(`agent ${session}`, (picked = agent));

  function onSent() {
    sent++;
    // The server would notice the new session by itself, but a moment later.
    if (!thread.value) resubscribe();
  }

  /** @param {AgentSummary | undefined} agent */
  function body(agent) {
    if (thread.value) return threadView({ session, thread: thread.value });
    if (thread.error?.status !== 404) return loadState(thread);
    if (hasExisted) return emptyState("trash", "This chat has been deleted", "A message starts a new one.");
    const advice =
      agent?.description || "Its calls, its workers and anything that needs your approval appear as they happen.";
    return agent && emptyState("chat", `Talk to ${agent.name}`, advice, agent.model && h("code", {}, agent.model));
  }

  return () => {
    const { value: agents } = team.of("agents", () => get("api/agents"));
    if (!agents) return h("div", { class: "page chat" }, pageHeader("Chat"), loadState(team));
    const [run, state] = [thread.value?.run ?? null, summary.value];
    hasExisted ||= Boolean(thread.value);
    // Once the session has taken the pick, its own agent is the truth, whoever changes that next.
    if (picked && picked === state?.agent) pick(null);
    const agent = (run ? state?.agent : null) ?? picked ?? state?.agent ?? agents.default;
    const names = [...new Set([...agents.agents.map(({ name }) => name), agent])];
    const speaker = agent === state?.agent && state.speaker !== agent && state.speaker;
    const hasPanel = showsPanel ?? isWide.matches;
    const header = pageHeader(
      "Chat",
      select(
        "Agent",
        agent,
        names.map((name) => [name, name]),
        pick,
        Boolean(run),
      ),
      speaker && h("span", { class: "muted clip" }, `${speaker} has the conversation`),
      gap(),
      thread.value &&
        h("a", { class: "button", href: traceLink(session) }, icon("trace"), h("span", { class: "label" }, "Trace")),
      h(
        "button",
        { click: () => (location.hash = `${chatLink(newSession())}${query({ agent })}`) },
        icon("plus"),
        h("span", { class: "label" }, "New chat"),
      ),
      h(
        "button",
        {
          class: "quiet",
          title: "Chats, skills and files",
          "aria-expanded": String(hasPanel),
          click: () => (showsPanel = !hasPanel),
        },
        icon("panel"),
      ),
    );
    const standing =
      state && (problemNotice(state) ?? (state.status === "sleeping" && h("p", { class: "note" }, waitingFor(state))));
    const content = [
      body(agents.agents.find(({ name }) => name === agent)),
      standing && h("div", { class: "column standing" }, standing),
    ];
    return h(
      "div",
      { class: "page chat" },
      header,
      h(
        "div",
        { class: "split" },
        h(
          "div",
          { class: "conversation", inert: hasPanel && !isWide.matches },
          followingArea({ pin: sent, content }),
          composer({ session, agent, run, onSent }),
        ),
        hasPanel && sidebar({ session, agent, run }),
      ),
    );
  };
});
