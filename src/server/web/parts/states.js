// What every page shows in the same way: its heading, nothing, a fault, a status, and a button that does work.

import { h } from "../dom.js";
import { words } from "../format.js";
import { icon } from "./icon.js";

/** @typedef {import("../dom.js").Child} Child */

const TOAST_TIME = 8000;

/** @param {string} title @param {(Child | Child[])[]} rest */
export const pageHeader = (title, ...rest) => h("header", {}, h("h1", { class: "clip" }, title), ...rest);

/** @param {import("./icon.js").IconName} symbol @param {string} title @param {string} advice @param {Child[]} rest */
export function emptyState(symbol, title, advice, ...rest) {
  return h("div", { class: "empty" }, icon(symbol), h("h2", {}, title), h("p", {}, advice), rest);
}

/** @param {unknown} error */
function sentence(error) {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1);
}

/** @param {unknown} error @param {() => unknown} [retry] */
export function errorState(error, retry) {
  const state = emptyState(
    "alert",
    "This could not be loaded",
    sentence(error),
    retry && action({}, retry, "Try again"),
  );
  state.role = "alert";
  return state;
}

/** @param {unknown} error */
export function toast(error) {
  document.querySelector(".toast")?.remove();
  const element = document.body.appendChild(
    h("div", { class: "toast", role: "alert" }, icon("alert"), sentence(error)),
  );
  setTimeout(() => element.remove(), TOAST_TIME);
}

/** @param {string} status */
export const statusPill = (status) => h("span", { class: "pill", "data-status": status }, words(status));

/** A notice that shows while a stream is broken. */
export function connectionNotice() {
  return h("span", { class: "pill", "data-status": "waiting", role: "status", hidden: true }, "Reconnecting");
}

/**
 * A button that is busy while `work` runs, and says so if that fails.
 * @param {import("../dom.js").Attributes} attributes
 * @param {() => unknown} work
 * @param {Child[]} label
 */
export function action(attributes, work, ...label) {
  async function click() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await Promise.resolve().then(work).catch(toast);
    button.ariaBusy = null;
  }
  const button = h("button", { type: "button", ...attributes, click }, label);
  return button;
}
