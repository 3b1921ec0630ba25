// A control often goes away once it has been used. The keyboard then stays near where it was.

/** A neighbour of one of these can take the keyboard, since a key that is pressed on it does nothing. */
const ENTRY = "tr, li, article";

/** Notes where the keyboard is. Call the result after the document has changed. */
export function keepFocus() {
  const focused = document.activeElement;
  /** @type {Element[]} */
  const places = [];
  for (let node = focused; node && node !== document.body; node = node.parentElement) {
    const neighbours = node.matches(ENTRY) ? [node.nextElementSibling, node.previousElementSibling] : [];
    places.push(node, ...neighbours.filter((neighbour) => neighbour !== null));
  }
  return () => {
    const now = document.activeElement;
    if (places.length === 0 || (now !== document.body && now && isUsable(now))) return;
    const place = /** @type {HTMLElement | null} */ (places.find(isUsable) ?? document.querySelector("main"));
    if (place && place.tabIndex < 0 && !place.hasAttribute("tabindex")) {
      place.tabIndex = -1;
      place.addEventListener("blur", () => document.hasFocus() && place.removeAttribute("tabindex"));
    }
    place?.focus({ preventScroll: true });
  };
}

/** @param {Element} element */
const isUsable = (element) => element.checkVisibility() && !element.closest(":disabled, [inert]");
