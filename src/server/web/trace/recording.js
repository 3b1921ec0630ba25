// The trace of an exported recording. The server reads the file for each question, and stores none of it.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { emptyState, pageHeader } from "../parts/states.js";
import { viewer } from "./viewer.js";

/** @param {Visit} visit */
export function recordingPage(visit) {
  const problem = h("p", { class: "problem", role: "alert" });
  /** @type {HTMLInputElement} */
  const input = h("input", {
    type: "file",
    hidden: true,
    "aria-label": "Recording",
    change: () => open(input.files?.[0]),
  });
  const choose = h("button", { class: "primary", autofocus: true, click: () => input.click() }, "Choose a file");
  const advice =
    "Drop a file here that was exported from a trace, on this server or any other. It is shown, and not stored.";
  const start = [pageHeader("Recordings"), emptyState("upload", "Open a recording", advice, choose, input, problem)];
  const page = h("div", { class: "page", dragover: (event) => event.preventDefault(), drop }, start);

  /** @param {DragEvent} event */
  function drop(event) {
    event.preventDefault();
    open(event.dataTransfer?.files[0]);
  }

  /** @param {File} [file] */
  async function open(file) {
    if (!file) return;
    /** @param {string} question */
    const ask = (question) => post(`api/recordings/${question}`, file, { "Content-Type": "application/octet-stream" });
    /** @type {import("./viewer.js").Source} */
    const source = {
      name: file.name,
      isLive: false,
      buttons: [h("button", { click: () => fill(page, start) }, "Close recording")],
      detail: (step) => ask(`steps/${step}`),
      diagnose: (run) => ask(`diagnosis?run=${run}`),
    };
    try {
      fill(page, viewer(source, await ask("trace"), visit).element);
      fill(problem);
    } catch (error) {
      fill(page, start);
      fill(problem, `${file.name}: ${/** @type {Error} */ (error).message}`);
    }
    input.value = "";
  }

  return page;
}
