// Text from models and tools: plain, as arguments, or as a diff. What is shown is exactly what is there.

import { component, h } from "../dom.js";
import { count } from "../format.js";
import { faultIn, fieldsOf, indented } from "../json.js";

/** A browser takes seconds to lay out megabytes, so more than this is shown on request. */
const [FIRST_CHARACTERS, FIRST_LINES] = [4000, 40];

/** Characters that show nothing, look like a space, or reorder the text around them. */
const INVISIBLE = /((?![\t\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** Text with a mark in place of each such character. @param {string} text */
export function revealed(text) {
  return text.split(INVISIBLE).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const code = `U+${piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
    return h("mark", { title: "An invisible character" }, code);
  });
}

/** The same JSON with an escape in place of each such character, for an editor. @param {string} json */
export function escaped(json) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(new RegExp(INVISIBLE, "gu"), (character) => character.split("").map(escape).join(""));
}

/** @typedef {{ text: string, kind: string, draw: (text: string, isWhole: boolean) => import("../dom.js").Child }} Block */

const block = component((/** @type {Block} */ _) => {
  let showsAll = false;
  /** @type {{ text: string, showsAll: boolean, view: import("../dom.js").View } | undefined} */
  let last;
  return ({ text, kind, draw }) => {
    if (last?.text === text && last.showsAll === showsAll) return last.view;
    const shown = showsAll ? text : text.slice(0, FIRST_CHARACTERS).split("\n", FIRST_LINES).join("\n");
    const hidden = text.length - shown.length;
    const more = h(
      "button",
      { type: "button", class: "more", click: () => (showsAll = true) },
      `Show ${count(hidden)} more characters`,
    );
    last = { text, showsAll, view: h("pre", { class: `text ${kind}` }, draw(shown, hidden === 0), hidden > 0 && more) };
    return last.view;
  };
});

/** @param {string} text */
export const plainText = (text) => block({ text: text.replaceAll("\r\n", "\n"), kind: "", draw: revealed });

/** One value. Text is in quotes, so `"false"` and `false` differ, and reads as it was meant. @param {string} json */
export function jsonValue(json) {
  if (!json.startsWith('"') || faultIn(json))
    return block({ key: "data", text: indented(json), kind: "data", draw: revealed });
  const quote = h("span", { class: "quote" }, '"');
  return block({
    text: JSON.parse(json),
    kind: "",
    draw: (text, isWhole) => [quote, revealed(text), isWhole && quote],
  });
}

const fieldList = component((/** @type {{ json: string }} */ _) => {
  let [known, fields] = ["", fieldsOf("")];
  return ({ json }) => {
    if (json !== known) [known, fields] = [json, fieldsOf(json)];
    if (fields.length === 0) return jsonValue(json);
    const rows = fields.map(([name, value]) => [h("dt", {}, revealed(name)), h("dd", {}, jsonValue(value))]);
    return h("dl", { class: "arguments" }, rows);
  };
});

/** A call's arguments by name, so that a command or a file reads as it was written. @param {string} json */
export const argumentList = (json) => fieldList({ json });

/** @type {Record<string, string>} */
const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** A unified diff in colour. Any other text is left plain. @param {string} text */
export function diff(text) {
  if (!/^@@ /m.test(text)) return plainText(text);
  /** @param {string} shown */
  function draw(shown) {
    const lines = shown.split("\n");
    const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
    const kindOf = (/** @type {string} */ line, /** @type {number} */ n) =>
      n < firstHunk ? "hunk" : LINE_KINDS[line.charAt(0)];
    return lines.map((line, n) => h("span", { class: kindOf(line, n) }, revealed(`${line}\n`)));
  }
  return block({ key: "diff", text: text.replace(/\n$/, ""), kind: "diff", draw });
}
