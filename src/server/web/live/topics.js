// This tab's part of the browser's one connection to the server.

import { ApiError, address } from "../api.js";
import { setClock } from "../clock.js";
import { redraw } from "../dom.js";
import { askForToken, storedToken } from "../token.js";
import { serve } from "./hub.js";

/** While the connection is lost, pages show what they last heard, and take no decisions. */
export const connection = { isLost: false, reason: "" };

/** @type {Set<{ topic: string, take: (news: LiveNews) => void }>} */
const watchers = new Set();
/** A hub that works says something sooner than this, if only that the connection is lost. */
const NO_ANSWER = 15_000;
let port = openPort();
let answerTimer = 0;
let isAsking = false;

function openPort() {
  if (!globalThis.SharedWorker) return ownHub();
  const url = new URL("worker.js", import.meta.url).href;
  const policy = /** @type {any} */ (globalThis).trustedTypes?.createPolicy("worker", { createScriptURL: () => url });
  const worker = new SharedWorker(policy?.createScriptURL("") ?? url, { type: "module" });
  worker.onerror = replaceHub;
  worker.port.onmessage = hear;
  return worker.port;
}

function replaceHub() {
  wish([]);
  port.close();
  port = ownHub();
  resubscribe();
}

function ownHub() {
  const { port1, port2 } = new MessageChannel();
  serve(port2);
  port1.onmessage = hear;
  return port1;
}

/** @param {MessageEvent<LiveNews>} message */
function hear({ data: news }) {
  clearTimeout(answerTimer);
  if (news.refused) askForToken(news.refused.token).then(resubscribe);
  const lost = news.lost ?? news.refused;
  Object.assign(connection, { isLost: Boolean(lost), reason: news.lost?.reason ?? "" });
  if (news.now) setClock(news.now);
  for (const watcher of watchers) if (watcher.topic === news.topic) watcher.take(news);
  redraw();
}

/** @param {string[]} topics */
function wish(topics) {
  clearTimeout(answerTimer);
  // A shared worker that has died gives no error.
  if (topics.length > 0) answerTimer = setTimeout(replaceHub, NO_ANSWER);
  port.postMessage({ url: address("api/live"), token: storedToken(), topics });
}

/** Asks for every topic afresh. */
export function resubscribe() {
  if (isAsking) return;
  isAsking = true;
  queueMicrotask(() => {
    isAsking = false;
    // A tab that nobody looks at costs the server nothing, and catches up when it is shown.
    wish(document.hidden ? [] : [...new Set(Array.from(watchers, ({ topic }) => topic))]);
  });
}

document.addEventListener("visibilitychange", resubscribe);
addEventListener("pageshow", resubscribe);
addEventListener("pagehide", () => wish([]));

/**
 * The latest state of a topic.
 * @template T
 */
export class Topic {
  /** @type {T | undefined} */
  value;
  /** @type {ApiError | undefined} */
  error;
  #watcher = { topic: "", take: this.#take.bind(this) };
  #fold;

  /**
   * @param {AbortSignal | null} signal
   * @param {(data: any, before: T | undefined) => T} fold how an event changes the state; by default it is all of it
   */
  constructor(signal, fold = (data) => data) {
    this.#fold = fold;
    signal?.addEventListener("abort", () => this.of(null));
  }

  /** Follows this topic from now on, in place of any other. @param {Record<string, unknown> | null} topic */
  of(topic) {
    const text = topic ? JSON.stringify(topic) : "";
    if (text === this.#watcher.topic) return this;
    [this.#watcher.topic, this.value, this.error] = [text, undefined, undefined];
    if (topic) watchers.add(this.#watcher);
    else watchers.delete(this.#watcher);
    resubscribe();
    return this;
  }

  /** @param {LiveNews} news */
  #take({ data, status = 0, error }) {
    this.error = error ? new ApiError(status, error) : undefined;
    // What is gone or forbidden is no longer shown. What the store cannot give just now stays.
    if (!this.error) this.value = this.#fold(data, this.value);
    else if (!this.error.isInDoubt) this.value = undefined;
  }
}
