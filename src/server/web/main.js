// Shows the page that the address names.

import { agentsPage } from "./agents/page.js";
import { Loaded } from "./api.js";
import { chatPage } from "./chat/page.js";
import { h, mount, redraw } from "./dom.js";
import { inboxPage } from "./inbox/page.js";
import { currentVisit } from "./links.js";
import { connection } from "./live/topics.js";
import { identify } from "./me.js";
import { navigation } from "./navigation.js";
import { openDialog } from "./parts/dialog.js";
import { icon } from "./parts/icon.js";
import { emptyState, errorState, toastView } from "./parts/states.js";
import { sessionsPage } from "./sessions/page.js";
import { tokenDialog } from "./token.js";
import { recordingPage } from "./trace/recording.js";
import { tracePage } from "./trace/session.js";
import { usagePage } from "./usage/page.js";

const PAGES = new Map(
  Object.entries({
    chat: chatPage,
    inbox: inboxPage,
    // The inbox's address in release 0.1, which people have in their bookmarks.
    approvals: inboxPage,
    sessions: sessionsPage,
    agents: agentsPage,
    usage: usagePage,
    trace: tracePage,
    recording: recordingPage,
  }),
);

/** @type {Loaded<boolean>} */
const identity = new Loaded();
let shown = "";

function lostNotice() {
  const text = "The connection to the server is lost, so this page may be out of date. Reconnecting.";
  return h("div", { class: "lost", role: "alert" }, icon("alert"), `${text} ${connection.reason}`);
}

/** Names the page that has just been drawn, and gives it the keyboard if it is new. @param {string} key */
function announce(key) {
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  const title = [main.querySelector("h1")?.textContent, "greenroom"].filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;
  if (shown && key !== shown && !main.contains(document.activeElement)) main.focus();
  shown = key;
}

function view() {
  const visit = currentVisit();
  const { value: isKnown, error } = identity.of("me", () => identify().then(() => true));
  const [page, key] = [PAGES.get(visit.page), `${visit.page}/${visit.id}`];
  const missing = emptyState("alert", "There is no such page", "Choose one from the menu.");
  queueMicrotask(() => announce(key));
  return [
    isKnown && navigation({ page: visit.page }),
    h(
      "main",
      { tabindex: -1 },
      isKnown ? (page?.({ ...visit, key }) ?? missing) : error && errorState(error, () => identity.retry()),
      connection.isLost && lostNotice(),
      toastView(),
    ),
    openDialog(),
    tokenDialog(),
  ];
}

document.body.replaceChildren();
mount(document.body, view);
for (const change of ["hashchange", "resize"]) addEventListener(change, () => redraw());
// Ages and countdowns move by themselves.
setInterval(redraw, 1000);
