// A call that waits for a person. Once it is settled the card stays, at its size, and says what happened.

import { ApiError, get, post, sessionPath } from "../api.js";
import { micros, now } from "../clock.js";
import { component, h, redraw } from "../dom.js";
import { faultIn, fieldsOf, indented } from "../json.js";
import { connection } from "../live/topics.js";
import { icon } from "../parts/icon.js";
import { messageOf, relativeTime } from "../parts/states.js";
import { steady } from "../parts/steady.js";
import { argumentList, diff, escaped, revealed } from "../parts/text.js";
import { recall, remember } from "../storage.js";
import { outcome } from "./outcome.js";

/**
 * @typedef {object} Card
 * @property {string} session
 * @property {string | null} run
 * @property {HeldCall} held
 * @property {boolean} mayDecide
 * @property {boolean} [isGone] whether its session has been deleted
 * @property {() => unknown} [onSent] told when the call may have been settled from here
 */

/** A call's id comes back in a session that is made again, and a call can ask twice. The time tells those apart.
 * @param {string} session @param {HeldCall} held */
export const cardKey = (session, { request }) => `${session} ${request.call} ${request.requested_at}`;

/** What has become of a request, or null if its session is gone. @param {string} session @param {HeldCall} held */
export async function reread(session, { request }) {
  try {
    /** @type {{ held: HeldCall[] }} */
    const { held } = await get(`${sessionPath(session)}/approvals/${request.call}`);
    return held.find((each) => each.request.requested_at === request.requested_at) ?? null;
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  }
}

/** @param {Card} card */
export const heldCard = (card) => cardView({ ...card, key: cardKey(card.session, card.held) });

