// The menu, with the number of things that need a person, and who that person is.

import { query } from "./api.js";
import { component, h } from "./dom.js";
import { INBOX } from "./inbox/page.js";
import { Topic } from "./live/topics.js";
import { me } from "./me.js";
import { askWith } from "./parts/dialog.js";
import { icon } from "./parts/icon.js";
import { signOut, storedToken } from "./token.js";

const THEME = "greenroom.theme";
const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem(THEME) ?? "";

function switchTheme() {
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (dataset.theme = isDark ? "light" : "dark"));
}

function switchTenant() {
  askWith({
    title: "Switch tenant",
    text: "The console shows one tenant at a time. Leave the name empty for the default one.",
    fields: [{ name: "tenant", label: "Tenant", value: me.tenant }],
    action: "Switch",
    run: ({ tenant }) => location.assign(`${location.pathname}${query({ tenant })}#/inbox`),
  });
}

/** @type {Record<string, string>} */
const SECTIONS = { trace: "sessions", approvals: "inbox" };

export const navigation = component((/** @type {{ page: string }} */ _, signal) => {
  /** @type {Topic<Inbox>} */
  const inbox = new Topic(signal).of(INBOX);

  function badge() {
    const { calls = [], stopped = [], next = null } = inbox.value ?? {};
    const waiting = calls.filter((call) => call.may_decide).length + stopped.length;
    return waiting > 0 && h("span", { class: "badge" }, `${waiting}${next ? "+" : ""}`);
  }

  /** @param {import("./parts/icon.js").IconName} symbol @param {string} label @param {() => unknown} click */
  const button = (symbol, label, click) =>
    h("button", { title: label, click }, icon(symbol), h("span", { class: "label clip" }, label));

  return ({ page }) => {
    /** @param {string} to @param {string} label @param {import("./parts/icon.js").IconName} symbol */
    const link = (to, label, symbol) =>
      h(
        "a",
        { href: `#/${to}`, title: label, "aria-current": to === (SECTIONS[page] ?? page) && "page" },
        icon(symbol),
        h("span", { class: "label" }, label),
        to === "inbox" && badge(),
      );
    return h(
      "nav",
      { "aria-label": "Pages" },
      h(
        "div",
        { class: "brand" },
        h("img", { src: "ui/icon.svg", alt: "" }),
        h("span", { class: "label" }, "greenroom"),
      ),
      link("chat", "Chat", "chat"),
      link("inbox", "Inbox", "approval"),
      link("sessions", "Sessions", "list"),
      link("agents", "Agents", "workflow"),
      link("usage", "Usage", "chart"),
      link("recording", "Recordings", "upload"),
      h(
        "a",
        { class: "apart", href: "openapi.json", target: "_blank", title: "API spec" },
        icon("code"),
        h("span", { class: "label" }, "API spec"),
      ),
      me.has_all_tenants && button("tenant", `Tenant: ${me.tenant || "default"}`, switchTenant),
      button("theme", "Switch theme", switchTheme),
      storedToken() && button("leave", `Sign out ${me.user ?? ""}`.trim(), signOut),
    );
  };
});
