// The whole UI, on the demo's team.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { open, screenshot, serve } from "./stage.js";

const MARKUP = '<b>twice</b> <img src="statement.png" onerror="alert(1)">';

test("a person works with a team", async (t) => {
  const { url } = await serve(t, ["--demo"]);
  const page = await open(t, url);
  const button = (name) => page.getByRole("button", { name, exact: true });
  const link = (name) => page.getByRole("link", { name }).first();
  const inspector = page.getByRole("complementary", { name: "Step" });
  let recording;

  await t.test("they chat, and approve a worker's call", async () => {
    await page.getByRole("heading", { name: "Talk to lead" }).waitFor();
    // The demo's own run edits the same file, so it gets as far as its approval first.
    await link("Approvals 1").waitFor();
    await screenshot(page, "new-chat");
    await page.getByRole("textbox", { name: "Message" }).fill("Why are <i>orders</i> charged twice?");
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "lead › engineer wants to call deploy" }).waitFor();
    assert.equal(await page.locator(".diff .added").textContent(), '+        key = f"order-{order.id}"\n');
    await screenshot(page, "chat-approval");
    await button("Approve").click();
    await page.getByRole("cell", { name: "3 customers report two equal charges" }).waitFor();
    await link("View trace").waitFor();
    await screenshot(page, "chat-answer");
  });

  await t.test("markup stays text, also after a reload", async () => {
    await page.reload();
    await page.getByText("Why are <i>orders</i> charged twice?").waitFor();
    await page.getByText("search_tickets").click();
    await page.getByText(MARKUP).waitFor();
    assert.equal(await page.locator("main").locator("img, i, .text b").count(), 0);
  });

  await t.test("skills switch, and files open", async () => {
    await Promise.all([page.waitForResponse(/activate\?/), page.getByRole("switch", { name: "postmortem" }).check()]);
    assert.deepEqual((await (await fetch(`${url}/api/agent/status`)).json()).skills.active, ["postmortem"]);
    await page.locator(".files").getByText("src").click();
    await button("charge.py").click();
    await page.getByRole("dialog").getByText("def charge").waitFor();
    await screenshot(page, "file");
    await page.keyboard.press("Escape");
  });

  await t.test("the trace leads to the failed step", async () => {
    await link("View trace").click();
    await page.getByRole("button", { name: "Call failed" }).click();
    assert.equal(
      await page.getByRole("treeitem", { selected: true }).getAttribute("aria-label"),
      "query_metrics, call, failed",
    );
    await inspector.getByText("the range is too long").waitFor();
    assert.equal(await page.locator(".mark.retry").count(), 1);
    await screenshot(page, "trace");
    await page.getByRole("treeitem", { name: "search_tickets" }).click();
    await inspector.getByText(MARKUP).waitFor();
    await page.keyboard.press("ArrowUp");
    await inspector.locator("pre").getByText("What are customers reporting?").waitFor();
    assert.equal(await page.locator("main img").count(), 0);
  });

  await t.test("the run is diagnosed, exported and forked", async () => {
    await button("Diagnose").click();
    await page.getByRole("button", { name: "Go to step" }).click();
    await inspector.getByRole("heading", { name: "query_metrics" }).waitFor();
    await page
      .getByRole("treeitem", { name: /^large.*, turn/ })
      .first()
      .click();
    await button("Fork from here").waitFor();
    await screenshot(page, "diagnosis");
    const [download] = await Promise.all([page.waitForEvent("download"), button("Export").click()]);
    recording = await readFile(await download.path());
    await button("Fork from here").click();
    await page.getByText("Forked from").waitFor();
    await page.getByText("Called analyst, support, reviewer").waitFor();
    await screenshot(page, "fork");
  });

  await t.test("the inbox has the other tree's call, and a denial shows in its live trace", async () => {
    await link("Approvals").click();
    await page.getByRole("textbox", { name: "Reason for denial" }).fill("Not on a Friday.");
    await screenshot(page, "approvals");
    await button("Deny").click();
    await page.getByRole("heading", { name: "Nothing waits for you" }).waitFor();
    await page.goto(`${url}/#/trace/demo`);
    await page.getByRole("button", { name: /Call denied.*Not on a Friday/ }).waitFor();
    await page.getByRole("treeitem", { name: "lead, run, succeeded" }).waitFor();
  });

  await t.test("sessions are filtered by status", async () => {
    await link("Sessions").click();
    await page.getByRole("row").nth(3).waitFor();
    await screenshot(page, "sessions");
    await link("Failed").click();
    await page.getByRole("heading", { name: "No failed sessions" }).waitFor();
    await page.goto(`${url}/#/trace/missing`);
    await page.getByRole("alert").getByText('There is no session "missing"').waitFor();
    await screenshot(page, "error");
  });

  await t.test("a recording opens, and another file is refused", async () => {
    await link("Recordings").click();
    const choose = (name, buffer) =>
      page.getByLabel("Recording").setInputFiles({ name, mimeType: "text/plain", buffer });
    await choose("notes.txt", Buffer.from("Buy milk."));
    await page.getByRole("alert").getByText("notes.txt").waitFor();
    await screenshot(page, "recordings");
    await choose("run.jsonl", recording);
    await page.getByRole("button", { name: "Call failed" }).click();
    await inspector.getByText("the range is too long").waitFor();
  });
});
