// A click must count only for the button that the person was looking at. Lists move: a colleague decides, a reply grows,
// the next request arrives. So a button that has just come to lie under a resting pointer does not take a click.

import { component, h, redraw } from "../dom.js";
import { toast } from "./states.js";

/** @typedef {import("../dom.js").Child} Child */

/** About the time that a person needs to notice a change, in milliseconds. */
const NOTICING = 800;
/** A finger does not land on the same pixel twice. */
const SAME_PLACE = 24;

let pointer = { x: NaN, y: NaN };
/** @type {{ x: number, y: number, at: number, button: EventTarget | null }} */
let lastPress = { ...pointer, at: -Infinity, button: null };
/** When each button slid under the pointer. @type {WeakMap<EventTarget, number>} */
const arrivals = new WeakMap();

addEventListener("pointermove", (event) => (pointer = { x: event.clientX, y: event.clientY }), { passive: true });

/** The attributes of a button whose `work` cannot be undone. @param {() => unknown} work */
export const steady = (work) => ({
  type: "button",
  pointerenter(/** @type {PointerEvent} */ { clientX, clientY, currentTarget, timeStamp }) {
    if (clientX === pointer.x && clientY === pointer.y && currentTarget) arrivals.set(currentTarget, timeStamp);
  },
  // A key that is held down repeats, wherever the focus has gone meanwhile.
  keydown: (/** @type {KeyboardEvent} */ event) => event.repeat && event.key === "Enter" && event.preventDefault(),
  click(/** @type {MouseEvent} */ { detail, clientX: x, clientY: y, currentTarget: button, timeStamp: at }) {
    // A click from the keyboard counts no presses, and goes to the button that has the focus.
    if (detail === 0) return work();
    const isEcho = at - lastPress.at < NOTICING && Math.hypot(x - lastPress.x, y - lastPress.y) < SAME_PLACE;
    if (detail > 1 || (isEcho && button !== lastPress.button)) return;
    if (button && at - (arrivals.get(button) ?? -Infinity) < NOTICING) {
      return toast(
        new Error("The page moved under the pointer, so nothing was done. Check the request, and click again."),
      );
    }
    lastPress = { x, y, at, button };
    work();
  },
});

const busyButton = component(
  (/** @type {{ attributes: import("../dom.js").Attributes, work: () => unknown, label: Child[] }} */ _) => {
    let isBusy = false;
    return ({ attributes, work, label }) => {
      async function run() {
        if (isBusy) return;
        isBusy = true;
        await Promise.resolve().then(work).catch(toast);
        isBusy = false;
        redraw();
      }
      return h("button", { ...steady(run), ...attributes, "aria-busy": isBusy && "true" }, label);
    };
  },
);

/**
 * A button that is busy while `work` runs, and says so if that fails.
 * @param {import("../dom.js").Attributes} attributes @param {() => unknown} work @param {Child[]} label
 */
export const action = (attributes, work, ...label) =>
  busyButton({ attributes, work, label, key: attributes.title ?? label.findLast((part) => typeof part === "string") });
