// Every page, on the demo. The first part uses nothing but the keyboard.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, inspect, launch, link, serve, shows } from "./stage.js";

const MARKUP = '<b>twice</b> <img src="statement.png" onerror="alert(1)">';
const MOST_TABS = 150;

test("a person works with the demo's agents", async (t) => {
  const [{ url }, open] = await Promise.all([serve(t, ["--demo"]), launch(t)]);
  const page = await open(t, url);
  const inspector = page.getByRole("complementary", { name: "Step" });

  /** Reaches a control with Tab alone, and presses a key there. */
  async function press(control, key = "Enter") {
    await control.waitFor();
    for (let tabs = 0; !(await control.evaluate((element) => element === document.activeElement)); tabs++) {
      assert.ok(tabs < MOST_TABS, `the keyboard cannot reach ${control}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press(key);
  }

  await t.test("they chat, and approve a worker's call", async () => {
    // The demo's own run edits the same file, so it gets as far as its approval first.
    await link(page, "Inbox 2").waitFor();
    await page.getByRole("heading", { name: "Talk to lead" }).waitFor();
    await page.keyboard.type("Why are orders charged twice?\n");
    await page.getByRole("heading", { name: "lead › engineer wants to call deploy" }).waitFor();
    assert.equal(await page.locator(".diff .added").textContent(), '+        key = f"order-{order.id}"\n');
    await inspect(page, "chat-approval");
    await press(button(page, "Approve"));
    await page.getByRole("cell", { name: "3 customers report two equal charges" }).waitFor();
    await press(page.locator("summary").filter({ hasText: "search_tickets" }));
    await shows(page, MARKUP);
    assert.equal(await page.locator("main").locator("img, .text b").count(), 0);
    await press(page.getByRole("switch", { name: "postmortem" }), "Space");
    await press(page.locator(".files summary").filter({ hasText: "src" }));
    await press(button(page, "charge.py"));
    await shows(page.getByRole("dialog"), "def charge");
    await inspect(page, "file");
    await page.keyboard.press("Escape");
  });

  await t.test("the trace leads to the failed step, and the run is diagnosed", async () => {
    await press(link(page, "View trace"));
    await press(page.getByRole("button", { name: "Call failed" }));
    await page.getByRole("treeitem", { name: "query_metrics, call, failed", selected: true }).waitFor();
    await shows(inspector, "the range is too long");
    assert.equal(await page.locator(".mark.retry").count(), 1);
    await press(page.getByRole("tree"), "Home");
    await shows(inspector, "step 1");
    await page.keyboard.press("ArrowDown");
    await button(page, "Fork from here").waitFor();
    await inspect(page, "trace");
    await press(button(page, "Diagnose"));
    await press(page.getByRole("button", { name: "Go to step" }));
    await inspector.getByRole("heading", { name: "query_metrics" }).waitFor();
    await inspect(page, "diagnosis");
  });

  await t.test("a refund is edited and approved, and its question answered", async () => {
    await press(link(page, "Inbox"));
    const refund = page.getByRole("region", { name: "Approval of refund" });
    await shows(refund, /Expires in 2[34] hours/);
    await inspect(page, "inbox");
    await press(button(refund, "Edit"));
    await press(refund.getByRole("textbox", { name: "Arguments" }), "Control+a");
    await page.keyboard.type('{"order": "8841", "account": 1234567890123456789, "euros": 100}');
    await press(button(refund, "Approve as edited"));
    await press(button(page, "Email"));
    await shows(page, "Answered");
    await press(link(page, "Decided"));
    await shows(page, "The arguments were changed to");
    await inspect(page, "decided");
  });

  await t.test("an instance is signalled, and another written to", async () => {
    await press(link(page, "Agents"));
    const [auditor, payouts] = [
      page.getByRole("region", { name: "auditor" }),
      page.getByRole("listitem").filter({ hasText: "payouts" }),
    ];
    await page.getByRole("img", { name: "triage hands off to billing; billing writes to auditor" }).waitFor();
    await shows(page.getByRole("region", { name: "Schedules" }), /gateway-check.*every 1m.*Next/);
    await shows(payouts, "Waits for the signal settled");
    await inspect(page, "agents");
    await press(button(payouts, "Signal"));
    await inspect(page, "signal");
    await press(button(page, "Send"));
    await shows(payouts, "Completed");
    await press(button(auditor, "Message an instance"));
    await press(page.getByRole("textbox", { name: "Instance" }), "Control+a");
    await page.keyboard.type("taxes");
    await page.keyboard.press("Tab");
    await page.keyboard.type("Look into <i>it</i>.");
    await press(button(page, "Send"));
    await link(auditor, "taxes").waitFor();
  });

  await t.test("a handoff, a background job, middleware and a sleep are all in the chat and the trace", async () => {
    await page.goto(`${url}/#/chat/refund`);
    await shows(page, "billing has the conversation");
    await shows(page, "From auditor/main");
    await inspect(page, "chat-handoff");
    await link(page, "View trace").click();
    await page.getByRole("treeitem", { name: "handoff to billing" }).waitFor();
    await page.getByRole("treeitem", { name: "turn" }).first().click();
    await shows(inspector, "redact changed the request");
    await link(page, "Follow its messages").click();
    await page.getByRole("treeitem", { name: "search_ledger" }).click();
    await shows(inspector, "1 duplicate: order 8841");
    await inspect(page, "exchange");
    await page.goto(`${url}/#/trace/instance:watcher:main`);
    await page.getByRole("treeitem", { name: "sleep, wait" }).waitFor();
  });

  await t.test("usage is drawn against its budgets, and sessions are listed", async () => {
    await link(page, "Usage").click();
    await page.getByRole("meter", { name: /ada: .* of \$10\.00/ }).waitFor();
    await page.getByRole("cell", { name: "billing" }).waitFor();
    await inspect(page, "usage");
    await link(page, "By model").click();
    await page.getByRole("cell", { name: "demo:small-model" }).waitFor();
    await link(page, "Sessions").click();
    await link(page, "Look into <i>it</i>.").waitFor();
    await inspect(page, "sessions");
  });
});
