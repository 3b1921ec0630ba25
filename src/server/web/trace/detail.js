// One step in full: its figures, its request and its reply.

import { disclosure, h } from "../dom.js";
import * as format from "../format.js";
import { argumentList, callResult, plainText, wordsOf } from "../parts/text.js";

/** @typedef {import("../dom.js").Child} Child */

/** @param {string} heading @param {(Child | Child[])[]} body */
export const section = (heading, ...body) => h("section", {}, h("h3", {}, heading), ...body);

/** @param {[string, string | false][]} figures */
export function figureList(figures) {
  return h(
    "dl",
    { class: "figures" },
    figures.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", { class: "clip" }, value))),
  );
}

/** @param {Step} step */
export function stepFigures({ agent, start, end, usage }) {
  const hasTokens = usage.llm_calls > 0;
  return figureList([
    ["Agent", agent],
    ["Started", new Date(start / 1000).toLocaleTimeString()],
    ["Took", end !== null && format.duration(end - start)],
    ["Tokens in", hasTokens && format.count(usage.input_tokens)],
    ["Tokens out", hasTokens && format.count(usage.output_tokens)],
    ["Cost", hasTokens && format.cost(usage.cost_usd)],
    ["Cached", usage.cached_tokens > 0 && format.count(usage.cached_tokens)],
  ]);
}

/** @param {Step} step @param {StepDetail} detail */
export function stepBody(step, { input, request, end }) {
  const isCall = step.kind === "call" || step.kind === "approval";
  const marks = (/** @type {string} */ heading, /** @type {Mark[]} */ marks) =>
    marks.length > 0 &&
    section(
      heading,
      plainText(marks.map(({ at, reason }) => `after ${format.duration(at - step.start)}: ${reason}`).join("\n")),
    );
  return [
    marks("Retries", step.retries),
    marks("Restarts", step.restarts),
    input !== null &&
      section(isCall ? "Arguments" : "Input", isCall ? argumentList(format.parsed(input)) : plainText(input)),
    output(step, end),
    request && section("Request", sent(request)),
  ];
}

/** @param {Step} step @param {Entry | null} end */
function output(step, end) {
  if (end?.type === "replied") return section("Reply", reply(end.parts));
  if (end?.type === "call_finished" && step.kind !== "approval") return section("Result", callResult(end.result));
  if (end?.type === "compacted" && end.summary) return section("Summary", plainText(end.summary.text));
  if (end?.type === "run_finished" && end.outcome !== "cancelled") {
    const { outcome } = end;
    return "failed" in outcome
      ? section("Error", plainText(outcome.failed.message))
      : section("Answer", plainText(format.text(outcome.completed)));
  }
  return step.output && section("Output", plainText(step.output));
}

/** @param {Part[]} parts */
function reply(parts) {
  return parts.flatMap(
    /** @returns {Child[]} */ (part) => {
      if (part.type === "call")
        return [
          h("p", { class: "muted" }, "Calls ", h("code", {}, part.name)),
          argumentList(format.parsed(part.arguments)),
        ];
      return [
        part.type === "text"
          ? plainText(part.text)
          : part.text && folded("reasoning", part.text, () => plainText(part.text)),
      ];
    },
  );
}

/** @param {NonNullable<StepDetail["request"]>} request */
function sent({ manifest, messages }) {
  const tools = manifest?.tools ?? [];
  const turns = messages.map((message) => {
    if ("user" in message) return folded("user", message.user.text, () => plainText(message.user.text));
    if ("tool" in message)
      return folded(message.tool.name, message.tool.content.text, () => plainText(message.tool.content.text));
    const calls = message.assistant.flatMap((part) => (part.type === "call" ? [part.name] : []));
    return folded("assistant", wordsOf(message.assistant) || calls.join(", "), () => reply(message.assistant));
  });
  turns.at(-1)?.toggleAttribute("open");
  return [
    manifest?.system && folded("system", manifest.system, () => plainText(manifest.system)),
    tools.length > 0 && folded("tools", tools.map(({ name }) => name).join(", "), () => plainText(format.text(tools))),
    ...turns,
  ];
}

/** @param {string} role @param {string} text @param {() => Child | Child[]} body */
function folded(role, text, body) {
  return disclosure("message", [h("code", {}, role), h("span", { class: "clip muted" }, text.slice(0, 120))], body);
}
