// Shows the page that the address names.

import { approvalsPage } from "./approvals.js";
import { chatPage } from "./chat/page.js";
import { fill, h } from "./dom.js";
import { navigation } from "./navigation.js";
import { emptyState, errorState } from "./parts/states.js";
import { sessionsPage } from "./sessions.js";
import { recordingPage } from "./trace/recording.js";
import { tracePage } from "./trace/session.js";

/** @type {Map<string, (visit: Visit) => Promise<HTMLElement> | HTMLElement>} */
const PAGES = new Map(
  Object.entries({
    chat: chatPage,
    approvals: approvalsPage,
    sessions: sessionsPage,
    trace: tracePage,
    recording: recordingPage,
  }),
);

const main = h("main", { tabindex: -1 });
const nav = navigation();
let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [path = "", query] = location.hash.split("?");
  const [, name = "", id = ""] = path.split("/");
  const page = PAGES.get(name || "chat");
  nav.mark(name === "trace" ? "sessions" : name || "chat");
  let content;
  try {
    content = await page?.({ id: decodeURIComponent(id), query: new URLSearchParams(query), signal });
  } catch (error) {
    content = errorState(error, show);
  }
  if (signal.aborted) return;
  fill(main, content ?? emptyState("alert", "There is no such page", "Choose one from the menu."));
  document.title = [main.querySelector("h1")?.textContent, "greenroom"].filter(Boolean).join(" · ");
  /** @type {HTMLElement} */ (main.querySelector("[autofocus]") ?? main).focus();
}

document.body.append(nav.element, main);
addEventListener("hashchange", show);
show();
