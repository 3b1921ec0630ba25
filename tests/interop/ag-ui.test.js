// AG-UI's own client, which also refuses events that are out of order.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { call, crash, cutAfter, timesAsked, timesPaid, until, url } from "./stage.js";

class Thread extends HttpAgent {
  events = [];

  constructor(text, options) {
    super({ url: `${url}/ag-ui/lead`, ...options });
    this.say(text);
  }

  say(content) {
    this.addMessage({ id: crypto.randomUUID(), role: "user", content });
  }

  /** Runs, and gives the last event. A stream that just stops is no success. */
  async go(parameters) {
    this.events = [];
    await this.runAgent(parameters, { onEvent: ({ event }) => void this.events.push(event) });
    assert.match(this.events.at(-1).type, /^RUN_(FINISHED|ERROR)$/);
    return this.events.at(-1);
  }

  resume(payload, status = "resolved") {
    return this.go({ resume: this.pendingInterrupts.map(({ id }) => ({ interruptId: id, status, payload })) });
  }

  /** Each message after the first, with a mark on those of workers. */
  get shown() {
    return this.messages.slice(1).map(({ content, toolCalls = [], subagentRunId }) => {
      const calls = toolCalls.map((made) => made.function.name);
      return [subagentRunId && ">", content.trim(), ...calls].filter(Boolean).join(" ");
    });
  }
}

const paid = (x, tool = "pay") => [`One moment. ${tool}`, x, `The result is ${x}.`];
const byCashier = (x, tool) => [
  "One moment. cashier",
  `The result is ${x}.`,
  ...paid(x, tool).map((line) => `> ${line}`),
  `The result is The result is ${x}..`,
];

test("text and calls stream, and the thread goes on", async () => {
  const thread = new Thread(call("pay", { x: "ag-1" }));
  assert.equal((await thread.go()).result, "The result is ag-1.");
  thread.say("Thank you.");
  await thread.go();
  assert.deepEqual([thread.shown, await timesPaid("ag-1")], [[...paid("ag-1"), "Thank you.", "Thank you."], 1]);
});

test("a worker is a sub-agent, and its approval is an interrupt that outlasts a crash", async () => {
  const thread = new Thread(call("cashier", { task: call("refund", { x: "ag-2" }) }));
  const [interrupt] = (await thread.go()).outcome.interrupts;
  const started = thread.events.find(({ type }) => type === "SUBAGENT_STARTED");
  assert.deepEqual([started.name, interrupt.subagentRunId], ["cashier", started.subagentRunId]);
  assert.equal(await timesPaid("ag-2"), 0);
  await crash("?now");
  assert.equal((await thread.resume({ approved: true })).outcome.type, "success");
  assert.deepEqual([thread.shown, await timesPaid("ag-2")], [byCashier("ag-2", "refund"), 1]);
  assert(!thread.events.some(({ type }) => ["TOOL_CALL_START", "MESSAGES_SNAPSHOT"].includes(type)));
});

test("a question is an interrupt, and a cancelled approval is a denial", async () => {
  const thread = new Thread(call("ask_user", { question: "Where?" }));
  assert.equal((await thread.go()).outcome.interrupts[0].message, "Where?");
  assert.equal((await thread.resume("Oslo")).result, "The result is Oslo.");
  thread.say(call("refund", { x: "ag-3" }));
  await thread.go();
  assert.match((await thread.resume(undefined, "cancelled")).result, /denied/);
  assert.equal(await timesPaid("ag-3"), 0);
});

test("the client declares a tool and runs it", async () => {
  const [thread, tools] = [new Thread(call("paint")), [{ name: "paint", description: "Paints the page." }]];
  const [toolCallId] = (await thread.go({ tools })).outcome.pendingToolCallIds;
  thread.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content: "blue" });
  await thread.go({ tools });
  assert.deepEqual(thread.shown, paid("blue", "paint"));
});

test("after a kill in a worker's answer, running again gets all of it and repeats no write", async (t) => {
  t.mock.method(console, "error", () => {});
  const [x, task] = ["ag-stall", call("pay", { x: "ag-stall" })];
  const thread = new Thread(call("cashier", { task }));
  const cut = assert.rejects(thread.go());
  await until(() => thread.messages.at(-1).content.startsWith("The"));
  await Promise.all([crash(), cut]);
  // The lead's answer quotes the worker's, so it stalls too.
  await crash();
  await thread.go();
  assert.deepEqual([thread.shown, await timesPaid(x), await timesAsked(task)], [byCashier(x), 1, 1]);
});

test("wherever a stream is cut, running again gives the same messages", async (t) => {
  t.mock.method(console, "error", () => {});
  for (let count = 0, fetch; !fetch || fetch.wasCut; count++) {
    fetch = cutAfter(count);
    const x = `ag-cut-${count}`;
    const thread = new Thread(call("cashier", { task: call("refund", { x }) }), { fetch });
    await thread.go().catch(() => thread.go());
    await thread.resume({ approved: true }).catch(() => thread.resume({ approved: true }));
    assert.deepEqual([thread.shown, await timesPaid(x)], [byCashier(x, "refund"), 1], x);
  }
});

test("a failed run is an error", async () => {
  assert.equal((await new Thread("fail").go()).code, "provider");
});
