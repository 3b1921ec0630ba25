// The agents with their teams and instances, the schedules, and the processes that run them.

import { query, randomId } from "../api.js";
import { micros } from "../clock.js";
import { component, h } from "../dom.js";
import { chatLink, traceLink } from "../links.js";
import { Topic } from "../live/topics.js";
import { icon } from "../parts/icon.js";
import { scrollArea } from "../parts/scroll.js";
import { gap, loadState, pageHeader, relativeTime, statusPill } from "../parts/states.js";
import { teamGraph } from "./graph.js";
import { instanceList, messageButton } from "./instances.js";

const MOST_SCHEDULES = 200;

/** @param {AgentSummary} agent @param {boolean} isDefault */
function agentPanel(agent, isDefault) {
  const { name, description, model, shared, team } = agent;
  const chat = () => (location.hash = `${chatLink(randomId().slice(0, 12))}${query({ agent: name })}`);
  const tools = [...new Set(team.filter((member) => member.name === name).flatMap((member) => member.tools))];
  return h(
    "section",
    { key: name, class: "panel", "aria-label": name },
    h(
      "header",
      {},
      icon(model ? "run" : "workflow"),
      h("h2", {}, name),
      h("code", { class: "muted clip" }, model ?? "workflow"),
      isDefault && statusPill("default"),
      shared && statusPill("shared"),
      gap(),
      h("span", { class: "buttons" }, messageButton(agent), h("button", { click: chat }, icon("chat"), "Chat")),
    ),
    description && h("p", { class: "muted" }, description),
    tools.length > 0 &&
      h(
        "p",
        { class: "tools" },
        tools.map((tool) => h("code", {}, tool)),
      ),
    teamGraph(team),
    instanceList(agent),
  );
}

/** @param {string} title @param {import("../parts/icon.js").IconName} symbol @param {import("../dom.js").View[]} rows @param {string} otherwise */
const listPanel = (title, symbol, rows, otherwise) =>
  h(
    "section",
    { key: ` ${title}`, class: "panel", "aria-label": title },
    h("header", {}, icon(symbol), h("h2", {}, title)),
    rows.length > 0 ? h("ul", { class: "entries" }, rows) : h("p", { class: "muted" }, otherwise),
  );

/** @param {ScheduleSummary} schedule */
function scheduleRow({ name, agent, instance, session, input, every, cron, timezone, next, last, last_run_id }) {
  return h(
    "li",
    { key: `${session} ${name}` },
    h("b", { class: "clip", title: input }, name),
    h(
      "span",
      { class: "muted grows" },
      `${agent}/${instance} · `,
      every ? `every ${every}` : [h("code", {}, cron), ` in ${timezone}`],
    ),
    h("span", {}, next ? ["Next ", relativeTime(micros(next))] : "It fires no more"),
    last
      ? h("a", { href: traceLink(session, { run: last_run_id }) }, "Last ", relativeTime(micros(last)))
      : h("span", { class: "muted" }, "Not fired yet"),
  );
}

/** @param {LiveNode} node */
function nodeRows({ id, is_this, version, agents, connections = [] }) {
  const about = [`version ${version}`, Object.keys(agents).join(", ") || "no agents"].join(" · ");
  return [
    h(
      "li",
      { key: id },
      h("code", {}, id),
      statusPill("connected", is_this ? "This server" : "Alive"),
      h("span", { class: "muted grows" }, about),
    ),
    ...connections.map(({ name, state, reason }) =>
      h(
        "li",
        { key: `${id} ${name}`, class: "below" },
        h("span", {}, "MCP server ", h("b", {}, name)),
        statusPill(state),
        h("span", { class: "muted grows" }, reason),
      ),
    ),
  ];
}

export const agentsPage = component((/** @type {Visit} */ _, signal) => {
  /** @type {Topic<Agents & { schedules: ScheduleSummary[], nodes?: LiveNode[] }>} */
  const all = new Topic(signal).of({ topic: "agents" });
  return () => {
    const { value } = all;
    const defaultFirst = value?.agents.toSorted(
      (a, b) => Number(b.name === value.default) - Number(a.name === value.default),
    );
    const soonest = value?.schedules.toSorted((a, b) => (a.next ?? "~").localeCompare(b.next ?? "~")) ?? [];
    const others =
      soonest.length > MOST_SCHEDULES ? [h("li", {}, `${soonest.length - MOST_SCHEDULES} more fire later.`)] : [];
    const panels = value && [
      defaultFirst?.map((agent) => agentPanel(agent, agent.name === value.default)),
      listPanel(
        "Schedules",
        "wait",
        [...soonest.slice(0, MOST_SCHEDULES).map(scheduleRow), ...others],
        "There are none.",
      ),
      value.nodes && listPanel("Nodes and connections", "tenant", value.nodes.flatMap(nodeRows), ""),
    ];
    return h(
      "div",
      { class: "page" },
      pageHeader("Agents"),
      scrollArea(Boolean(value), loadState(all), h("div", { class: "column broad" }, panels)),
    );
  };
});
