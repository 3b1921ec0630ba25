// Requests to the server. Paths are relative, so that the UI works under any prefix.

import { askForToken, storedToken } from "./token.js";

const LONGEST_PAUSE = 5000;
/** The operator works in one tenant at a time, since two may have sessions of the same name. */
const TENANT = new URLSearchParams(location.search).get("tenant") ?? "";

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} id */
export const sessionPath = (id) => `api/sessions/${encodeURIComponent(id)}`;

/**
 * A response that succeeded. The user is asked for the token if the server wants one.
 * @param {string} path
 * @param {RequestInit & { headers?: Record<string, string> }} options
 * @returns {Promise<Response>}
 */
export async function request(path, options = {}) {
  const token = storedToken();
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const url = new URL(path, location.href);
  url.searchParams.set("tenant", TENANT);
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new ApiError(0, "The server cannot be reached. Is greenroom serve running?");
  });
  if (response.status === 401) {
    if (token === storedToken()) await askForToken(Boolean(token));
    return request(path, options);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(response.status, body?.error ?? `The server answered ${response.status}.`);
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await request(path)).json();

/** @param {string} path @param {unknown} body @param {Record<string, string>} headers @returns {Promise<any>} */
export async function post(path, body = {}, headers = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json", ...headers } };
  return (await request(path, { ...options, body: body instanceof Blob ? body : JSON.stringify(body) })).json();
}

/**
 * Follows an event stream until `signal` fires, and resumes it whenever it breaks. It rejects on a refusal.
 * `EventSource` cannot be used, since it sends no token.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(name: string, data: any) => void} onEvent
 * @param {(connected: boolean) => void} onConnection
 */
export async function follow(path, signal, onEvent, onConnection) {
  let lastId = "";
  for (let pause = 250; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    try {
      const response = await request(path, { signal, headers: { "Last-Event-ID": lastId } });
      onConnection(true);
      pause = 250;
      for await (const { id, event, data } of frames(response)) {
        lastId = id ?? lastId;
        if (event && data) onEvent(event, JSON.parse(data));
      }
    } catch (error) {
      const mayPass = error instanceof ApiError && [0, 429, 502, 503, 504].includes(error.status);
      if (!mayPass) throw error;
    }
    if (signal.aborted) return;
    onConnection(false);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** @param {Response} response @returns {AsyncGenerator<Record<string, string | undefined>>} */
async function* frames(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => null);
    if (!chunk || chunk.done) return;
    const whole = (unread + chunk.value).split("\n\n");
    unread = whole.pop() ?? "";
    for (const frame of whole) yield Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s, 2)));
  }
}

/** 32 hex digits. `crypto.randomUUID` is missing on plain HTTP. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
