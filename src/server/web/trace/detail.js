// One step in full: its figures, its request and its reply.

import { h } from "../dom.js";
import * as format from "../format.js";
import { outcome } from "../inbox/outcome.js";
import { inlineAttachments } from "../parts/attachment.js";
import { disclosure } from "../parts/states.js";
import { argumentList, diff, plainText } from "../parts/text.js";
import { describe } from "./model.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {(media: Media[] | undefined) => Child} ShowMedia */

/** @param {string} heading @param {Child[]} body */
export const section = (heading, ...body) => h("section", { key: heading }, h("h3", {}, heading), body);

/** @param {[string, string | false][]} figures */
export function figureList(figures) {
  const rows = figures.map(
    ([name, value]) => value && h("div", { key: name }, h("dt", {}, name), h("dd", { class: "clip" }, value)),
  );
  return h("dl", { class: "figures" }, rows);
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

/** @param {Step} step @param {StepDetail} detail @param {(media: Media) => string} base64Of */
export function stepBody(step, detail, base64Of) {
  const { input, attachments, held, request } = detail;
  /** @type {ShowMedia} */
  const media = (all = []) => inlineAttachments(all, base64Of);
  /** @param {string} heading @param {string[]} lines */
  const listed = (heading, lines) => lines.length > 0 && section(heading, plainText(lines.join("\n")));
  const timed = (/** @type {Mark} */ { at, reason }) => `after ${format.duration(at - step.start)}: ${reason}`;
  const isCall = ["call", "approval", "wait"].includes(step.kind);
  const settled = held.filter((each) => each.settled);
  const changed = settled.findLast((each) => each.settled?.arguments_text);
  return [
    listed("Retries", step.retries.map(timed)),
    listed("Restarts", step.restarts.map(timed)),
    listed("Middleware", step.interventions?.map(describe) ?? []),
    input === null
      ? step.input && section("About", plainText(step.input))
      : section(
          changed ? "Arguments before they were changed" : isCall ? "Arguments" : "Input",
          isCall ? argumentList(input) : plainText(input),
          media(attachments),
        ),
    // The wait for an approval ends before its call runs, so only the call's own step knows what came of it.
    settled.length > 0 &&
      step.kind === "call" &&
      section(
        "Decision",
        settled.map((each) => outcome(each)),
      ),
    result(step, detail, media),
    request && section("Request", sent(request, media)),
  ];
}

/** @param {Step} step @param {StepDetail} detail @param {ShowMedia} media */
function result(step, { end, output }, media) {
  if (end?.type === "replied") return section("Reply", reply(end.parts));
  if (end?.type === "reply_discarded" && output) return section(`Reply, discarded (${end.reason})`, plainText(output));
  if (end?.type === "call_finished" && step.kind !== "approval") {
    const change = end.result.details?.diff;
    return section(
      "Result",
      plainText(output || "(nothing)"),
      typeof change === "string" && diff(change),
      media(end.result.media),
    );
  }
  if (end?.type === "compacted" && output) return section("Summary", plainText(output));
  if (end?.type === "run_finished" && output) {
    return section(
      end.outcome === "cancelled" ? "Reply, stopped" : "failed" in end.outcome ? "Error" : "Answer",
      plainText(output),
    );
  }
  return step.output && section("Output", plainText(step.output));
}

/** @param {Part[]} parts */
function reply(parts) {
  return parts.map((part) => {
    if (part.type === "call")
      return [h("p", { class: "muted" }, "Calls ", h("code", {}, part.name)), argumentList(part.arguments)];
    return part.type === "text"
      ? plainText(part.text)
      : part.text && folded("reasoning", part.text, () => plainText(part.text));
  });
}

/** @param {NonNullable<StepDetail["request"]>} request @param {ShowMedia} media */
function sent({ manifest, messages }, media) {
  const tools = manifest?.tools ?? [];
  const turns = messages.map((message, index) => {
    const isLast = index === messages.length - 1;
    if ("assistant" in message) {
      const words = message.assistant.map((part) =>
        part.type === "call" ? `${part.name} ` : part.type === "text" ? part.text : "",
      );
      return folded("assistant", words.join(" "), () => reply(message.assistant), isLast);
    }
    const [role, content] = "user" in message ? ["user", message.user] : [message.tool.name, message.tool.content];
    const attached = content.media ? `[${format.plural(content.media.length, "attachment")}] ` : "";
    return folded(
      role,
      attached + content.text.slice(0, 120),
      () => [media(content.media), content.text && plainText(content.text)],
      isLast,
    );
  });
  return [
    manifest?.system && folded("system", manifest.system, () => plainText(manifest.system)),
    tools.length > 0 &&
      folded("tools", tools.map(({ name }) => name).join(", "), () => plainText(JSON.stringify(tools, null, 2))),
    turns,
  ];
}

/** @param {string} role @param {string} text @param {() => Child} body */
function folded(role, text, body, open = false) {
  return disclosure(
    { class: "message", open },
    [h("code", {}, role), h("span", { class: "clip muted" }, text.slice(0, 120))],
    body,
  );
}
