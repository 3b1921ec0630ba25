// Every page, on the demo. Nothing but the keyboard is used.

import assert from "node:assert/strict";
import { test } from "node:test";
import { gone, keyboardOf } from "./keyboard.js";
import { button, inspect, launch, link, serve, shows } from "./stage.js";

const MARKUP = '<b>twice</b> <img src="statement.png" onerror="alert(1)">';

test("a person works with the demo's agents", async (t) => {
  const [{ url }, open] = await Promise.all([serve(t, ["--demo"]), launch(t)]);
  const page = await open(t, url);
  const inspector = page.getByRole("complementary", { name: "Step" });
  const { press, type } = keyboardOf(page);
  const [dialog, tree] = [page.getByRole("dialog"), page.getByRole("tree")];
  const selected = (name) => page.getByRole("treeitem", { name, selected: true });

  /** Finds a step with the filter, and selects it. */
  async function select(words, name) {
    await type(page.getByRole("searchbox"), words);
    await press(
      tree,
      async () => (await page.keyboard.press("End"), assert.ok(await selected(name).isVisible())),
      "End",
    );
  }

  await t.test("they chat, and approve a worker's call", async () => {
    // The demo's own run edits the same file, so it gets as far as its approval first.
    await link(page, "Inbox 2").waitFor();
    await page.getByRole("heading", { name: "Talk to lead" }).waitFor();
    await page.keyboard.type("Why are orders charged twice?\n");
    await page.getByRole("heading", { name: "lead › engineer wants to call deploy" }).waitFor();
    assert.equal(await page.locator(".diff .added").textContent(), '+        key = f"order-{order.id}"\n');
    await inspect(page, "chat-approval");
    await press(button(page, "Approve"), "The call ran.");
    await page.getByRole("cell", { name: "3 customers report two equal charges" }).waitFor();
    await press(page.locator("summary").filter({ hasText: "search_tickets" }), MARKUP);
    assert.equal(await page.locator("main").locator("img, .text b").count(), 0);
    const skill = page.getByRole("switch", { name: "postmortem" });
    const wasOn = await skill.isChecked();
    await press(skill, async () => assert.equal(await skill.isChecked(), !wasOn), "Space");
    await press(page.locator(".files summary").filter({ hasText: "src" }), button(page, "charge.py"));
    await press(button(page, "charge.py"), dialog.getByText("def charge"));
    await inspect(page, "file");
    await press(button(dialog, "Close"), gone(dialog));
  });

  await t.test("the trace leads to the failed step, and the run is diagnosed", async () => {
    await press(link(page, "View trace"), tree);
    await press(page.getByRole("button", { name: "Call failed" }), selected("query_metrics, call, failed"));
    await shows(inspector, "the range is too long");
    assert.equal(await page.locator(".mark.retry").count(), 1);
    await press(tree, selected("lead, run"), "Home");
    await press(tree, button(page, "Fork from here"), "ArrowDown");
    await inspect(page, "trace");
    await press(button(page, "Diagnose"), "Root cause");
    await press(page.getByRole("button", { name: "Go to step" }), selected("query_metrics"));
    await inspect(page, "diagnosis");
    await press(button(page, "Close"), gone(page.getByText("Root cause")));
  });

  await t.test("a refund is edited and approved, and its question answered", async () => {
    await press(link(page, "Inbox"), "Waiting");
    const refund = page.getByRole("region", { name: "Approval of refund" });
    await shows(refund, /Expires in 2[34] hours/);
    await inspect(page, "inbox");
    const editor = refund.getByRole("textbox", { name: "Arguments" });
    await press(button(refund, "Edit"), editor);
    await type(editor, '{"order": "8841", "account": 1234567890123456789, "euros": 100}');
    await press(button(refund, "Approve as edited"), "The call ran.");
    await press(button(page, "Email"), "Answered");
    await press(link(page, "Decided"), gone(button(page, "Clear settled")));
    await shows(page, "The arguments were changed to");
    await inspect(page, "decided");
  });

  await t.test("an instance is signalled, and another written to", async () => {
    await press(link(page, "Agents"), "Schedules");
    const [auditor, payouts] = [
      page.getByRole("region", { name: "auditor" }),
      page.getByRole("listitem").filter({ hasText: "payouts" }),
    ];
    await page.getByRole("img", { name: "triage hands off to billing; billing writes to auditor" }).waitFor();
    await shows(page.getByRole("region", { name: "Schedules" }), /gateway-check.*every 1m.*Next/);
    await shows(payouts, "Waits for the signal settled");
    await inspect(page, "agents");
    await press(button(payouts, "Signal"), dialog);
    await inspect(page, "signal");
    await press(button(page, "Send"), payouts.getByText("Completed"));
    await press(button(auditor, "Message an instance"), dialog);
    await type(page.getByRole("textbox", { name: "Instance" }), "taxes");
    await type(page.getByRole("textbox", { name: "Message" }), "Look into <i>it</i>.");
    await press(button(page, "Send"), link(auditor, "taxes"));
  });

  await t.test("a handoff, a background job, middleware and a sleep are all in the chat and the trace", async () => {
    await page.goto(`${url}/#/chat/refund`);
    await shows(page, "billing has the conversation");
    await shows(page, "From auditor/main");
    await inspect(page, "chat-handoff");
    await press(link(page, "View trace"), page.getByRole("treeitem", { name: "handoff to billing" }));
    await press(tree, "redact changed the request", "ArrowDown");
    await press(link(page, "Follow its messages"), page.getByRole("treeitem", { name: "search_ledger" }));
    await inspect(page, "exchange");
    await select("search_ledger", "search_ledger");
    await shows(inspector, "1 duplicate: order 8841");
    await press(link(page, "Show only this session"), link(page, "Follow its messages"));
    await select("auditor", "message");
    await press(link(inspector, "Open auditor/main"), link(page, "Open the sender"));
    await press(link(page, "Open the sender"), () => assert.match(page.url(), /trace\/refund/));
    await page.goto(`${url}/#/trace/instance:watcher:main`);
    await page.getByRole("treeitem", { name: "sleep, wait" }).waitFor();
  });

  await t.test("usage is drawn against its budgets, and sessions are listed", async () => {
    await press(link(page, "Usage"), page.getByRole("meter", { name: /ada: .* of \$10\.00/ }));
    await page.getByRole("cell", { name: "billing" }).waitFor();
    await inspect(page, "usage");
    await press(link(page, "By model"), page.getByRole("cell", { name: "demo:small-model" }));
    await press(link(page, "Sessions"), link(page, "Look into <i>it</i>."));
    await inspect(page, "sessions");
  });
});
