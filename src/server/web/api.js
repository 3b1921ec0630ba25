// Requests to the server. Paths are relative, so that the UI works under any prefix.

import { redraw } from "./dom.js";
import { askForToken, storedToken } from "./token.js";

/** The operator works in one tenant at a time, since two may have sessions of the same name. */
const CHOSEN_TENANT = new URLSearchParams(location.search).get("tenant") ?? "";

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the server may have acted on the request all the same. */
  get isInDoubt() {
    return this.status === 0 || this.status >= 500;
  }
}

/** @param {string} id */
export const sessionPath = (id) => `api/sessions/${encodeURIComponent(id)}`;

/** A query of those `fields` that have a value. @param {Record<string, unknown>} fields */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} path @param {boolean} allTenants */
export function address(path, allTenants = false) {
  const url = new URL(path, location.href);
  if (!allTenants) url.searchParams.set("tenant", CHOSEN_TENANT);
  return url.href;
}

/** @typedef {RequestInit & { headers?: Record<string, string>, allTenants?: boolean }} Options */

/**
 * The body of a response that succeeded. The user is asked for a token if the server wants one.
 * @param {string} path @param {Options} options @returns {Promise<Blob>}
 */
export async function request(path, options = {}) {
  const token = storedToken();
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  let response, body;
  try {
    response = await fetch(address(path, options.allTenants), { ...options, headers });
    body = await response.blob();
  } catch {
    options.signal?.throwIfAborted();
    throw new ApiError(0, "No answer came from the server.");
  }
  if (response.ok) return body;
  if (response.status === 401) {
    await askForToken(token);
    return request(path, options);
  }
  const refusal = await json(body).catch(() => null);
  throw new ApiError(response.status, refusal?.error ?? `The server answered ${response.status}.`);
}

/** @param {Blob} body */
const json = async (body) => JSON.parse(await body.text());

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export const get = async (path, options) => json(await request(path, options));

/**
 * @param {string} path
 * @param {object | string} body a string is sent as it is, so that JSON can keep all its digits
 * @param {{ key?: string, signal?: AbortSignal }} options with the same `key`, a request takes effect once
 */
export function post(path, body = {}, { key, signal } = {}) {
  const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  const isRaw = typeof body === "string" || body instanceof Blob;
  return get(path, { method: "POST", headers, signal, body: isRaw ? body : JSON.stringify(body) });
}

/**
 * The answer to a question that a view asks on every redraw. It is fetched when `version` changes, and an answer to an
 * earlier version never takes the place of a later one.
 * @template T
 */
export class Loaded {
  /** @type {T | undefined} */
  value;
  /** @type {Error | undefined} */
  error;
  /** @type {unknown} */
  #version;
  /** @type {unknown} */
  #subject;
  #isLoading = false;

  /**
   * @param {unknown} subject a change of this drops the answer at once
   * @param {() => Promise<T>} load
   * @param {unknown} version a change of this keeps the answer until the next has come
   */
  of(subject, load, version = "") {
    if (subject !== this.#subject)
      [this.value, this.error, this.#subject, this.#version] = [undefined, undefined, subject, undefined];
    if (version !== this.#version && !this.#isLoading) this.#load(subject, load, version);
    return this;
  }

  retry() {
    this.#version = undefined;
    redraw();
  }

  /** @param {unknown} subject @param {() => Promise<T>} load @param {unknown} version */
  async #load(subject, load, version) {
    [this.#version, this.#isLoading] = [version, true];
    const answer = await load().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (subject === this.#subject) Object.assign(this, answer);
    this.#isLoading = false;
    redraw();
  }
}

/** 32 hex digits. `crypto.randomUUID` is missing on plain HTTP. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
