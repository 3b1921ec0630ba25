// Beside the chat: earlier chats, the chosen agent's skills, and the workspace's files.

import { Loaded, get, post, query } from "../api.js";
import { component, h } from "../dom.js";
import { words } from "../format.js";
import { chatLink } from "../links.js";
import { Topic } from "../live/topics.js";
import { me } from "../me.js";
import { closeDialog, modal, showDialog } from "../parts/dialog.js";
import { icon } from "../parts/icon.js";
import { disclosure, toast } from "../parts/states.js";
import { statusOf } from "../sessions/controls.js";

const CHATS = 15;
/** Any process may change the files or switch a skill, so both are read again after this many milliseconds. */
const [WHILE_RUNNING, WHILE_IDLE] = [1500, 10_000];

/** @typedef {{ session: string, agent: string, run: string | null }} Props */

export const sidebar = component((/** @type {Props} */ _, signal) => {
  /** @type {Topic<SessionPage>} */
  const chats = new Topic(signal).of({ topic: "sessions", instance: false, user: me.user, limit: CHATS });
  /** @type {Loaded<{ registered: string[], active: string[] }>} */
  const skills = new Loaded();
  /** @type {Loaded<{ tree: FileNode[] }>} */
  const files = new Loaded();

  /** @param {string} agent @param {string} name */
  function skillSwitch(agent, name) {
    const states = skills.value ?? { registered: [name], active: /** @type {string[]} */ ([]) };
    /** @param {any} event */
    function change({ target: { checked } }) {
      states.active = [...states.active.filter((other) => other !== name), ...(checked ? [name] : [])];
      const path = `api/skills/${encodeURIComponent(name)}/${checked ? "activate" : "deactivate"}${query({ agent })}`;
      post(path)
        .catch(toast)
        .finally(() => skills.retry());
    }
    const input = {
      type: "checkbox",
      role: "switch",
      checked: states.active.includes(name),
      disabled: !me.has_tenant,
      change,
    };
    return h("label", { key: name, class: "switch" }, h("span", { class: "clip" }, name), h("input", input));
  }

  return ({ session, agent, run }) => {
    const tick = (/** @type {number} */ pause) => (document.hidden ? "" : `${run} ${Math.floor(Date.now() / pause)}`);
    skills.of(agent, () => get(`api/skills${query({ agent })}`), tick(WHILE_IDLE));
    if (me.user === null) files.of("tree", () => get("api/files/tree"), tick(run ? WHILE_RUNNING : WHILE_IDLE));
    /** @param {SessionSummary} chat */
    const chatEntry = (chat) =>
      h(
        "a",
        {
          key: chat.session,
          href: chatLink(chat.session),
          "aria-current": chat.session === session && "true",
          "data-status": statusOf(chat),
        },
        h("span", { class: "dot", title: words(statusOf(chat)) }),
        h("span", { class: "clip" }, chat.title || chat.session),
      );
    const more = chats.value?.next && h("a", { class: "muted", href: "#/sessions" }, "All sessions");
    return h(
      "aside",
      { class: "sidebar", "aria-label": "Chats, skills and files" },
      part("Chats", "chats", chats, chats.value?.sessions.map(chatEntry), "There are none yet."),
      h("div", { class: "chats" }, more),
      part(
        `Skills of ${agent}`,
        "skills",
        skills,
        skills.value?.registered.map((name) => skillSwitch(agent, name)),
        "It has none.",
      ),
      me.user === null &&
        part("Files", "files", files, files.value?.tree.map(fileEntry), "There are no files to show."),
    );
  };
});

/**
 * @param {string} title @param {string} kind @param {{ error?: Error }} source
 * @param {import("../dom.js").View[] | undefined} entries @param {string} otherwise
 */
function part(title, kind, { error }, entries, otherwise) {
  const nothing = entries
    ? h("p", { class: "muted" }, otherwise)
    : error && h("p", { class: "problem" }, error.message);
  return [h("h2", { key: kind }, title), h("div", { key: kind, class: kind }, entries?.length ? entries : nothing)];
}

/** @param {FileNode} node @returns {import("../dom.js").View} */
function fileEntry({ name, path, children }) {
  const label = h("span", { class: "clip" }, name);
  if (children) return disclosure({ key: path }, [icon("chevron"), label], () => children.map(fileEntry));
  return h("button", { key: path, title: path, click: () => showFile(path).catch(toast) }, icon("file"), label);
}

/** @param {string} path */
async function showFile(path) {
  /** @type {{ content: string, language: string }} */
  const { content, language } = await get(`api/files/content${query({ path })}`);
  const numbers = content
    .replace(/\n$/, "")
    .split("\n")
    .map((_, index) => index + 1);
  const close = h("button", { class: "quiet", title: "Close", click: closeDialog }, icon("close"));
  const view = modal(
    { label: path, kind: "file", isClosable: true },
    h("header", {}, h("code", { class: "clip" }, path), h("span", { class: "muted apart" }, language), close),
    h(
      "div",
      { class: "listing", tabindex: 0 },
      h("pre", { "aria-hidden": "true" }, numbers.join("\n")),
      h("pre", {}, content),
    ),
  );
  showDialog(() => view);
}
