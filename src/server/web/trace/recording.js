// The trace of an exported recording. The server reads the file for each question, and stores none of it.

import { post, query } from "../api.js";
import { component, h, redraw } from "../dom.js";
import { faultIn } from "../json.js";
import { replaceLink } from "../links.js";
import { me } from "../me.js";
import { emptyState, messageOf, pageHeader } from "../parts/states.js";
import { foldTrace } from "./model.js";
import { viewer } from "./viewer.js";

const LARGEST_FILE = 500 << 20;
const SMALL_FILE = 1 << 20;
const ATTACHMENT = /("media_type":"[\w/]+","base64":")([A-Za-z0-9+/=]+)/g;

/**
 * Reads a file once, so that it may move or change afterwards. Attachments are most of a large one, and a trace does not
 * depend on them, so they stay here and the server is sent their numbers.
 * @param {File} file
 */
async function read(file) {
  if (file.size > LARGEST_FILE)
    throw new Error("it is over 500 MiB; export one run, or read it with `greenroom show --file`");
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  const text = new TextDecoder(encoding).decode(bytes);
  /** @type {string[]} */
  const attachments = [];
  const slim = () => text.replace(ATTACHMENT, (_, start, data) => `${start}#${attachments.push(data) - 1}`);
  const lastLine = text.slice(text.lastIndexOf("\n") + 1);
  return {
    body: new Blob([file.size > SMALL_FILE ? slim() : bytes]),
    attachments,
    isCut: Boolean(lastLine.trim() && faultIn(lastLine)),
  };
}

/** @param {File} file @returns {Promise<Omit<import("./viewer.js").Viewer, "buttons">>} */
async function open(file) {
  const { body, attachments, isCut } = await read(file);
  /** @param {string} question @param {AbortSignal} [signal] */
  const ask = (question, signal) => post(`api/recordings/${question}`, body, { signal });
  const model = foldTrace(await ask("trace"), undefined);
  const cut = "The file is cut off in mid-line, so its end is missing.";
  const unfinished = model.childrenOf(0).at(-1)?.end === null && "The recording ends before its last run does.";
  return {
    model,
    heading: file.name,
    notice: (isCut || unfinished) && h("p", { class: "banner warning" }, isCut ? cut : unfinished),
    source: {
      name: `${file.name} ${model.version}`,
      isLive: false,
      detail: (step) => ask(`steps/${step}`),
      search: (q) => ask(`search${query({ q })}`),
      base64Of: ({ base64 = "" }) => (base64.startsWith("#") ? (attachments[Number(base64.slice(1))] ?? "") : base64),
      diagnose: me.can_diagnose && me.has_tenant ? (run, signal) => ask(`diagnosis?run=${run}`, signal) : undefined,
    },
  };
}

export const recordingPage = component((/** @type {Visit} */ _) => {
  /** @type {Awaited<ReturnType<typeof open>> | null} */
  let shown = null;
  let [problem, reading] = ["", ""];
  /** @type {HTMLElement | undefined} */
  let input;

  /** @param {File | undefined} file */
  async function choose(file) {
    if (!file) return;
    [shown, problem, reading] = [null, "", file.name];
    replaceLink("#/recording");
    shown = await open(file).catch((error) => {
      problem = `${file.name}: ${messageOf(error)}`;
      return null;
    });
    reading = "";
    redraw();
  }

  const dropping = {
    class: "page",
    dragover: (/** @type {Event} */ event) => event.preventDefault(),
    drop(/** @type {DragEvent} */ event) {
      event.preventDefault();
      choose(event.dataTransfer?.files[0]);
    },
  };
  const field = {
    type: "file",
    hidden: true,
    "aria-label": "Recording",
    created: (/** @type {HTMLElement} */ node) => (input = node),
    change: (/** @type {any} */ { target }) => choose(target.files[0]).then(() => (target.value = "")),
  };

  return () => {
    const buttons = () => h("button", { click: () => (shown = null) }, "Close recording");
    if (shown) return h("div", dropping, viewer({ ...shown, buttons, key: shown.source.name }));
    const advice =
      "Drop a file here that was exported from a trace, on this server or any other. It is shown, and not stored.";
    const button = h("button", { class: "primary", click: () => input?.click() }, "Choose a file");
    const state = [
      reading && h("p", { role: "status" }, `Reading ${reading}`),
      problem && h("p", { class: "problem", role: "alert" }, problem),
    ];
    return h(
      "div",
      dropping,
      pageHeader("Recordings"),
      emptyState("upload", "Open a recording", advice, button, h("input", field), state),
    );
  };
});
