// The panel for the selected step.

import { fill, h } from "../dom.js";
import { icon } from "../parts/icon.js";
import { action, errorState, statusPill } from "../parts/states.js";
import { stepBody, stepFigures } from "./detail.js";
import { title } from "./waterfall.js";

/** A key that is held down passes many steps, and each detail costs the server a read of the journal. */
const SETTLE = 60;

/** @param {import("./viewer.js").Source} source @param {import("./waterfall.js").Waterfall} waterfall */
export function inspector(source, waterfall) {
  const [head, buttons, body] = [h("div"), h("span"), h("div")];
  const zoom = h("button", { click: () => waterfall.toggleZoom(waterfall.zoomed || waterfall.selected) });
  let [shown, loaded, timer] = [/** @type {Step | null} */ (null), "", 0];

  /** @param {Step} step @param {string} version */
  async function load(step, version) {
    try {
      const [detail, approval] = await Promise.all([
        source.detail(step.number),
        step.status === "waiting" && source.approval?.(step),
      ]);
      if (loaded !== version) return;
      const [{ fork }, turn] = [source, step.turn];
      const about = "Start a new session from the history up to this reply and its results";
      fill(
        buttons,
        fork && turn !== null && action({ title: about }, () => fork(turn), icon("fork"), "Fork from here"),
      );
      fill(body, approval || stepBody(step, detail));
    } catch (error) {
      if (loaded === version)
        fill(
          body,
          errorState(error, () => load(step, version)),
        );
    }
  }

  /** @param {Step} step */
  function show(step) {
    fill(zoom, icon("retrieval"), waterfall.zoomed ? "Show whole run" : "Zoom to step");
    if (step === shown) return;
    if (step.number !== shown?.number) [buttons, body].forEach((part) => fill(part));
    shown = step;
    const heading = h(
      "header",
      { "data-kind": step.kind },
      icon(step.kind),
      h("h2", { class: "clip" }, title(step)),
      h("span", { class: "muted" }, `step ${step.number}`),
      statusPill(step.status),
    );
    fill(head, heading, stepFigures(step));
    const version = [step.number, step.status, step.retries.length, step.restarts.length].join();
    if (version === loaded) return;
    loaded = version;
    clearTimeout(timer);
    timer = setTimeout(load, SETTLE, step, version);
  }

  return {
    element: h(
      "aside",
      { class: "inspector", "aria-label": "Step" },
      head,
      h("div", { class: "buttons" }, zoom, buttons),
      body,
    ),
    show,
  };
}
