// Beside the chat: the skills' switches and the workspace's files.

import { get, post } from "../api.js";
import { disclosure, fill, h, oncePerFrame } from "../dom.js";
import { icon } from "../parts/icon.js";
import { toast } from "../parts/states.js";

export function sidebar() {
  const [skills, files] = [h("div"), h("div", { class: "files" })];
  /** Folders stay open when the tree is loaded again. @type {Set<string>} */
  const opened = new Set();

  /** @param {HTMLElement} place @param {string} path @param {(answer: any) => Node[]} draw @param {string} otherwise */
  async function load(place, path, draw, otherwise) {
    try {
      const nodes = draw(await get(path));
      fill(place, nodes.length > 0 ? nodes : h("p", { class: "muted" }, otherwise));
    } catch (error) {
      fill(place, h("p", { class: "problem" }, /** @type {Error} */ (error).message));
    }
  }

  /** @param {FileNode} node @returns {HTMLElement} */
  function entry({ name, path, children }) {
    const label = h("span", { class: "clip" }, name);
    if (!children) return h("button", { title: path, click: () => showFile(path).catch(toast) }, icon("file"), label);
    const folder = disclosure("folder", [icon("chevron"), label], () => children.map(entry));
    folder.open = opened.has(path);
    folder.addEventListener("toggle", () => (folder.open ? opened.add(path) : opened.delete(path)));
    return folder;
  }

  const refreshFiles = oncePerFrame(() =>
    load(files, "api/files/tree", ({ tree }) => tree.map(entry), "There are no files to show."),
  );
  refreshFiles();
  load(skills, "api/agent/status", switches, "The agent has no skills.");
  return {
    element: h("aside", { class: "sidebar" }, h("h2", {}, "Skills"), skills, h("h2", {}, "Files"), files),
    refreshFiles,
  };
}

/** @param {AgentStatus} status */
function switches({ skills }) {
  return skills.registered.map((name) => {
    const input = h("input", { type: "checkbox", role: "switch", checked: skills.active.includes(name) });
    input.addEventListener("change", () => {
      post(`api/skills/${encodeURIComponent(name)}/${input.checked ? "activate" : "deactivate"}`).catch((error) => {
        input.checked = !input.checked;
        toast(error);
      });
    });
    return h("label", { class: "switch" }, h("span", { class: "clip" }, name), input);
  });
}

/** @param {string} path */
async function showFile(path) {
  /** @type {{ content: string, language: string }} */
  const { content, language } = await get(`api/files/content?${new URLSearchParams({ path })}`);
  const numbers = content
    .replace(/\n$/, "")
    .split("\n")
    .map((_, index) => index + 1);
  const close = h("button", { class: "quiet", title: "Close", click: () => dialog.close() }, icon("close"));
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: "file", "aria-label": path, close: () => dialog.remove() },
    h("header", {}, h("code", { class: "clip" }, path), h("span", { class: "muted apart" }, language), close),
    h(
      "div",
      { class: "listing", tabindex: 0 },
      h("pre", { "aria-hidden": "true" }, numbers.join("\n")),
      h("pre", {}, content),
    ),
  );
  document.body.appendChild(dialog).showModal();
}
