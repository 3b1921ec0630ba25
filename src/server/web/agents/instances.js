// An agent's instances, with what each is doing, and a way to write to one.

import { post, sessionPath } from "../api.js";
import { h } from "../dom.js";
import { chatLink, traceLink } from "../links.js";
import { askWith } from "../parts/dialog.js";
import { icon } from "../parts/icon.js";
import { relativeTime, toast } from "../parts/states.js";
import { keyForEachText, sessionPill, signalButton, waitingFor } from "../sessions/controls.js";

/** @param {AgentSummary} agent @param {SessionSummary} [instance] without one, the person names it */
export function messageButton({ name: agent, input_schema }, instance) {
  const keyOf = keyForEachText();
  /** @param {string} name */
  const pathOf = (name) =>
    instance
      ? `${sessionPath(instance.session)}/runs`
      : `api/agents/${encodeURIComponent(agent)}/${encodeURIComponent(name)}/messages`;
  const about = instance
    ? "It waits its turn if the instance is busy."
    : "An instance exists once it has been sent something.";
  const ask = () =>
    askWith({
      title: `Message ${agent}${instance ? `/${instance.instance}` : ""}`,
      text: input_schema
        ? [`${about} It takes JSON with this schema: `, h("code", {}, JSON.stringify(input_schema))]
        : about,
      fields: [
        ...(instance ? [] : [{ name: "name", label: "Instance", value: "main", required: true }]),
        { name: "input", label: "Message", isLong: true, required: true },
      ],
      action: "Send",
      async run({ name = "", input }) {
        await post(pathOf(name), { input }, { key: keyOf([name, input]) });
        toast("The message is stored.");
      },
    });
  return h("button", { click: ask }, icon("message"), instance ? "Message" : "Message an instance");
}

/** @param {AgentSummary} agent */
export function instanceList(agent) {
  /** @param {SessionSummary} instance */
  function row(instance) {
    const { session, user, updated } = instance;
    return h(
      "li",
      { key: session },
      h(
        "a",
        { class: "clip", href: traceLink(session), title: user },
        h("b", {}, instance.instance),
        user && ` of ${user}`,
      ),
      sessionPill(instance),
      h("span", { class: "muted grows" }, waitingFor(instance) || relativeTime(updated)),
      h(
        "span",
        { class: "buttons" },
        messageButton(agent, instance),
        signalButton(instance),
        h("a", { class: "button quiet", href: chatLink(session), title: "Open in chat" }, icon("chat")),
      ),
    );
  }
  const all = `#/sessions?q=${encodeURIComponent(`instance:${agent.name}:`)}`;
  const more = agent.more_instances && h("li", {}, h("a", { href: all }, "All of its instances"));
  return (
    agent.instances.length > 0 &&
    h("ul", { class: "entries", "aria-label": `Instances of ${agent.name}` }, agent.instances.map(row), more)
  );
}
