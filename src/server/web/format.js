// Numbers and times as people read them. Times are microseconds.

import { now } from "./clock.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en");
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const [MINUTE, HOUR, DAY] = [60e6, 3600e6, 86_400e6];

/** @param {number} n */
export const count = (n) => (n < 10_000 ? whole : compact).format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | null} usd null if the price is not known */
export const cost = (usd) => (usd === null ? "–" : usd >= 1 || usd === 0 ? dollars.format(usd) : `$${usd.toFixed(4)}`);

/** @param {number} micros */
export function duration(micros) {
  const [ms, seconds] = [micros / 1e3, Math.round(micros / 1e6)];
  if (ms < 10) return `${Number(ms.toFixed(1))} ms`;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (seconds < 60) return `${Number((ms / 1000).toFixed(seconds < 10 ? 2 : 1))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)}h ${Math.floor(seconds / 60) % 60}m`;
  return `${Math.floor(seconds / 86_400)}d ${Math.floor(seconds / 3600) % 24}h`;
}

/** @param {number} time */
export const date = (time) => dateAndTime.format(time / 1000);

/** How long ago a time was, or how far off it is. Days are those of the reader's calendar. @param {number} time */
export function fromNow(time) {
  const ahead = time - now();
  const midnight = (/** @type {number} */ at) => new Date(at / 1000).setHours(0, 0, 0, 0) * 1000;
  const days = Math.round((midnight(time) - midnight(now())) / DAY);
  if (Math.abs(ahead) < MINUTE) return ahead < 1e6 ? "just now" : relative.format(Math.ceil(ahead / 1e6), "second");
  if (Math.abs(ahead) < HOUR) return relative.format(Math.trunc(ahead / MINUTE), "minute");
  const isHours = days === 0 || (ahead > 0 ? ahead < 2 * DAY : -ahead < 6 * HOUR);
  return isHours ? relative.format(Math.trunc(ahead / HOUR), "hour") : relative.format(days, "day");
}

/** A name in snake case as words. @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
