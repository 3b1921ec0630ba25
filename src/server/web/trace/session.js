// The trace of a stored session, live.

import { follow, get, post, request, sessionPath } from "../api.js";
import { h } from "../dom.js";
import { chatLink } from "../links.js";
import { approvalCard } from "../parts/approval.js";
import { icon } from "../parts/icon.js";
import { action, connectionNotice, toast } from "../parts/states.js";
import { viewer } from "./viewer.js";

/** @param {Visit} visit @returns {Promise<HTMLElement>} */
export function tracePage(visit) {
  const [session, path, offline] = [visit.id, sessionPath(visit.id), connectionNotice()];

  async function download() {
    const href = URL.createObjectURL(await (await request(`${path}/recording`)).blob());
    h("a", { href, download: `${session}.jsonl` }).click();
    URL.revokeObjectURL(href);
  }

  /** @type {import("./viewer.js").Source} */
  const source = {
    name: session,
    isLive: true,
    buttons: [
      offline,
      action({}, download, icon("download"), "Export"),
      h("a", { class: "button", href: chatLink(session) }, icon("chat"), "Chat"),
    ],
    detail: (step) => get(`${path}/steps/${step}`),
    diagnose: (run) => post(`${path}/diagnosis?run=${run}`),
    fork: async (turn) => void (location.hash = chatLink((await post(`${path}/forks`, { turn })).session)),
    async approval(step) {
      const pending = /** @type {Pending[]} */ ((await get(path)).pending).find(({ call }) => call === step.call);
      return pending && approvalCard(session, pending);
    },
  };

  return new Promise((resolve, reject) => {
    /** @type {ReturnType<typeof viewer> | undefined} */
    let shown;
    /** @param {string} name @param {Trace} trace */
    function onEvent(name, trace) {
      if (shown) shown.update(trace, name === "trace");
      else resolve((shown = viewer(source, trace, visit)).element);
    }
    /** @param {boolean} connected */
    function onConnection(connected) {
      offline.hidden = connected;
      if (!connected) reject(new Error("The server cannot be reached, or is too busy."));
    }
    follow(`${path}/trace/events`, visit.signal, onEvent, onConnection).catch((error) => {
      offline.hidden = true;
      (shown ? toast : reject)(error);
    });
  });
}
