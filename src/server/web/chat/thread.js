// A session's events as a conversation.

import { post, sessionPath } from "../api.js";
import { fill, h, oncePerFrame } from "../dom.js";
import * as format from "../format.js";
import { refreshInbox } from "../inbox.js";
import { traceLink } from "../links.js";
import { approvalCard } from "../parts/approval.js";
import { Markdown } from "../parts/markdown.js";
import { action } from "../parts/states.js";
import { plainText, wordsOf } from "../parts/text.js";
import { Call } from "./call.js";

const ROOT = "0.0";
const RESUMABLE = ["provider", "crashed", "definition"];
const refreshInboxSoon = oncePerFrame(refreshInbox);

export class Thread {
  #log = h("div", { class: "thread", role: "log" });
  #queue = h("div", { class: "thread queue" });
  #thinking = h("div", { class: "thinking", hidden: true }, "Thinking");
  element = h("div", { class: "column" }, this.#log, this.#thinking, this.#queue);
  /** The root's turn in progress. @type {Markdown | null} */
  #reply = null;
  #hasReplied = false;
  /** @type {Map<string, Call>} */
  #calls = new Map();
  /** The call that each worker serves. @type {Map<string, Call>} */
  #openers = new Map();
  /** What goes once its call is decided, or its run starts or carries on. @type {Map<string, HTMLElement>} */
  #passing = new Map();

  /**
   * @param {string} session
   * @param {{ onAgent: (name: string) => void, onBusy: (busy: boolean) => void, onFiles: () => void }} listeners
   */
  constructor(session, listeners) {
    this.session = session;
    this.listeners = listeners;
  }

  /** @param {string} name @param {any} data */
  take(name, data) {
    if (name === "entry") this.#takeEntry(data);
    else if (name === "progress") this.#calls.get(data.call)?.mark("running", data.text);
    else if (name === "text" && data.member === ROOT) this.#openReply().text += data.text;
    else if (name === "discard" && data.member === ROOT) this.discard();
  }

  /** Drops the text of the turn in progress. */
  discard() {
    this.#reply?.element.remove();
    this.#reply = null;
  }

  #openReply() {
    this.#thinking.hidden = true;
    if (!this.#reply) this.#log.append((this.#reply = new Markdown()).element);
    return this.#reply;
  }

  /** @param {string} text */
  #say(text) {
    if (text) this.#openReply().text = text;
    this.#reply = null;
  }

  /** @param {Entry} entry */
  #takeEntry(entry) {
    switch (entry.type) {
      case "replied":
        if (!entry.member) this.#say(wordsOf(entry.parts));
        entry.parts
          .filter((part) => part.type === "call")
          .forEach((call, index) => this.#addCall(entry, index, call.name, call.arguments));
        break;
      case "step_opened":
        this.#addCall(entry, 0, entry.key, entry.input.text);
        break;
      case "run_started": {
        const opener = entry.opener && this.#calls.get(entry.opener.call);
        if (entry.member && opener) this.#openers.set(entry.member, opener);
        break;
      }
      case "paused":
      case "resumed":
        this.#openers.get(entry.member ?? ROOT)?.mark(entry.type === "paused" ? "waiting" : "running");
        break;
      case "call_started":
        this.#calls.get(entry.call)?.start(entry.at);
        break;
      case "approval_requested":
        this.#calls.get(entry.call)?.mark("waiting");
        refreshInboxSoon();
        this.#passing.set(entry.call, this.#log.appendChild(approvalCard(this.session, entry)));
        break;
      case "call_parked": {
        const { result, delivery } = entry.on === "time" ? {} : entry.on;
        if (!delivery) this.#calls.get(entry.call)?.mark(result ? "waiting" : "sleeping");
        if (!result) break;
        refreshInboxSoon();
        this.#passing.set(entry.call, this.#log.appendChild(approvalCard(this.session, result)));
        break;
      }
      case "call_woken":
      case "approval_decided":
        this.#drop(entry.call);
        break;
      case "call_finished":
        this.#drop(entry.call);
        this.#calls.get(entry.call)?.finish(entry.at, entry.result);
        break;
    }
    if (!entry.member) this.#takeRootEntry(entry);
  }

