// Where a message is written. While a run goes on, it steers that run.

import { randomId } from "../api.js";
import { fill, h } from "../dom.js";
import { icon } from "../parts/icon.js";
import { action } from "../parts/states.js";

const ACCEPTED = "image/png,image/jpeg,image/gif,image/webp,application/pdf";

/**
 * @param {object} handlers
 * @param {(text: string, attachments: unknown[], key: string) => Promise<unknown>} handlers.send
 * @param {(text: string) => Promise<unknown>} handlers.steer
 * @param {() => Promise<unknown>} handlers.stop
 */
export function composer({ send, steer, stop }) {
  // The key changes with the draft, so sending again after a lost answer starts no second run.
  let [key, isBusy] = [randomId(), false];
  const edited = () => {
    key = randomId();
    fill(chosen, Array.from(files.files ?? [], (file) => file.name).join(", "));
  };
  const text = h("textarea", { rows: 1, autofocus: true, "aria-label": "Message", input: edited, keydown });
  const files = h("input", { type: "file", accept: ACCEPTED, multiple: true, hidden: true, change: edited });
  const chosen = h("span", { class: "muted clip" });
  const stopButton = action({}, stop, icon("stop"), "Stop");
  const sendButton = action({ class: "primary", title: "Send (Enter)", "aria-label": "Send" }, submit, icon("send"));

  /** @param {KeyboardEvent} event */
  function keydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    sendButton.click();
  }

  async function submit() {
    const [draft, attachments] = [text.value, await Promise.all(Array.from(files.files ?? [], attachment))];
    if (!draft.trim() && attachments.length === 0) return;
    await (isBusy && attachments.length === 0 ? steer(draft) : send(draft, attachments, key));
    if (text.value.startsWith(draft)) text.value = text.value.slice(draft.length);
    files.value = "";
    edited();
  }

  /** @param {boolean} busy */
  function setBusy(busy) {
    [isBusy, stopButton.hidden] = [busy, !busy];
    text.placeholder = busy ? "Steer the run: the agent reads this before its next turn" : "Write a message";
  }

  setBusy(false);
  const attach = h(
    "button",
    { class: "quiet", title: "Attach images or PDFs", click: () => files.click() },
    icon("attach"),
  );
  const bar = h("div", { class: "bar" }, attach, files, chosen, h("span", { class: "apart" }), stopButton, sendButton);
  return {
    element: h("div", { class: "column" }, h("div", { class: "composer" }, text, bar)),
    setBusy,
    focus: () => text.focus(),
  };
}

/** @param {File} file */
function attachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ media_type: file.type, data: reader.result });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
