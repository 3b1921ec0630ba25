// One call in a conversation, with its worker's calls below it.

import { fill, h } from "../dom.js";
import { duration, gist, parsed, words } from "../format.js";
import { icon } from "../parts/icon.js";
import { argumentList, callResult } from "../parts/text.js";

export class Call {
  workers = h("div", { class: "workers" });
  #state = h("span", { class: "state" });
  #body = h("div", { class: "disclosed" });
  #started = 0;
  /** @type {CallResult | null} */
  #result = null;

  /** @param {string} tool @param {string} input */
  constructor(tool, input) {
    this.input = input;
    this.gist = h("span", { class: "clip muted" }, gist(input));
    const summary = h(
      "summary",
      {},
      h("span", { class: "dot" }),
      h("code", {}, tool),
      this.gist,
      this.#state,
      icon("chevron"),
    );
    this.details = h("details", { toggle: () => this.#draw() }, summary, this.#body);
    this.element = h("div", { class: "call" }, this.details, this.workers);
    this.mark("queued");
  }

  /** @param {string} status @param {string} label */
  mark(status, label = words(status)) {
    this.details.dataset.status = status;
    fill(this.#state, label);
  }

  /** @param {number} at */
  start(at) {
    this.#started = at;
    this.mark("running");
  }

  /** @param {number} at @param {CallResult} result */
  finish(at, result) {
    this.#result = result;
    this.mark(
      result.outcome,
      result.outcome === "succeeded" && this.#started ? duration(at - this.#started) : undefined,
    );
    if (result.details?.diff) this.details.open = true;
    this.#draw();
  }

  #draw() {
    if (!this.details.open) return;
    const result = this.#result && callResult(this.#result);
    // A diff says all that an edit's arguments do.
    fill(this.#body, result?.[1] || [argumentList(parsed(this.input)), result?.[0]]);
  }
}
