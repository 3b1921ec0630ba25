// The server's token. It is kept for this tab only.

import { h } from "./dom.js";

const KEY = "greenroom.token";

/** @type {Promise<void> | null} */
let asking = null;

export const storedToken = () => sessionStorage.getItem(KEY);

/**
 * Resolves once the user has entered a token. Requests that ask at the same time share one dialog.
 * @param {boolean} wasRefused
 */
export function askForToken(wasRefused) {
  asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, input.value.trim());
      dialog.remove();
      asking = null;
      resolve();
    };
    const form = h(
      "form",
      { submit },
      h("h2", {}, "Enter the server's token"),
      h(
        "p",
        { class: "muted" },
        "It is the value of ",
        h("code", {}, "GREENROOM_TOKEN"),
        ", and is kept in this tab only.",
      ),
      h("label", {}, "Token", input),
      wasRefused && h("p", { class: "problem", role: "alert" }, "That token was refused."),
      h("button", { class: "primary" }, "Connect"),
    );
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { class: "token", "aria-label": "Token", close: () => dialog.showModal() }, form);
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