  /** @param {Entry} entry */
  #takeRootEntry(entry) {
    switch (entry.type) {
      case "run_queued":
        this.#passing.set(entry.request.run, this.#queue.appendChild(said(entry.request.input, "Queued")));
        break;
      case "run_withdrawn":
        this.#drop(entry.run);
        break;
      case "run_started":
        this.#drop(entry.request.run);
        this.#log.append(said(entry.request.input));
        this.listeners.onAgent(entry.request.agent);
        this.#begin();
        break;
      case "run_reopened":
        this.#begin();
        break;
      case "steered":
        this.#log.append(said(entry.input, "Steering"));
        break;
      case "turn_started":
        this.#thinking.hidden = false;
        break;
      case "replied":
        [this.#thinking.hidden, this.#hasReplied] = [true, true];
        break;
      case "turn_retried":
        this.#log.append(note(`Retrying: ${entry.reason}`));
        break;
      case "corrected":
        this.#log.append(note("That answer was not accepted, and was sent back."));
        break;
      case "restarted":
        this.#log.append(note(`Picked up again: ${entry.reason}`));
        break;
      case "compacted":
        this.#log.append(note("The history was shortened to fit the model's window."));
        break;
      case "run_finished":
        this.#end(entry);
        break;
      case "history_replaced":
        if (entry.origin !== "checkpoint") this.#replace(entry);
        break;
    }
  }

  /** @param {string} key */
  #drop(key) {
    this.#passing.get(key)?.remove();
    this.#passing.delete(key);
  }

  /** @param {Entry} entry @param {number} index @param {string} tool @param {string} input */
  #addCall(entry, index, tool, input) {
    const call = new Call(tool, input);
    this.#calls.set(`${entry.position}.${index}`, call);
    (this.#openers.get(entry.member ?? ROOT)?.workers ?? this.#log).append(call.element);
  }

  #begin() {
    this.#drop("resume");
    this.#hasReplied = false;
    this.listeners.onBusy(true);
  }

  /** @param {Entry & { type: "run_finished" }} entry */
  #end({ run, outcome, usage }) {
    [this.#thinking.hidden, this.#reply] = [true, null];
    if (outcome === "cancelled") {
      this.#log.append(note("Stopped."));
    } else if ("failed" in outcome) {
      const { kind, message } = outcome.failed;
      const failure = h(
        "div",
        { class: "failure" },
        h("b", {}, `The run failed: ${format.words(kind).toLowerCase()}`),
        h("p", {}, message),
      );
      const resume = () => post(`${sessionPath(this.session)}/resume`);
      if (RESUMABLE.includes(kind)) this.#passing.set("resume", failure.appendChild(action({}, resume, "Resume")));
      this.#log.append(failure);
    } else if (!this.#hasReplied) {
      if (typeof outcome.completed === "string") this.#say(outcome.completed);
      else this.#log.append(plainText(format.text(outcome.completed)));
    }
    const used = [format.plural(usage.total_tokens, "token"), usage.cost_usd && format.cost(usage.cost_usd)].filter(
      Boolean,
    );
    this.#log.append(
      h("footer", {}, `${used.join(" · ")} · `, h("a", { href: traceLink(this.session, run) }, "View trace")),
    );
    this.listeners.onBusy(false);
    if (usage.tool_calls > 0) this.listeners.onFiles();
  }

  /** @param {Entry & { type: "history_replaced" }} entry */
  #replace({ origin, agent, messages }) {
    fill(this.#log);
    for (const message of messages) {
      if ("user" in message) this.#log.append(said(message.user));
      if (!("assistant" in message)) continue;
      this.#say(wordsOf(message.assistant));
      const tools = message.assistant.flatMap((part) => (part.type === "call" ? [part.name] : []));
      if (tools.length > 0) this.#log.append(note(`Called ${tools.join(", ")}`));
    }
    const source = typeof origin === "object" && origin.fork.session;
    this.#log.append(
      source
        ? note("Forked from ", h("a", { href: traceLink(source) }, source), ". Write what should happen next.")
        : note("The history was cleared."),
    );
    this.listeners.onAgent(agent);
  }
}

/** @param {Content} input @param {string} [label] */
function said({ text, media = [] }, label) {
  const about = [label, media.length > 0 && format.plural(media.length, "attachment")].filter(Boolean).join(" · ");
  return h("div", { class: "said" }, about && h("small", {}, about), text);
}

/** @param {import("../dom.js").Child[]} text */
const note = (...text) => h("p", { class: "note" }, text);
