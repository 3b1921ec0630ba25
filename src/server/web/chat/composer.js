// Where a message is written. While a run goes on, it steers that run.

import { component, h, redraw } from "../dom.js";
import { ATTACHABLE, attachment } from "../parts/attachment.js";
import { icon } from "../parts/icon.js";
import { gap, toast } from "../parts/states.js";
import { action } from "../parts/steady.js";
import { cancel } from "../sessions/controls.js";
import { Draft } from "./draft.js";

/** @typedef {{ session: string, agent: string, run: string | null, onSent: () => void }} Composer */

export const composer = component((/** @type {Composer} */ { session }) => {
  const draft = new Draft(session);
  /** @type {Record<string, HTMLElement>} */
  const elements = {};
  const keys = new WeakMap();
  let [isSending, added] = [false, 0];

  /** @param {FileList} files */
  function attach(files) {
    const taken = [...files].filter(({ type }) => ATTACHABLE.includes(type));
    const refused = [...files].find((file) => !taken.includes(file));
    if (refused) toast(new Error(`${refused.name} cannot be attached. Use a PNG, JPEG, GIF, WebP or PDF file.`));
    if (taken.length > 0) draft.edit({ files: [...draft.files, ...taken] });
  }

  /** @param {File} file */
  function chosen(file) {
    if (!keys.has(file)) keys.set(file, added++);
    function remove() {
      draft.edit({ files: draft.files.filter((other) => other !== file) });
      elements.text?.focus();
    }
    return h(
      "span",
      { key: keys.get(file), class: "chosen" },
      attachment({ name: file.name, type: file.type, load: async () => file }),
      h("button", { class: "quiet", title: `Remove ${file.name}`, click: remove }, icon("close")),
    );
  }

  /** @param {any} event a paste or a drop */
  function takeFiles(event) {
    const { files } = event.clipboardData ?? event.dataTransfer;
    // Text that is copied from a spreadsheet comes with a picture of itself.
    if (files.length === 0 || event.clipboardData?.getData("text/plain")) return;
    event.preventDefault();
    attach(files);
  }

  return ({ agent, run, onSent }) => {
    async function send() {
      if (isSending) return;
      isSending = true;
      await draft.send(agent, run).then(onSent, toast);
      isSending = false;
      redraw();
    }
    const text = {
      rows: 1,
      "aria-label": "Message",
      placeholder: run ? "Steer the run: the agent reads this before its next turn" : "Write a message",
      value: draft.text,
      created: (/** @type {HTMLElement} */ area) => (elements.text = area).focus(),
      input: (/** @type {any} */ event) => draft.edit({ text: event.target.value }),
      paste: takeFiles,
      keydown(/** @type {KeyboardEvent} */ event) {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        send();
      },
    };
    const picker = {
      type: "file",
      accept: ATTACHABLE.join(),
      multiple: true,
      hidden: true,
      created: (/** @type {HTMLElement} */ input) => (elements.files = input),
      change(/** @type {any} */ { target }) {
        attach(target.files);
        target.value = "";
      },
    };
    const stop = () => cancel(session, run).then(() => elements.text?.focus());
    const bar = h(
      "div",
      { class: "bar" },
      h(
        "button",
        { class: "quiet", title: "Attach images or PDFs", click: () => elements.files?.click() },
        icon("attach"),
      ),
      h("input", picker),
      gap(),
      run && action({}, stop, icon("stop"), "Stop"),
      h(
        "button",
        {
          class: "primary",
          title: "Send (Enter)",
          "aria-label": "Send",
          "aria-busy": isSending && "true",
          click: send,
        },
        icon("send"),
      ),
    );
    const files = draft.files.length > 0 && h("div", { class: "attachments" }, draft.files.map(chosen));
    const dragover = (/** @type {Event} */ event) => event.preventDefault();
    return h(
      "div",
      { class: "column" },
      h("div", { class: "composer", dragover, drop: takeFiles }, files, h("textarea", text), bar),
    );
  };
});
