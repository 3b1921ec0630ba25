// What every page shows in the same way: its heading, nothing, a fault, a status and a time.

import { component, h, redraw } from "../dom.js";
import { date, fromNow, words } from "../format.js";
import { linkWith } from "../links.js";
import { icon } from "./icon.js";

/** @typedef {import("../dom.js").Child} Child */

const TOAST_TIME = 8000;

/** @param {string} title @param {Child[]} rest */
export const pageHeader = (title, ...rest) => h("header", {}, h("h1", { class: "clip" }, title), rest);

export const gap = () => h("span", { class: "apart" });

/** @param {import("./icon.js").IconName} symbol @param {string} title @param {string} advice @param {Child[]} rest */
export function emptyState(symbol, title, advice, ...rest) {
  return h("div", { class: "empty" }, icon(symbol), h("h2", {}, title), h("p", {}, advice), rest);
}

/** It may begin with the name of a file or an agent, so its case is left alone. @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error @param {() => unknown} [retry] */
export function errorState(error, retry) {
  const again = retry && h("button", { click: retry }, "Try again");
  return h(
    "div",
    { class: "fault", role: "alert" },
    emptyState("alert", "This could not be loaded", messageOf(error), again),
  );
}

/**
 * What stands in for something that is still on its way, or could not be loaded.
 * @param {{ value?: unknown, error?: Error, retry?: () => unknown }} source @param {string} doing
 */
export function loadState(source, doing = "Loading") {
  if (source.error) return errorState(source.error, source.retry?.bind(source));
  return source.value === undefined && h("p", { class: "loading", role: "status" }, `${doing}…`);
}

/** They wait for the page, which would push them out of sight.
 * @param {{ value?: { next: unknown }, error?: Error }} source @param {string | undefined} after */
export const pageLinks = ({ value, error }, after) =>
  (value || error) &&
  h(
    "div",
    { class: "pages" },
    after && h("a", { class: "button", href: linkWith({ after: "" }) }, "Newest"),
    Boolean(value?.next) && h("a", { class: "button", href: linkWith({ after: value?.next }) }, "Older"),
  );

/** @type {{ text: string, isFault: boolean } | null} */
let notice = null;

/** Says something for a few seconds. @param {unknown} message an error, or good news as a string */
export function toast(message) {
  const shown = (notice = { text: messageOf(message), isFault: typeof message !== "string" });
  setTimeout(() => notice === shown && (notice = null), shown.isFault ? TOAST_TIME : TOAST_TIME / 3);
  redraw();
}

export const toastView = () =>
  notice &&
  h(
    "div",
    { class: "toast", role: notice.isFault ? "alert" : "status" },
    icon(notice.isFault ? "alert" : "check"),
    notice.text,
  );

/** @param {string} status @param {string} label */
export const statusPill = (status, label = words(status)) => h("span", { class: "pill", "data-status": status }, label);

/** @param {number} time */
export const relativeTime = (time) => h("time", { title: date(time) }, fromNow(time));

/** Links that choose among the views of a page. @param {string} label @param {[string, string, boolean][]} choices */
export const tabs = (label, choices) =>
  h(
    "div",
    { class: "tabs", role: "group", "aria-label": label },
    choices.map(([text, href, isChosen]) => h("a", { href, "aria-current": isChosen && "true" }, text)),
  );

/** @param {string} label @param {string} value @param {[string, string][]} choices @param {(value: string) => void} choose */
export const select = (label, value, choices, choose, disabled = false) =>
  h(
    "select",
    { "aria-label": label, value, disabled, change: (/** @type {any} */ event) => choose(event.target.value) },
    choices.map(([choice, text]) => h("option", { key: choice, value: choice }, text)),
  );

const lazyDetails = component(
  (/** @type {{ attributes: import("../dom.js").Attributes, summary: Child, body: () => Child }} */ _) => {
    /** Until the reader chooses, it follows its attributes. @type {boolean | undefined} */
    let isOpen;
    return ({ attributes, summary, body }) => {
      const open = isOpen ?? attributes.open;
      const click = (/** @type {Event} */ event) => {
        event.preventDefault();
        isOpen = !open;
      };
      const content = open && h("div", { class: "disclosed" }, body());
      return h("details", { ...attributes, open }, h("summary", { click }, summary), content);
    };
  },
);

/** Something that opens, whose body exists only while it is open.
 * @param {import("../dom.js").Attributes} attributes @param {Child} summary @param {() => Child} body */
export const disclosure = (attributes, summary, body) =>
  lazyDetails({ attributes, summary, body, key: attributes.key });
