// The menu, with the number of pending approvals and the choice of theme.

import { fill, h } from "./dom.js";
import { watchInbox } from "./inbox.js";
import { icon } from "./parts/icon.js";

const THEME = "greenroom.theme";

export function navigation() {
  const badge = h("span", { class: "badge", hidden: true });
  watchInbox((page) => {
    if (page instanceof Error) return;
    const pending = page.sessions.reduce((sum, session) => sum + session.pending.length, 0);
    badge.hidden = pending === 0;
    fill(badge, `${pending}${page.next ? "+" : ""}`);
  });
  const links = [
    link("chat", "Chat", "chat"),
    link("approvals", "Approvals", "approval", badge),
    link("sessions", "Sessions", "list"),
    link("recording", "Recordings", "upload"),
  ];
  const element = h(
    "nav",
    { "aria-label": "Pages" },
    h("div", { class: "brand" }, h("img", { src: "ui/icon.svg", alt: "" }), h("span", {}, "greenroom")),
    links,
    h(
      "a",
      { class: "apart", href: "openapi.json", target: "_blank", title: "API spec" },
      icon("code"),
      h("span", {}, "API spec"),
    ),
    themeButton(),
  );
  /** @param {string} page */
  const mark = (page) => links.forEach((link) => (link.ariaCurrent = link.hash === `#/${page}` ? "page" : null));
  return { element, mark };
}

/** @param {string} page @param {string} label @param {import("./parts/icon.js").IconName} symbol @param {Node} [extra] */
function link(page, label, symbol, extra) {
  return h("a", { href: `#/${page}`, title: label }, icon(symbol), h("span", {}, label), extra);
}

function themeButton() {
  const { dataset } = document.documentElement;
  dataset.theme = localStorage.getItem(THEME) ?? "";
  const click = () => {
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem(THEME, (dataset.theme = isDark ? "light" : "dark"));
  };
  return h("button", { click, title: "Switch theme" }, icon("theme"), h("span", {}, "Switch theme"));
}