const cardView = component((/** @type {Card} */ first) => {
  const key = `card ${cardKey(first.session, first.held)}`;
  /** What has been typed: a reason or an answer, and other arguments. @type {{ text: string, edited: string | null }} */
  const draft = recall(key) ?? { text: "", edited: null };
  let [stage, problem, height, cameLate] = [/** @type {"open" | "sending" | "sent"} */ ("open"), "", 0, false];
  /** @type {HTMLElement | undefined} */
  let element;

  /** @param {Partial<typeof draft>} change */
  const edit = (change) => remember(key, Object.assign(draft, change));

  /**
   * @param {Card} card @param {string} route @param {object} fields
   * @param {string} written a further field whose JSON is sent as it was typed, so that no digit changes
   */
  async function send({ session, run, held, onSent }, route, fields, written = "") {
    if (stage !== "open") return;
    [stage, problem] = ["sending", ""];
    // The controls are about to go, and the keyboard must not fall to another card's.
    if (element?.contains(document.activeElement)) element.focus({ preventScroll: true });
    const { call, requested_at } = held.request;
    const body = JSON.stringify({ ...fields, run_id: run, requested_at }).replace(/}$/, () => `${written}}`);
    try {
      await post(`${sessionPath(session)}/${route}/${call}`, body);
      stage = "sent";
    } catch (error) {
      const isInDoubt = error instanceof ApiError && error.isInDoubt;
      cameLate = error instanceof ApiError && error.status === 409;
      const doubt =
        "No answer came, so this may or may not have arrived. If it did, this card will say so. Sending it again is safe.";
      [stage, problem] = ["open", isInDoubt ? doubt : `Nothing was changed: ${messageOf(error)}`];
    }
    onSent?.();
    redraw();
  }

  /** @param {Card} card @param {boolean} approved */
  function decide(card, approved) {
    const edited = approved ? draft.edited : null;
    const fault =
      edited !== null && (faultIn(edited) ?? (!edited.trimStart().startsWith("{") && "they must be an object"));
    if (fault) problem = `The arguments cannot be read: ${fault}`;
    else send(card, "approvals", { approved, reason: draft.text }, edited ? `,"arguments":${edited}` : "");
  }

  /** The server reads text as JSON where the request has a schema. @param {Card} card @param {string} output */
  const answer = (card, output) => output.trim() && send(card, "results", { output });

  /** @param {string} label @param {string} placeholder @param {() => unknown} onEnter */
  const textBox = (label, placeholder, onEnter) =>
    h("input", {
      "aria-label": label,
      placeholder,
      value: draft.text,
      input: (/** @type {any} */ event) => edit({ text: event.target.value }),
      keydown: (/** @type {KeyboardEvent} */ event) =>
        event.key === "Enter" && !event.isComposing && !event.repeat && onEnter(),
    });

  /** @param {Card} card */
  function approvalControls(card) {
    const toggle = () => edit({ edited: draft.edited === null ? escaped(indented(card.held.arguments_text)) : null });
    const approve = draft.edited === null ? "Approve" : "Approve as edited";
    return [
      textBox("Reason", "A reason, if you like. Enter denies with it.", () => draft.text.trim() && decide(card, false)),
      h(
        "button",
        { type: "button", class: "edit", click: toggle },
        icon("edit"),
        draft.edited === null ? "Edit" : "Undo edits",
      ),
      h(
        "button",
        steady(() => decide(card, false)),
        "Deny",
      ),
      h("button", { ...steady(() => decide(card, true)), class: "primary" }, icon("check"), approve),
    ];
  }

  /** @param {Card} card */
  function answerControls(card) {
    const { choices } = /** @type {{ choices?: unknown }} */ (Object(card.held.request.arguments));
    const offered = Array.isArray(choices) ? choices.filter((choice) => typeof choice === "string") : [];
    const decline = () => send(card, "results", { error: draft.text.trim() || "The person declined to answer." });
    return [
      textBox("Answer", card.held.request.schema ? "Your answer, as described above" : "Your answer", () =>
        answer(card, draft.text),
      ),
      offered.map((choice) =>
        h("button", { ...steady(() => answer(card, choice)), class: "choice" }, h("span", {}, revealed(choice))),
      ),
      h("button", steady(decline), "Decline"),
      h("button", { ...steady(() => answer(card, draft.text)), class: "primary" }, "Answer"),
    ];
  }

  /** @param {Card} card */
  function controls(card) {
    const { kind, approvers, expires_at } = card.held.request;
    if (expires_at && micros(expires_at) <= now())
      return h("p", { class: "outcome" }, "The time for this has run out.");
    if (stage === "sent")
      return h("p", { class: "outcome", role: "status" }, "Stored. Waiting for the run to take it.");
    const roles = (approvers ?? [kind === "result" ? "owner" : "approver"]).join(" or ");
    if (!card.mayDecide) return h("p", { class: "outcome muted" }, `This waits for someone with the role ${roles}.`);
    const disabled = connection.isLost || stage === "sending";
    return h(
      "fieldset",
      { class: "decision", disabled },
      kind === "result" ? answerControls(card) : approvalControls(card),
    );
  }

  /** @param {HeldCall} held @param {boolean} isOpen */
  function details({ request, arguments_text, settled }, isOpen) {
    const editor = {
      class: "text",
      "aria-label": "Arguments",
      spellcheck: "false",
      value: draft.edited,
      created: (/** @type {HTMLElement} */ area) => area.focus({ preventScroll: true }),
      input: (/** @type {any} */ event) => edit({ edited: event.target.value }),
    };
    // A plain question says all in its reason, and its choices are buttons.
    const isPlainQuestion =
      request.kind === "result" &&
      fieldsOf(arguments_text).every(([name]) => ["question", "choices"].includes(name)) &&
      request.tool === "ask_user";
    const isEdited = isOpen ? draft.edited !== null : Boolean(settled?.arguments_text);
    return [
      h(
        "p",
        { class: isPlainQuestion ? "question" : request.may_repeat ? "warning" : "muted" },
        revealed(request.reason),
      ),
      isOpen && draft.edited !== null ? h("textarea", editor) : !isPlainQuestion && argumentList(arguments_text),
      request.preview &&
        (isEdited ? h("p", { class: "muted" }, "There is no preview of edited arguments.") : diff(request.preview)),
      request.kind === "result" &&
        request.schema &&
        !isPlainQuestion &&
        argumentList(JSON.stringify({ "answer schema": request.schema })),
    ];
  }

  return (card) => {
    const { held, isGone } = card;
    const { kind, path, tool, expires_at } = held.request;
    const isOpen = !held.settled && !isGone;
    if (isOpen && stage === "open") height = element?.getBoundingClientRect().height ?? 0;
    if (!isOpen && recall(key)) remember(key, null);
    const what =
      kind === "result"
        ? isOpen
          ? "waits for the result of"
          : "asked for the result of"
        : isOpen
          ? "wants to call"
          : "asked to call";
    return h(
      "section",
      {
        class: "card",
        "aria-label": `${kind === "result" ? "Result" : "Approval"} of ${tool}`,
        "data-open": isOpen,
        tabindex: -1,
        style: { "min-height": isOpen && stage === "open" ? "" : `${height}px` },
        created: (/** @type {HTMLElement} */ node) => (element = node),
      },
      h(
        "header",
        {},
        icon(kind === "result" ? "question" : "approval"),
        h("h2", {}, `${path.join(" › ")} ${what} `, h("code", {}, revealed(tool))),
        isOpen && expires_at && h("span", { class: "expiry apart" }, "Expires ", relativeTime(micros(expires_at))),
      ),
      details(held, isOpen),
      isOpen && problem && h("p", { class: "problem", role: "alert" }, problem),
      isOpen ? controls(card) : outcome(held, isGone, cameLate),
    );
  };
});
