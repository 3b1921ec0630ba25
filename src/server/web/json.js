// JSON as it was written. Parsing it would change any number of more than 15 digits, so it is only ever cut and spaced.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}[\]:,]|[^\s"{}[\]:,]+/g;
const [OPENERS, CLOSERS] = [new Set("{["), new Set("}]")];
const DEEPEST_INDENT = 20;

/** Why `text` is not JSON, or nothing if it is. @param {string} text */
export function faultIn(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    return /** @type {Error} */ (error).message;
  }
}

/** The names and JSON of an object's fields, in order. Any other text has none. @param {string} json */
export function fieldsOf(json) {
  /** @type {[string, string][]} */
  const fields = [];
  if (!json.trimStart().startsWith("{") || faultIn(json)) return fields;
  let [depth, name, last, start] = [0, "", "", 0];
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (depth === 1 && token === ":") [name, start] = [JSON.parse(last), index + 1];
    if (depth === 1 && start > 0 && (token === "," || token === "}"))
      fields.push([name, json.slice(start, index).trim()]);
    depth += Number(OPENERS.has(token)) - Number(CLOSERS.has(token));
    last = token;
  }
  return fields;
}

/** JSON with a line for each value. Any other text is left as it is. @param {string} json */
export function indented(json) {
  if (faultIn(json)) return json;
  let [text, depth, last] = ["", 0, ""];
  for (const [token] of json.matchAll(TOKEN)) {
    depth -= Number(CLOSERS.has(token));
    const breaks = last === "," || OPENERS.has(last) !== CLOSERS.has(token);
    text += (breaks ? `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}` : last === ":" ? " " : "") + token;
    depth += Number(OPENERS.has(token));
    last = token;
  }
  return text;
}

/** A call's arguments on one line, without the punctuation. They may have been cut short. @param {string} json */
export function gist(json) {
  const start = json.slice(0, 2000);
  const fields = fieldsOf(start);
  const values = fields.some(([name]) => name === "path") ? fields.filter(([name]) => name === "path") : fields;
  const text = values.map(([, value]) => (value.startsWith('"') ? JSON.parse(value) : value)).join(" · ");
  return (fields.length > 0 ? text : start.replace(/^\{("\w+":\s*"|\}$)/, "")).slice(0, 200);
}
