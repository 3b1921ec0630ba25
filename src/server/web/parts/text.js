// Text from models and tools: plain, as arguments, or as a diff.

import { fill, h } from "../dom.js";
import * as format from "../format.js";

/** A browser takes seconds to lay out megabytes, so the rest is shown on request. */
const SHOWN_AT_FIRST = 20_000;

/** Characters that hide or reorder text, so that a command could read as another. */
const DECEPTIVE = /[\u202a-\u202e\u2066-\u2069]|(?![\t\n\r])\p{Cc}/gu;

/** @param {string} text */
const revealed = (text) => text.replace(DECEPTIVE, (each) => `\\u{${each.charCodeAt(0).toString(16)}}`);

/** @param {string} raw */
export function plainText(raw) {
  const text = revealed(raw);
  const block = h("pre", { class: "text" }, text.slice(0, SHOWN_AT_FIRST));
  if (text.length > SHOWN_AT_FIRST) {
    block.append(
      "\n",
      h("button", { click: () => fill(block, text) }, `Show all ${format.count(text.length)} characters`),
    );
  }
  return block;
}

/** A call's arguments by name, so that a command or a file reads as it was written. @param {unknown} value */
export function argumentList(value) {
  const fields = value && typeof value === "object" && !Array.isArray(value) ? Object.entries(value) : [];
  if (fields.length === 0) return plainText(format.text(value));
  return h(
    "dl",
    { class: "arguments" },
    fields.flatMap(([name, each]) => [h("dt", {}, name), h("dd", {}, plainText(format.text(each)))]),
  );
}

/** A unified diff in colour. Any other text is left plain. @param {string} text */
export function diff(text) {
  if (!/^@@ /m.test(text)) return plainText(text);
  const lines = revealed(text).replace(/\n$/, "").split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  /** @type {Record<string, string>} */
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  return h(
    "pre",
    { class: "text diff" },
    lines.map((line, n) => h("span", { class: n < firstHunk ? "hunk" : kinds[line.charAt(0)] }, `${line}\n`)),
  );
}

/** @param {CallResult} result */
export function callResult({ text, passages = [], details }) {
  const found = passages.map((passage) => `${passage.source}\n${passage.text}`);
  return [
    plainText([text, ...found].filter(Boolean).join("\n\n") || "(nothing)"),
    typeof details?.diff === "string" && diff(details.diff),
  ];
}

/** The words of a reply. @param {Part[]} parts */
export const wordsOf = (parts) => parts.map((part) => (part.type === "text" ? part.text : "")).join("");
