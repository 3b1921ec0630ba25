// Images and PDFs. They are shown from bytes that the page has fetched itself, so it loads nothing from elsewhere.

import { request, sessionPath } from "../api.js";
import { component, h, redraw } from "../dom.js";
import { closeDialog, modal, showDialog } from "./dialog.js";
import { icon } from "./icon.js";
import { messageOf } from "./states.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
export const ATTACHABLE = [...IMAGES, "application/pdf"];

/** @param {string} name @param {string} url */
function enlarge(name, url) {
  const close = h("button", { class: "quiet apart", title: "Close", click: closeDialog }, icon("close"));
  const header = h("header", {}, h("span", { class: "clip" }, name), close);
  showDialog(() => modal({ label: name, kind: "file", isClosable: true }, header, h("img", { src: url, alt: name })));
}

export const attachment = component(
  (/** @type {{ name: string, type: string, load: () => Promise<Blob> }} */ { type, load }, signal) => {
    let [url, problem] = ["", ""];
    const isImage = IMAGES.includes(type);
    load()
      // A file's own type is never believed, or one could be opened as a page of this server.
      .then((bytes) => (url = URL.createObjectURL(new Blob([bytes], { type: isImage ? type : "application/pdf" }))))
      .catch((error) => (problem = messageOf(error)))
      .finally(() => (signal.aborted ? URL.revokeObjectURL(url) : redraw()));
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    return ({ name }) => {
      if (!url)
        return h("span", { class: "button attachment", title: problem }, icon(problem ? "alert" : "file"), name);
      if (!isImage) return h("a", { class: "button attachment", href: url, download: name }, icon("file"), name);
      return h(
        "button",
        { type: "button", class: "thumbnail", click: () => enlarge(name, url) },
        h("img", { src: url, alt: name }),
      );
    };
  },
);

/** @param {Media} media @param {number} index @param {unknown} key @param {() => Promise<Blob>} load */
function one({ media_type: type, url }, index, key, load) {
  const name = `attachment-${index + 1}.${type.split("/")[1]}`;
  if (!url || !/^https?:/.test(url)) return attachment({ key, name, type, load });
  const link = { class: "button attachment", href: url, title: url, target: "_blank", rel: "noopener noreferrer" };
  return h("a", link, icon("attach"), new URL(url).host);
}

/** @param {import("../dom.js").Child[]} all */
const row = (all) => all.length > 0 && h("div", { class: "attachments" }, all);

/** Attachments that are in a session's journal. @param {string} session @param {StoredMedia[]} all */
export const storedAttachments = (session, all) =>
  row(
    all.map((media, n) => {
      const place = `${media.position}/${media.index}`;
      return one(media, n, place, () => request(`${sessionPath(session)}/attachments/${place}`));
    }),
  );

/** Attachments whose bytes are at hand. @param {Media[]} all @param {(media: Media) => string} base64Of */
export const inlineAttachments = (all, base64Of) =>
  row(
    all.map((media, n) =>
      one(media, n, n, async () => new Blob([Uint8Array.from(atob(base64Of(media)), (c) => c.charCodeAt(0))])),
    ),
  );
