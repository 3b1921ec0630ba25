// Areas that scroll, and keep their place.

import { component, h } from "../dom.js";
import { currentLink } from "../links.js";

/** @typedef {import("../dom.js").Child} Child */

const NEAR_END = 60;

const returning = component((/** @type {{ isReady: boolean, content: Child[] }} */ _) => {
  /** @type {number | undefined} */
  let wanted = history.state?.scroll;
  const link = currentLink();
  /** @type {HTMLElement | undefined} */
  let element;
  const note = () => link === location.hash && history.replaceState({ scroll: element?.scrollTop }, "");
  return ({ isReady, content }) => {
    const top = isReady ? wanted : undefined;
    if (top !== undefined) queueMicrotask(() => element?.scrollTo({ top }));
    if (isReady) wanted = undefined;
    const created = (/** @type {HTMLElement} */ node) => (element = node);
    return h("div", { class: "scroll", tabindex: 0, created, scrollend: note, click: note }, content);
  };
});

/** Scrolls to where it was when the person comes back to this address. @param {boolean} isReady @param {Child[]} content */
export const scrollArea = (isReady, ...content) => returning({ key: currentLink(), isReady, content });

/** Follows its content as that grows, unless the reader has scrolled up. A change of `pin` brings them back to the end. */
export const followingArea = component((/** @type {{ pin: number, content: Child }} */ { pin: lastPin }, signal) => {
  let [isFollowing, lastTop] = [true, 0];
  let toEnd = () => {};

  /** @param {HTMLElement} area */
  function created(area) {
    toEnd = () => isFollowing && (area.scrollTop = area.scrollHeight);
    const observer = new ResizeObserver(toEnd);
    [area, ...area.children].forEach((each) => observer.observe(each));
    signal.addEventListener("abort", () => observer.disconnect());
    area.addEventListener("scroll", () => {
      // Growth alone never moves the top up, so that is always the reader's doing.
      if (area.scrollHeight - area.scrollTop - area.clientHeight < NEAR_END) isFollowing = true;
      else if (area.scrollTop < lastTop) isFollowing = false;
      lastTop = area.scrollTop;
    });
  }

  return ({ pin, content }) => {
    if (pin !== lastPin) {
      [lastPin, isFollowing] = [pin, true];
      toEnd();
    }
    return h("div", { class: "scroll", tabindex: 0, created }, h("div", { class: "followed" }, content));
  };
});
