// The token that a person signs in with. Their open tabs share it.

import { h, redraw } from "./dom.js";
import { modal } from "./parts/dialog.js";
import { forgetDrafts } from "./storage.js";

const KEY = "greenroom.token";
/** Changes with every sign-out, for the tabs that were asleep or closed at the time. */
const EPOCH = "greenroom.epoch";
const tabs = new BroadcastChannel(`greenroom ${location.pathname}`);

/** @type {{ refused: string | null, done: Promise<void>, resolve: () => void } | null} */
let asking = null;

let isSignedIn = false;

export const noteSignedIn = () => (isSignedIn = true);

const epoch = () => localStorage.getItem(EPOCH) ?? "";

export function storedToken() {
  if (sessionStorage.getItem(KEY) && sessionStorage.getItem(EPOCH) !== epoch()) sessionStorage.clear();
  return sessionStorage.getItem(KEY);
}

/** Resolves once there is another token than the one that was `refused`. @param {string | null} refused */
export async function askForToken(refused) {
  if (refused !== storedToken()) return;
  if (!asking) {
    let resolve = () => {};
    const done = new Promise((ready) => (resolve = () => ready(undefined)));
    asking = { refused, done, resolve };
    tabs.postMessage({ wanted: true });
    redraw();
  }
  await asking.done;
}

/** @param {string} token */
function accept(token) {
  sessionStorage.setItem(KEY, token);
  sessionStorage.setItem(EPOCH, epoch());
  // It may be another person's, so nothing that the page showed or was about to send carries over to them.
  if (isSignedIn) return location.reload();
  asking?.resolve();
  asking = null;
  redraw();
}

/** Signs every tab out, and drops what they have kept. */
export async function signOut() {
  localStorage.setItem(EPOCH, String(Date.now()));
  tabs.postMessage({ signOut: true });
  await forgetDrafts();
  leave();
}

function leave() {
  sessionStorage.clear();
  location.replace(location.pathname);
}

tabs.addEventListener("message", ({ data }) => {
  if (data.signOut) leave();
  else if (data.wanted && storedToken() && !asking) tabs.postMessage({ token: storedToken() });
  else if (data.token && asking && data.token !== asking.refused) accept(data.token);
});

export function tokenDialog() {
  if (!asking) return null;
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    const token = String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")).trim();
    tabs.postMessage({ token });
    accept(token);
  }
  const field = { name: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" };
  return modal(
    { label: "Sign in", kind: "sign-in", key: `token ${asking.refused}` },
    h(
      "form",
      { submit },
      h("h2", { class: "brand" }, h("img", { src: "ui/icon.svg", alt: "" }), "Sign in to greenroom"),
      h("p", { class: "muted" }, "Paste your access token, or the server's ", h("code", {}, "GREENROOM_TOKEN"), "."),
      h("label", {}, "Token", h("input", field)),
      asking.refused && h("p", { class: "problem", role: "alert" }, "That token was refused."),
      h("button", { class: "primary" }, "Connect"),
    ),
  );
}
