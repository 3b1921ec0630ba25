// Dialogs. One is open at a time, and it takes the keyboard until it is closed.

import { h, redraw } from "../dom.js";
import { keepFocus } from "../focus.js";
import { messageOf } from "./states.js";

/** @typedef {import("../dom.js").Child} Child */

/** @type {(() => Child) | null} */
let shown = null;
/** What opened the dialog may be gone by the time that it closes. */
let restoreFocus = () => {};

export const openDialog = () => shown?.();

/** @param {() => Child} view */
export function showDialog(view) {
  [shown, restoreFocus] = [view, keepFocus()];
  redraw();
}

/** The element closes first, which gives the keyboard back to what opened it. */
export function closeDialog() {
  /** @type {HTMLDialogElement | null} */ (document.querySelector("dialog.closable"))?.close();
  if (shown) restoreFocus();
  shown = null;
  redraw();
}

addEventListener("hashchange", closeDialog);

/** @param {{ label: string, key?: string, kind?: string, isClosable?: boolean }} options @param {Child[]} content */
export function modal({ label, key = label, kind = "", isClosable = false }, ...content) {
  const attributes = {
    key,
    class: `${kind} ${isClosable ? "closable" : ""}`,
    "aria-label": label,
    created: (/** @type {HTMLDialogElement} */ dialog) => dialog.showModal(),
    close: (/** @type {any} */ event) => (isClosable ? closeDialog() : event.target.showModal()),
  };
  return h("dialog", attributes, content);
}

/**
 * Asks before `run` is done, with any fields that it needs. The dialog stays open if that fails, so nothing typed is lost.
 * @param {object} question
 * @param {string} question.title
 * @param {Child} question.text
 * @param {{ name: string, label: string, value?: string, isLong?: boolean, required?: boolean }[]} [question.fields]
 * @param {string} question.action
 * @param {boolean} [question.isFinal] whether it cannot be undone
 * @param {(values: Record<string, string>) => unknown} question.run
 */
export function askWith({ title, text, fields = [], action, isFinal = false, run }) {
  const values = Object.fromEntries(fields.map(({ name, value = "" }) => [name, value]));
  let [isBusy, problem] = [false, ""];

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, problem] = [true, ""];
    try {
      await run(values);
      if (shown === view) closeDialog();
    } catch (error) {
      problem = messageOf(error);
    }
    isBusy = false;
    redraw();
  }

  const view = () =>
    modal(
      { label: title, isClosable: true },
      h(
        "form",
        { submit },
        h("h2", {}, title),
        h("p", { class: "muted" }, text),
        fields.map(({ name, label, isLong, required }) => {
          const input = (/** @type {any} */ event) => (values[name] = event.target.value);
          return h("label", {}, label, h(isLong ? "textarea" : "input", { value: values[name], required, input }));
        }),
        problem && h("p", { class: "problem", role: "alert" }, problem),
        h(
          "div",
          { class: "buttons" },
          h("button", { type: "button", click: closeDialog }, "Close"),
          h("button", { class: isFinal ? "danger" : "primary", "aria-busy": isBusy && "true" }, action),
        ),
      ),
    );
  showDialog(view);
}
