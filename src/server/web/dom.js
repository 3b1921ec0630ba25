// A page says what it should look like now, and this makes the document agree. Whatever has not changed is left alone,
// so focus, selections and half-typed words outlive a redraw. A string is only ever a text node.

import { keepFocus } from "./focus.js";

/** @typedef {Record<string, any>} Attributes */
/** @typedef {(props: any, signal: AbortSignal) => (props: any) => View} Setup */
/** @typedef {{ tag: string | Setup, attributes: Attributes, children: (View | string)[] }} View */
/** @typedef {View | string | null | undefined | false | Children} Child */
/** @typedef {{ [index: number]: Child, length: number, flat: unknown }} Children */

/**
 * What a view has become.
 * @typedef {object} Mounted
 * @property {View | string} view
 * @property {Element | Text} node
 * @property {Mounted[]} children
 * @property {{ draw: (props: any) => View, life: AbortController }} [instance]
 */

const SVG = "http://www.w3.org/2000/svg";
/** The user changes these on the element itself, so that is what they are compared with. */
const PROPERTIES = ["value", "checked"];

/**
 * An element. An attribute that is a function listens to the event of its name, and the page is redrawn after it.
 * `key` tells siblings apart, `style` is an object, and `created` is given the element once it is in the document.
 * @param {string} tag @param {Attributes} attributes @param {Child[]} children @returns {View}
 */
export function h(tag, attributes = {}, ...children) {
  return { tag, attributes, children: /** @type {any[]} */ (children).flat(Infinity).filter(Boolean) };
}

/**
 * A view with state of its own. `setup` runs when it appears, and the signal fires when it goes.
 * @template P @param {(props: P, signal: AbortSignal) => (props: P) => View} setup
 * @returns {(props: P & { key?: unknown }) => View}
 */
export const component = (setup) => (props) => ({ tag: setup, attributes: props, children: [] });

let [draw, isDue] = [() => {}, false];
/** @type {(() => void)[]} */
const afterwards = [];

/** Keeps `root` showing what `view` gives. @param {Element} root @param {() => Child[]} view */
export function mount(root, view) {
  /** @type {Mounted[]} */
  let mounted = [];
  draw = () => {
    isDue = false;
    const restoreFocus = keepFocus();
    mounted = patchChildren(root, mounted, h("", {}, view()).children);
    restoreFocus();
    afterwards.splice(0).forEach((work) => work());
  };
  draw();
}

/** Draws again before the next frame, however often this is called until then. @param {() => void} [then] */
export function redraw(then) {
  if (then) afterwards.push(then);
  if (!isDue) requestAnimationFrame(() => isDue && draw());
  isDue = true;
}

/** @param {View | string} view */
const tagOf = (view) => (typeof view === "string" ? "" : view.tag);

/** What matches siblings with those of the last draw: their tag, their key or class, and their number among such.
 * @param {(View | string)[]} views */
function keysOf(views) {
  const counts = new Map();
  return views.map((view) => {
    const kind = typeof view === "string" ? "" : `${nameOf(view.tag)} ${view.attributes.key ?? view.attributes.class}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${kind} ${counts.get(kind)}`;
  });
}

/** @type {Map<Setup, string>} */
const componentNames = new Map();

/** @param {View["tag"]} tag */
function nameOf(tag) {
  if (typeof tag === "string") return tag;
  if (!componentNames.has(tag)) componentNames.set(tag, `#${componentNames.size}`);
  return componentNames.get(tag);
}

/** @param {Element} parent @param {Mounted[]} before @param {(View | string)[]} views */
function patchChildren(parent, before, views) {
  const oldKeys = keysOf(before.map(({ view }) => view));
  const unused = new Set(before);
  const known = new Map(before.map((each, index) => [oldKeys[index], each]));
  const keys = keysOf(views);
  const after = views.map((view, index) => {
    const old = known.get(keys[index]);
    return patch(old && unused.delete(old) ? old : undefined, view, parent.namespaceURI === SVG);
  });
  for (const gone of unused) {
    end(gone);
    gone.node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of after) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  return after;
}

/** @param {Mounted | undefined} old @param {View | string} view @param {boolean} isSvg @returns {Mounted} */
function patch(old, view, isSvg) {
  if (old?.view === view && !old.instance) return old;
  if (old && tagOf(old.view) !== tagOf(view)) {
    const fresh = patch(undefined, view, isSvg);
    end(old);
    old.node.replaceWith(fresh.node);
    return fresh;
  }
  if (typeof view === "string") return patchText(old, view);
  const { tag, attributes } = view;
  if (typeof tag === "function") {
    const life = old?.instance?.life ?? new AbortController();
    const instance = old?.instance ?? { draw: tag(attributes, life.signal), life };
    const inner = patch(old?.children[0], instance.draw(attributes), isSvg);
    return { view, node: inner.node, children: [inner], instance };
  }
  const node = /** @type {HTMLElement} */ (
    old?.node ?? (isSvg || tag === "svg" ? document.createElementNS(SVG, tag) : document.createElement(tag))
  );
  const children = patchChildren(node, old?.children ?? [], view.children);
  setAttributes(node, /** @type {View | undefined} */ (old?.view)?.attributes ?? {}, attributes);
  if (!old && attributes.created) afterwards.push(() => attributes.created(node));
  return { view, node, children };
}

/** @param {Mounted | undefined} old @param {string} text @returns {Mounted} */
function patchText(old, text) {
  const node = /** @type {Text} */ (old?.node ?? document.createTextNode(""));
  // Replacing a node's text would clear a selection in it, and adding to it does not.
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
  return { view: text, node, children: [] };
}

/** @type {WeakMap<EventTarget, Attributes>} */
const listeners = new WeakMap();

/** @this {EventTarget} @param {Event} event */
function dispatch(event) {
  listeners.get(this)?.[event.type]?.(event);
  redraw();
}

/** @param {HTMLElement} node @param {Attributes} before @param {Attributes} now */
function setAttributes(node, before, now) {
  listeners.set(node, now);
  for (const name of Object.keys({ ...before, ...now })) {
    const value = now[name];
    if (name === "key" || name === "created") continue;
    if (PROPERTIES.includes(name)) {
      if (Reflect.get(node, name) !== value) Reflect.set(node, name, value);
    } else if (name === "style") {
      for (const key of Object.keys({ ...before.style, ...value })) node.style.setProperty(key, value?.[key] ?? "");
    } else if (typeof value === "function") node.addEventListener(name, dispatch);
    else if (value === before[name]) continue;
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : String(value));
  }
}

/** @param {Mounted} mounted */
function end({ instance, children }) {
  instance?.life.abort();
  children.forEach(end);
}
