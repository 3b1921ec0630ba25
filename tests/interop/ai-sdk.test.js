// The class behind `useChat`, from the `ai` package.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { call, crash, cutAfter, timesAsked, timesPaid, until, url } from "./stage.js";

class Chat extends AbstractChat {
  constructor(options) {
    const state = {
      status: "ready",
      messages: [],
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: (value) => structuredClone(value),
    };
    super({
      state,
      transport: new DefaultChatTransport({ api: `${url}/ai-sdk/lead` }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
      ...options,
    });
  }

  /** The last message's text, and the state of each of its calls. */
  get shown() {
    const parts = this.lastMessage.parts.filter((part) => part.type !== "step-start");
    return parts.map((part) => part.text ?? `${part.type}: ${part.state}`);
  }

  async decide(approved) {
    const { id } = this.lastMessage.parts.find((part) => part.state === "approval-requested").approval;
    await this.addToolApprovalResponse({ id, approved });
  }

  async answered() {
    await until(() => this.error || (this.status === "ready" && this.shown.at(-1).startsWith("The result")));
    assert.ifError(this.error);
  }
}

const paid = (x, tool = "pay") => ["One moment.", `tool-${tool}: output-available`, `The result is ${x}.`];

test("text and calls stream, and the chat goes on", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: call("pay", { x: "ai-1" }) });
  assert.deepEqual(chat.shown, paid("ai-1"));
  await chat.sendMessage({ text: "Thank you." });
  assert.deepEqual([chat.shown, chat.messages.length, await timesPaid("ai-1")], [["Thank you."], 4, 1]);
});

test("an approval outlasts a crash, and carries on the same message", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: call("refund", { x: "ai-2" }) });
  assert.deepEqual([chat.shown, await timesPaid("ai-2")], [["One moment.", "tool-refund: approval-requested"], 0]);
  await crash("?now");
  await chat.decide(true);
  await chat.answered();
  assert.deepEqual([chat.shown, chat.messages.length, await timesPaid("ai-2")], [paid("ai-2", "refund"), 2, 1]);
});

test("a worker's call is denied", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: call("cashier", { task: call("refund", { x: "ai-3" }) }) });
  await chat.decide(false);
  await chat.answered();
  assert.deepEqual(chat.shown.slice(1, -1), ["tool-cashier: output-available", "tool-refund: output-denied"]);
  assert.equal(await timesPaid("ai-3"), 0);
});

test("the page runs its own tool once, and none of the server's", async () => {
  const ran = [];
  const chat = new Chat({
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      ran.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: "Oslo" });
    },
  });
  await chat.sendMessage({ text: call("pay", { x: "ai-4" }) });
  await chat.sendMessage({ text: call("locate") });
  await chat.answered();
  assert.deepEqual([chat.shown, ran], [paid("Oslo", "locate"), ["locate"]]);
});

for (const [name, other] of [
  ["a worker's approval", call("cashier", { task: call("refund", { x: "ai-6" }) })],
  ["an approval", call("refund", { x: "ai-7" })],
]) {
  test(`a question and ${name} in one turn are both posted, the approval as early as it can be`, async () => {
    const chat = new Chat();
    await chat.sendMessage({ text: `${call("ask_user", { question: "Where?" })}\n${other}` });
    const open = (holds) => chat.status === "ready" && chat.lastMessage.parts.find(holds);
    await until(async () => {
      const question = open((part) => part.state === "input-available" && !part.providerExecuted);
      if (open((part) => part.state === "approval-requested")) await chat.decide(true);
      else if (question)
        await chat.addToolOutput({ tool: "ask_user", toolCallId: question.toolCallId, output: "Oslo" });
      return chat.shown.at(-1).startsWith("The result");
    });
    await chat.answered();
    assert.equal(chat.shown.filter((part) => part.includes("ask_user")).join(), "tool-ask_user: output-available");
  });
}

test("a page that is loaded again is asked again", async () => {
  const first = new Chat();
  await first.sendMessage({ text: call("refund", { x: "ai-5" }) });
  const chat = new Chat({ id: first.id });
  await chat.resumeStream();
  await chat.decide(true);
  await chat.answered();
  assert.deepEqual(chat.shown, paid("ai-5", "refund"));
  await chat.resumeStream();
  assert.deepEqual([chat.shown, chat.messages.length], [paid("ai-5", "refund"), 1]);
});

for (const [how, recover] of Object.entries({
  regenerate: (chat) => chat.regenerate(),
  sendMessage: (chat) => chat.sendMessage(),
  async resumeStream(chat) {
    await until(async () => (await (await fetch(`${url}/api/sessions/${chat.id}`)).json()).status === "completed");
    await chat.resumeStream();
  },
})) {
  test(`after a kill in mid-answer, ${how} gets the whole answer and repeats no write`, async () => {
    const [chat, x] = [new Chat(), `ai-stall-${how}`];
    const sent = chat.sendMessage({ text: call("pay", { x }) });
    await until(() => chat.lastMessage?.parts.at(-1)?.text?.startsWith("The"));
    await Promise.all([crash(), sent]);
    assert.equal(chat.status, "error");
    await recover(chat);
    await chat.answered();
    assert.deepEqual([chat.shown, chat.messages.length], [paid(x), 2]);
    assert.deepEqual([await timesPaid(x), await timesAsked(call("pay", { x }))], [1, 1]);
  });
}

test("wherever a stream is cut, sending again gives the same message", async () => {
  for (let count = 0, fetch; !fetch || fetch.wasCut; count++) {
    fetch = cutAfter(count);
    const x = `ai-cut-${count}`;
    const transport = new DefaultChatTransport({ api: `${url}/ai-sdk/lead`, fetch });
    const chat = new Chat({ transport, sendAutomaticallyWhen: undefined });
    await chat.sendMessage({ text: call("refund", { x }) });
    if (chat.error) await chat.sendMessage();
    await chat.decide(true);
    await chat.sendMessage();
    if (chat.error) await chat.sendMessage();
    assert.deepEqual([chat.error, chat.shown, await timesPaid(x)], [undefined, paid(x, "refund"), 1], x);
  }
});

test("a failed run is an error", async () => {
  const chat = new Chat();
  await chat.sendMessage({ text: "fail" });
  assert.match(chat.error.message, /400/);
});
