// Markdown that may still be growing. The server parses it, so no HTML is ever parsed here.

import { post } from "../api.js";
import { fill, h } from "../dom.js";

const PAUSE = 40;

export class Markdown {
  element = h("div", { class: "markdown unparsed" });
  #text = "";
  #isParsing = false;

  get text() {
    return this.#text;
  }

  set text(text) {
    if (text === this.#text) return;
    this.#text = text;
    if (this.element.classList.contains("unparsed")) fill(this.element, text);
    if (!this.#isParsing) this.#parse();
  }

  /** One request is in flight at most, so a fast stream or a slow link only makes the steps larger. */
  async #parse() {
    this.#isParsing = true;
    for (let shown; shown !== this.#text;) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
      shown = this.#text;
      /** @type {MarkdownNode[] | null} */
      const nodes = await post("api/markdown", { text: shown }).catch(() => null);
      this.element.classList.toggle("unparsed", !nodes);
      fill(this.element, nodes?.map(render) ?? this.#text);
    }
    this.#isParsing = false;
  }
}

/** @param {MarkdownNode} node @returns {Node | string} */
function render(node) {
  if (typeof node === "string") return node;
  const { tag, href, start, children } = node;
  const link = href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : {};
  return h(tag, { start, ...link }, children.length === 0 ? href : children.map(render));
}
