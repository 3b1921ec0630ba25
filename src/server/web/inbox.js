// The sessions that wait for a decision, asked for once on behalf of all who show them.

import { get } from "./api.js";

const EVERY = 2000;

/** @type {Set<(page: SessionPage | Error) => void>} */
const watchers = new Set();
let [timer, latest] = [0, 0];

/** @param {(page: SessionPage | Error) => void} watcher @param {AbortSignal} [signal] */
export function watchInbox(watcher, signal) {
  watchers.add(watcher);
  signal?.addEventListener("abort", () => watchers.delete(watcher));
  refreshInbox();
}

export async function refreshInbox() {
  const asked = ++latest;
  clearTimeout(timer);
  const page = await get("api/sessions?pending=true&limit=100").catch((error) => error);
  if (asked !== latest) return;
  watchers.forEach((watcher) => watcher(page));
  timer = setTimeout(refreshInbox, document.hidden ? EVERY * 10 : EVERY);
}

document.addEventListener("visibilitychange", refreshInbox);
