// The addresses of pages. All that a page shows follows from its address, so any view can be shared or gone back to.

import { query } from "./api.js";
import { redraw } from "./dom.js";

/** @param {string} session */
export const chatLink = (session) => `#/chat/${encodeURIComponent(session)}`;

/** @param {string} session @param {Record<string, unknown>} place its `run`, `step` and `across` */
export const traceLink = (session, place = {}) => `#/trace/${encodeURIComponent(session)}${query(place)}`;

/** Browsers refuse more changes of address than a few a second, and a key that is held down makes thirty. */
const BETWEEN_CHANGES = 350;
/** An address that pages already go by, and the one that the browser shows meanwhile. */
let unwritten = { link: "", over: "" };
let isResting = false;

/** The address that the page goes by. */
export const currentLink = () => (unwritten.link && unwritten.over === location.hash ? unwritten.link : location.hash);

// A click may follow a link, and Back must then return to this address and not to the one before it.
addEventListener("click", () => currentLink() !== location.hash && history.replaceState(null, "", currentLink()), true);

/** @returns {Visit} */
export function currentVisit() {
  const [path = "", fields] = currentLink().split(/\?(.*)/s);
  const [, page = "", id = ""] = path.split("/");
  return { page: page || "chat", id: decoded(id), query: Object.fromEntries(new URLSearchParams(fields)) };
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** This page's address with other `fields`. One with no value is left out. @param {Record<string, unknown>} fields */
export const linkWith = (fields) =>
  `${currentLink().split("?")[0] || "#/"}${query({ ...currentVisit().query, ...fields })}`;

/** Changes the address without adding to the history. @param {string} link */
export function replaceLink(link) {
  unwritten = { link, over: location.hash };
  if (!isResting) writeLink();
  redraw();
}

function writeLink() {
  isResting = currentLink() !== location.hash;
  if (isResting) {
    history.replaceState(null, "", unwritten.link);
    setTimeout(writeLink, BETWEEN_CHANGES);
    redraw();
  }
  unwritten = { link: "", over: "" };
}
