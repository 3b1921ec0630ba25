// Numbers, times and values as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/** @param {number} n */
export const count = (n) => (n < 10_000 ? n.toLocaleString("en") : compact.format(n));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | null} usd null if the price is not known */
export const cost = (usd) => (usd === null ? "–" : `$${usd.toFixed(usd >= 1 || usd === 0 ? 2 : 4)}`);

/** @param {number} micros */
export function duration(micros) {
  const [ms, seconds] = [micros / 1e3, Math.round(micros / 1e6)];
  if (ms < 10) return `${Number(ms.toFixed(1))} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (seconds < 60) return `${Number((ms / 1000).toFixed(seconds < 10 ? 2 : 1))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
}

/** @param {number} time */
export const date = (time) => new Date(time / 1000).toLocaleString();

/** @param {number} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time / 1000) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return relative.format(-minutes, "minute");
  if (minutes < 1440) return relative.format(-Math.floor(minutes / 60), "hour");
  return relative.format(-Math.floor(minutes / 1440), "day");
}

/** A string as it is, and anything else as JSON. @param {unknown} value */
export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** The value that `json` holds, or the text itself, since a model's arguments need not be JSON. @param {string} json */
export function parsed(json) {
  try {
    return /** @type {unknown} */ (JSON.parse(json));
  } catch {
    return json;
  }
}

/** A call's arguments on one line, without the punctuation. @param {string} json */
export function gist(json) {
  const value = parsed(json);
  if (value && typeof value === "object" && "path" in value && typeof value.path === "string") return value.path;
  const values = value && typeof value === "object" ? Object.values(value) : [json.replace(/^\{"\w+":\s*"/, "")];
  return values
    .map((each) => (typeof each === "string" ? each : JSON.stringify(each)))
    .join(" · ")
    .slice(0, 200);
}

/** A name in snake case as words. @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
