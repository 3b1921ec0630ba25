// Markdown that the server has parsed, so that no HTML is ever parsed here.

import { h } from "../dom.js";
import { icon } from "./icon.js";
import { toast } from "./states.js";

/** @type {WeakMap<MarkdownNode[], import("../dom.js").View>} */
const views = new WeakMap();

/** @param {MarkdownNode[]} nodes */
export function markdown(nodes) {
  const view = views.get(nodes) ?? h("div", { class: "markdown" }, nodes.map(render));
  views.set(nodes, view);
  return view;
}

/** @param {MarkdownNode} node @returns {import("../dom.js").Child} */
function render(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, align, children } = node;
  const link = href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : {};
  // What scrolls sideways must be within the keyboard's reach.
  const attributes = { start, "data-align": align, tabindex: ["pre", "table"].includes(tag) && 0, ...link };
  const element = h(tag, attributes, children.length === 0 ? href : children.map(render));
  if (tag !== "pre") return element;
  const click = () => copy(children.join("")).then(() => toast("Copied."), toast);
  return h("div", { class: "code" }, element, h("button", { class: "quiet", title: "Copy code", click }, icon("copy")));
}

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // That interface is missing on plain HTTP.
  const supply = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  if (!document.execCommand("copy")) throw new Error("The browser did not allow copying.");
}
