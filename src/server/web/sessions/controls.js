// What any page says of a session's state, and what can be done about it.

import { get, post, query, randomId, request, sessionPath } from "../api.js";
import { micros } from "../clock.js";
import { h } from "../dom.js";
import { fromNow, plural } from "../format.js";
import { faultIn } from "../json.js";
import { me } from "../me.js";
import { askWith } from "../parts/dialog.js";
import { icon } from "../parts/icon.js";
import { statusPill, toast } from "../parts/states.js";
import { action } from "../parts/steady.js";

const RESUMABLE = ["provider", "crashed", "definition", "damaged"];

/** @type {Record<string, string>} */
const CAUSES = {
  definition: "Stopped by a deploy",
  crashed: "Stopped after repeated crashes",
  damaged: "Set aside as damaged",
};

/** @param {SessionSummary} summary */
export const isActive = ({ status }) => ["running", "waiting", "sleeping"].includes(status);

/** What matters most to a person comes first: a run with a busy worker may still need them. @param {SessionSummary} summary */
export const statusOf = ({ problem, pending, status, run_id }) =>
  problem ? "stopped" : pending.length > 0 ? "waiting" : run_id ? status : "idle";

/** @param {SessionSummary} summary */
export const sessionPill = (summary) => statusPill(statusOf(summary));

/** `instance:AGENT:NAME` as its address, and any other id as it is. @param {string} session */
export function addressOf(session) {
  const [prefix, ...parts] = session.split(":");
  return prefix === "instance" ? parts.slice(0, 2).join("/").replaceAll("%3A", ":").replaceAll("%25", "%") : session;
}

/** What a session is waiting for, in words. @param {SessionSummary} summary */
export function waitingFor({ pending, signals, asking, queued, wake_at, status, problem }) {
  const parts = [
    problem && (CAUSES[problem.kind] ?? CAUSES.definition),
    ...pending.map(({ kind, tool }) =>
      kind === "result" ? `Waits for the result of ${tool}` : `Waits for approval of ${tool}`,
    ),
    ...signals.map((name) => `Waits for the signal ${name}`),
    ...asking.map((session) => `Waits for ${addressOf(session)}`),
    wake_at && pending.length === 0 && status !== "running" && `Wakes ${fromNow(micros(wake_at))}`,
    queued > 0 && `${plural(queued, "input")} queued`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} session */
export async function resume(session) {
  /** @type {{ error: Failure | null, status: string }} */
  const { error, status } = await get(sessionPath(session));
  if (status === "failed" && error && !RESUMABLE.includes(error.kind)) {
    throw new Error(`This run cannot be resumed, so give the session new input. It failed with: ${error.message}`);
  }
  await post(`${sessionPath(session)}/resume`);
}

/** Stops one run. Input that waits behind it stays. @param {string} session @param {string | null} run */
export const cancel = (session, run) => post(`${sessionPath(session)}/runs/${run}/cancel`);

/** Resume and Cancel, as far as they apply. @param {SessionSummary} summary @param {boolean} isCompact */
export function runButtons(summary, isCompact = false) {
  const { session, title, run_id, status, problem } = summary;
  const confirm = () =>
    askWith({
      title: "Cancel this run?",
      text: `The run of “${title || session}” stops, with all its workers. What it has done stays done, and queued input goes next.`,
      action: "Cancel the run",
      isFinal: true,
      run: () => cancel(session, run_id),
    });
  /** @param {"resume" | "stop"} symbol @param {string} label @param {() => unknown} work */
  const button = (symbol, label, work) =>
    isCompact ? action({ class: "quiet", title: label }, work, icon(symbol)) : action({}, work, icon(symbol), label);
  return [
    (status === "failed" || problem) && button("resume", "Resume", () => resume(session)),
    isActive(summary) && button("stop", "Cancel", confirm),
  ];
}

/** @param {SessionSummary} summary */
export function askToDelete(summary) {
  const { session, title, wake_at, problem } = summary;
  const hasWork = isActive(summary) || Boolean(wake_at);
  // A session that was shown as finished is deleted only if it still is.
  const condition = query({ if_idle: !hasWork && problem?.kind !== "damaged" });
  askWith({
    title: "Delete this session?",
    text: `“${title || session}” is deleted with its trace and its record of decisions.${hasWork ? " It still has work, which is stopped." : ""}`,
    action: "Delete",
    isFinal: true,
    run: () => request(`${sessionPath(session)}${condition}`, { method: "DELETE" }),
  });
}

/** Gives the same key for the same words, so that trying again after a lost answer sends nothing twice. */
export function keyForEachText() {
  let [text, key] = ["", ""];
  return (/** @type {unknown} */ values) => {
    if (JSON.stringify(values) !== text) [text, key] = [JSON.stringify(values), randomId()];
    return key;
  };
}

/** @param {SessionSummary} summary */
export function signalButton({ session, signals }) {
  const keyOf = keyForEachText();
  const ask = () =>
    askWith({
      title: `Send a signal to ${addressOf(session)}`,
      text: "It ends one wait for a signal of its name. If nothing waits for it yet, it is kept until something does.",
      fields: [
        { name: "name", label: "Name", value: signals[0], required: true },
        { name: "data", label: "Data, as JSON", isLong: true },
      ],
      action: "Send",
      async run({ name = "", data = "" }) {
        const fault = data.trim() && faultIn(data);
        if (fault) throw new Error(`The data is not JSON: ${fault}`);
        await post(`${sessionPath(session)}/signals/${encodeURIComponent(name)}`, data.trim(), {
          key: keyOf([name, data]),
        });
        toast("The signal is stored.");
      },
    });
  return (me.has_tenant || me.owner_signals.length > 0) && h("button", { click: ask }, icon("signal"), "Signal");
}

/** Why a session cannot go on, with the ways out. @param {SessionSummary} summary @param {boolean} isPast */
export function problemNotice(summary, isPast = false) {
  const { problem } = summary;
  if (!problem) return null;
  const cause = CAUSES[problem.kind] ?? CAUSES.definition;
  const remove = h("button", { click: () => askToDelete(summary) }, icon("trash"), "Delete");
  return h(
    "section",
    { class: "card stopped", "aria-label": cause, "data-open": !isPast },
    h("header", {}, icon("alert"), h("h2", {}, `${cause}: ${summary.agent}`)),
    h("p", {}, problem.message),
    isPast
      ? h("p", { class: "outcome", role: "status" }, "This session is no longer stopped.")
      : h("div", { class: "decision" }, remove, runButtons(summary)),
  );
}
