// A person who has no mouse.

import assert from "node:assert/strict";
import { eventually } from "./stage.js";

const MOST_TABS = 400;

/** Runs in the page. Says what is wrong with the focus, and which key is the shorter way to `target`. */
function survey(target) {
  const focused = document.activeElement;
  const stops = [...document.querySelectorAll("a, button, input, select, textarea, summary, [tabindex]")];
  const ahead = (stops.indexOf(target) - stops.indexOf(focused) + stops.length) % stops.length;
  const key = focused === target ? null : ahead > stops.length / 2 ? "Shift+Tab" : "Tab";
  if (focused === document.body) return { key, fault: "nothing has the focus" };
  const name = `${focused.localName}.${focused.className} "${focused.textContent.slice(0, 60)}"`;
  const hasRing = (element) => getComputedStyle(element).outlineStyle !== "none";
  const marked = document.querySelector(
    "main:focus h1, .rows:focus [aria-selected=true], .composer:has(textarea:focus)",
  );
  // A date has several stops, and the browser itself marks the one that has the focus.
  if (!hasRing(marked ?? focused) && focused.type !== "date") return { key, fault: `${name} has no ring` };
  const { left, right, top, bottom } = focused.getClientRects()[0];
  const isSeen = [0.1, 0.5, 0.9].some((share) => {
    const [from, to] = [Math.max(top, 0), Math.min(bottom, innerHeight)];
    return focused.contains(document.elementFromPoint((left + right) / 2, from + share * (to - from)));
  });
  return { key, fault: isSeen ? null : `${name} is out of sight` };
}

export function keyboardOf(page) {
  const checkFocus = () => eventually(async () => assert.equal((await page.evaluate(survey)).fault, null));

  /** Goes to a control with Tab alone. The focus must be visible at every stop on the way. */
  async function reach(control) {
    const target = await control.elementHandle();
    for (let tabs = 0, way; tabs < MOST_TABS; tabs++) {
      const { key, fault } = await page.evaluate(survey, target);
      // Between the last stop and the first, the focus is with the browser.
      if (fault && fault !== "nothing has the focus") await checkFocus();
      if (!key) return;
      await page.keyboard.press((way ??= key));
    }
    assert.fail(`the keyboard cannot reach ${control}`);
  }

  /** Waits for `effect`: words on the page, a locator or a function. The focus must be visible after it. */
  async function expect(effect) {
    if (typeof effect === "function") await eventually(effect);
    else await (effect.waitFor ? effect : page.getByText(effect).first()).waitFor();
    await checkFocus();
  }

  return {
    /** Presses a key on a control, and expects an effect. */
    async press(control, effect, key = "Enter") {
      await reach(control);
      await page.keyboard.press(key);
      await expect(effect);
    },
    /** Types over what a box holds, and expects an effect if one is given. */
    async type(box, text, effect) {
      await reach(box);
      await page.keyboard.press("Control+a");
      await page.keyboard.type(text);
      if (effect) await expect(effect);
    },
  };
}

/** The effect that something goes away. */
export const gone = (locator) => () => locator.waitFor({ state: "detached" });
