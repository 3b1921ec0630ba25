// The panel for the selected step.

import { Loaded } from "../api.js";
import { component, h } from "../dom.js";
import { traceLink } from "../links.js";
import { icon } from "../parts/icon.js";
import { loadState, statusPill } from "../parts/states.js";
import { action } from "../parts/steady.js";
import { addressOf } from "../sessions/controls.js";
import { stepBody, stepFigures } from "./detail.js";
import { title } from "./model.js";

/**
 * @typedef {object} Inspector
 * @property {import("./viewer.js").Source} source
 * @property {Step} step
 * @property {string} status
 * @property {boolean} isZoomed
 * @property {() => void} toggleZoom
 * @property {() => void} close
 */

export const inspector = component((/** @type {Inspector} */ _) => {
  /** @type {Loaded<StepDetail>} */
  const detail = new Loaded();
  return ({ source, step, status, isZoomed, toggleZoom, close }) => {
    const subject = `${source.name} ${step.run} ${step.number}`;
    const version = [step.status, step.retries.length, step.restarts.length, step.interventions?.length].join();
    const { value } = detail.of(subject, () => source.detail(step.number), version);
    const [{ fork }, { turn, sent_to, sent_from }] = [source, step];
    const about = "Start a new session from the history up to this reply and its results";
    const waiting = value?.held.find((held) => !held.settled && status === "waiting");
    const keydown = (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && close();
    return h(
      "aside",
      { class: "inspector", "aria-label": "Step", tabindex: 0, keydown },
      h(
        "header",
        { "data-kind": step.kind },
        icon(step.kind),
        h(
          "div",
          {},
          h("h2", { class: "clip", title: title(step) }, title(step)),
          h("small", { class: "muted" }, `step ${step.number}`),
        ),
        statusPill(status),
        h("button", { class: "quiet", title: "Close the panel", click: close }, icon("close")),
      ),
      stepFigures(step),
      h(
        "div",
        { class: "buttons" },
        h("button", { click: toggleZoom }, icon("retrieval"), isZoomed ? "Show whole run" : "Zoom to step"),
        fork && turn !== null && action({ title: about }, () => fork(step), icon("fork"), "Fork from here"),
        source.isLive &&
          sent_to &&
          h(
            "a",
            { class: "button", href: traceLink(sent_to.session, { run: sent_to.run }) },
            icon("message"),
            `Open ${addressOf(sent_to.session)}`,
          ),
        source.isLive &&
          sent_from &&
          h("a", { class: "button", href: traceLink(sent_from) }, icon("message"), "Open the sender"),
      ),
      loadState(detail),
      value &&
        h("div", { key: subject }, (waiting && source.card?.(step, waiting)) || stepBody(step, value, source.base64Of)),
    );
  };
});
