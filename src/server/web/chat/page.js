// A conversation, on the session API, so that it outlives a reload and any session can be carried on.

import { follow, get, post, randomId, sessionPath } from "../api.js";
import { fill, h } from "../dom.js";
import { chatLink, traceLink } from "../links.js";
import { icon } from "../parts/icon.js";
import { connectionNotice, emptyState, errorState, pageHeader } from "../parts/states.js";
import { composer } from "./composer.js";
import { sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

/** @param {Visit} visit */
export async function chatPage({ id, signal }) {
  /** @type {Agents} */
  const team = await get("api/agents");
  const session = id || randomId().slice(0, 12);
  const path = sessionPath(session);
  const options = team.agents.map(({ name }) => h("option", { selected: name === team.default }, name));
  const agent = h("select", { "aria-label": "Agent", change: greet }, options);
  const [side, offline, scroll] = [sidebar(), connectionNotice(), h("div", { class: "scroll" })];
  const trace = h("a", { class: "button", href: traceLink(session), hidden: true }, icon("trace"), "Trace");
  const input = composer({
    send,
    steer: (input) => post(`${path}/steer`, { input }),
    stop: () => post(`${path}/cancel`),
  });
  const thread = new Thread(session, {
    onAgent: (name) => (agent.value = name),
    onBusy: input.setBusy,
    onFiles: side.refreshFiles,
  });
  let isOpen = false;

  function greet() {
    const chosen = team.agents.find(({ name }) => name === agent.value);
    if (isOpen || !chosen) return;
    const advice =
      chosen.description || "Its calls, its workers and anything that needs your approval appear as they happen.";
    fill(scroll, emptyState("chat", `Talk to ${chosen.name}`, advice, chosen.model && h("code", {}, chosen.model)));
  }

  /** @param {string} text @param {unknown[]} attachments @param {string} key */
  async function send(text, attachments, key) {
    await post(`${path}/runs`, { input: text, attachments, agent: agent.value || null }, { "Idempotency-Key": key });
    if (isOpen || signal.aborted) return;
    history.replaceState(null, "", chatLink(session));
    open();
  }

  function open() {
    [isOpen, trace.hidden] = [true, false];
    fill(scroll, thread.element);
    keepAtEnd(scroll, thread.element, signal);
    const onConnection = (/** @type {boolean} */ connected) => {
      offline.hidden = connected;
      // The rest of a turn that was cut comes again from its start.
      thread.discard();
    };
    follow(`${path}/events`, signal, (name, data) => thread.take(name, data), onConnection).catch((error) => {
      [isOpen, offline.hidden] = [false, true];
      fill(scroll, errorState(error));
    });
  }

  if (id) open();
  else greet();
  const fresh = h(
    "a",
    { class: "button", href: "#/chat", click: () => location.hash === "#/chat" && input.focus() },
    icon("plus"),
    "New chat",
  );
  return h(
    "div",
    { class: "page" },
    pageHeader("Chat", agent, offline, h("span", { class: "apart" }), trace, fresh),
    h("div", { class: "split" }, h("div", { class: "conversation" }, scroll, input.element), side.element),
  );
}

/**
 * Follows `content` as it grows, unless the reader has scrolled up.
 * @param {HTMLElement} scroll @param {HTMLElement} content @param {AbortSignal} signal
 */
function keepAtEnd(scroll, content, signal) {
  let height = 0;
  const observer = new ResizeObserver(() => {
    if (height - scroll.scrollTop - scroll.clientHeight < 80) scroll.scrollTop = scroll.scrollHeight;
    height = scroll.scrollHeight;
  });
  observer.observe(content);
  signal.addEventListener("abort", () => observer.disconnect());
}
