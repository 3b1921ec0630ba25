// That Sessions, Trace and Recordings say what is true now, and that everything in them can be reached.

import assert from "node:assert/strict";
import { readFile, rm, writeFile } from "node:fs/promises";
import { test } from "node:test";
import { PNG, project } from "./project.js";
import { button, eventually, launch, link, shows } from "./stage.js";

const DIAGNOSIS = {
  first_bad_step: 2,
  what_went_wrong: "Run one went astray.",
  root_cause: "b",
  suggested_fix: "c",
  confidence: "low",
};

test("sessions and their traces", async (t) => {
  const [site, open] = await Promise.all([project(t), launch(t)]);
  const { api, url, model } = site;
  const row = (page, hasText) => page.getByRole("row").filter({ hasText });
  const panel = (page) => page.getByRole("complementary");

  /** Runs to the end, and gives the run's id. */
  async function finish(session, input, fields) {
    const { run_id } = await site.run(session, input, fields);
    await eventually(async () =>
      assert.match((await api(`GET /api/sessions/${session}/runs/${run_id}`)).status, /completed|failed/),
    );
    return run_id;
  }

  await t.test("the list is live, adds up all runs, and deletes nothing that has started again", async (t) => {
    await finish("sums", "One.");
    await finish("sums", "Two.");
    const page = await open(t, `${url}/#/sessions`);
    await shows(row(page, "sums"), /Completed240\$0\.0400/);
    await button(row(page, "sums"), "Delete").click();
    await site.run("sums", "hold sums");
    await shows(row(page, "sums"), "Running");
    await button(page.getByRole("dialog"), "Delete").click();
    await shows(page, "the session has work again, and was not deleted");
    await button(page, "Close").click();
    await button(row(page, "sums"), "Cancel").click();
    await button(page, "Cancel the run").click();
    await shows(row(page, "sums"), "Cancelled");
    await link(row(page, "sums"), "One.").click();
    await shows(page, /All runs240 tokens · \$0\.0400/);
    await page.goBack();
    await button(row(page, "sums"), "Delete").click();
    await button(page.getByRole("dialog"), "Delete").click();
    await shows(page, "No sessions yet");

    await site.run("busy", 'call clerk {"task": "hold worker"}\ncall clerk {"task": "call pay {}"}');
    await link(page, "Waiting").click();
    await shows(row(page, "busy"), "Waiting");
    assert.equal((await api("GET /api/sessions/busy")).status, "running");
  });

  await t.test("ages follow the server's clock and the reader's calendar", async (t) => {
    const page = await open(t, `${url}/#/sessions`, { timezoneId: "UTC" });
    await page.addInitScript(() => {
      const realNow = Date.now;
      Date.now = () => realNow() + 5 * 3600_000;
    });
    await site.run("young", "hold young");
    await page.reload();
    await shows(row(page, "young"), "just now");
    await link(row(page, "young"), "hold young").click();
    assert.match(await page.locator(".toolbar dd").first().innerText(), /^[\d.]+ m?s$|^\dm/);
    const said = await page.evaluate(async () => {
      const [{ setClock }, { fromNow }] = await Promise.all([import("./ui/clock.js"), import("./ui/format.js")]);
      setClock(Date.parse("2030-01-10T09:00Z") * 1000);
      return ["01-10T01:00", "01-09T20:00", "01-09T00:30", "01-08T23:00"].map((time) =>
        fromNow(Date.parse(`2030-${time}Z`) * 1000 - 1e6),
      );
    });
    assert.deepEqual(said, ["8 hours ago", "yesterday", "yesterday", "2 days ago"]);
  });

  await t.test("sessions are searched, dated and resumed, and Back returns to the same place", async (t) => {
    await finish("failing", "broken invoice");
    await Promise.all(Array.from({ length: 60 }, (_, n) => finish(`order-${n}`, `An order, number ${n}.`)));
    const page = await open(t, `${url}/#/sessions`);
    await page.getByRole("searchbox").fill("INVOICE");
    await button(row(page, "failing"), "Resume").click();
    await shows(row(page, "failing"), "Completed");
    await page.getByLabel("To", { exact: true }).fill("2020-01-01");
    await shows(page, "No session matches");
    await page.getByLabel("To", { exact: true }).fill("");
    await page.getByRole("searchbox").fill("order");
    await link(page, "Older").click();
    await eventually(async () => assert.equal(await page.getByRole("row").count(), 11));
    await page.goBack();
    const last = page.getByRole("row").nth(50);
    await last.scrollIntoViewIfNeeded();
    const place = await last.boundingBox();
    await last.getByRole("link").first().click();
    await page.getByRole("tree").waitFor();
    await page.goBack();
    await eventually(async () => assert.deepEqual(await last.boundingBox(), place));
    assert.equal(await page.getByRole("searchbox").inputValue(), "order");
  });

  await t.test("a tab whose shared worker never answers follows the server by itself", async (t) => {
    const page = await open(t, `${url}/#/sessions`);
    await page.addInitScript(() => {
      globalThis.SharedWorker = class {
        port = new MessageChannel().port1;
      };
    });
    await page.reload();
    await row(page, "order-59").waitFor();
  });

  await t.test("Back returns to an address that was left before the browser had been given it", async (t) => {
    const page = await open(t, `${url}/#/sessions`);
    await row(page, "order-59").waitFor();
    await page.evaluate(async () => {
      const { replaceLink } = await import("./ui/links.js");
      ["first", "second"].forEach((q) => replaceLink(`#/sessions?q=${q}`));
      document.querySelector("nav a[href='#/usage']").click();
    });
    await page.getByRole("heading", { name: "Usage", exact: true }).waitFor();
    await page.goBack();
    await eventually(async () => assert.equal(await page.evaluate(() => location.hash), "#/sessions?q=second"));
  });

  await t.test("a diagnosis stays with its run and can be stopped, and an open trace follows a new run", async (t) => {
    const [first, second] = [await finish("runs", "One."), await finish("runs", "Two.")];
    const page = await open(t, `${url}/#/trace/runs?run=${first}`);
    const runs = page.getByRole("combobox", { name: "Run" });
    await button(page, "Diagnose").click();
    const stopped = await model.held("doctor");
    await button(page, "Stop diagnosing").click();
    await stopped.closed;

    await button(page, "Diagnose").click();
    const doctor = await model.held("doctor");
    await runs.selectOption(second);
    await page.getByRole("heading", { name: "Two." }).waitFor();
    await Promise.all([page.waitForResponse(/diagnosis/), doctor.end(JSON.stringify(DIAGNOSIS))]);
    await site.run("runs", "hold three");
    await shows(page.locator("header").first(), "Running");
    assert.equal(await page.getByText("Run one went astray.").count(), 0);
    assert.deepEqual(await runs.getByRole("option").allInnerTexts(), [
      "Run 1 · Completed · One.",
      "Run 2 · Completed · Two.",
      "Run 3 · Running · hold three",
    ]);
    await runs.selectOption(first);
    await shows(page, "Run one went astray.");
    await link(page, "Follow it").click();
    await page.getByRole("treeitem", { name: "lead, run, running" }).waitFor();
    await button(page, "Cancel").click();
    await button(page, "Cancel the run").click();
    await page.getByRole("treeitem", { name: "lead, run, cancelled" }).waitFor();
    await api("DELETE /api/sessions/runs");
    await shows(page, 'there is no session "runs"');
    await finish("runs", "Anew.");
    await page.getByRole("heading", { name: "Anew." }).waitFor();
    assert.equal(await page.getByRole("treeitem").count(), 2);
  });

  await t.test(
    "any step and finding can be reached, sorted, found and linked to, and a fork names its origin",
    async (t) => {
      const calls = Array.from({ length: 210 }, (_, n) => `call missing {"n": ${n}}`);
      await finish(
        "steps",
        [...calls, `call clerk {"task": "${"pad ".repeat(100)}needle"}`, 'call sleep {"duration": "1s"}'].join("\n"),
      );
      const page = await open(t, `${url}/#/trace/steps`);
      await button(page, "Show more of the other 10").click();
      await page.getByRole("button", { name: /step 212$/ }).click();
      await shows(panel(page), "209");
      await page.reload();
      assert.equal(await page.getByRole("treeitem", { selected: true }).locator(".number").innerText(), "212");
      await page.getByRole("textbox", { name: "Go to step" }).fill("2");
      await page.keyboard.press("Enter");
      await shows(panel(page), "step 2");

      const names = async () =>
        await page
          .getByRole("treeitem")
          .evaluateAll((rows) => rows.map((row) => row.querySelector("b").textContent.split(", ", 2).join()));
      await page.getByRole("searchbox").fill("NEEDLE");
      await eventually(async () => assert.deepEqual(await names(), ["lead,run", "clerk,run", "clerk,turn"]));
      await page.getByRole("searchbox").fill("");
      await page.getByRole("combobox", { name: "Order" }).selectOption("duration");
      await eventually(async () =>
        assert.deepEqual((await names()).slice(0, 3), ["lead,run", "sleep,call", "sleep,wait"]),
      );
      await button(page, "Fork from here").click();
      await shows(page, "Forked from steps");
      await link(page, /^Trace$/).click();
      await link(page.locator(".banner"), "steps").waitFor();
    },
  );

  await t.test("a recording opens when it is over 32 MiB, of one run, moved, or cut in mid-line", async (t) => {
    const data = Buffer.concat([PNG, Buffer.alloc(4_300_000)]).toString("base64");
    const run = await finish("album", "No photos yet.");
    await site.run("album", "Three photos for later.", {
      attachments: Array(3).fill({ media_type: "image/png", data }),
      after: "1h",
    });
    await finish("album", "Three more.", { attachments: Array(3).fill({ media_type: "image/png", data }) });
    const page = await open(t, `${url}/#/trace/album?run=${run}`);
    const exported = async (name) =>
      (await Promise.all([page.waitForEvent("download"), button(page, name).click()]))[0].path();
    const [one, all] = [await readFile(await exported("Export run"), "utf8"), await exported("Export all")];
    assert.ok((await readFile(all)).length > 32 << 20 && !one.includes("base64"));

    await link(page, "Recordings").click();
    await page.getByLabel("Recording", { exact: true }).setInputFiles(all);
    await page.getByRole("heading", { name: "Three more." }).waitFor();
    await rm(all);
    await page.getByRole("treeitem", { name: "turn" }).click();
    await shows(panel(page), "Request");
    assert.equal(
      await panel(page)
        .getByRole("img")
        .nth(2)
        .evaluate((image) => image.decode().then(() => image.naturalWidth)),
      1,
    );

    await button(page, "Close recording").click();
    await writeFile(site.file("cut.jsonl"), one.slice(0, -30));
    await page.getByLabel("Recording", { exact: true }).setInputFiles(site.file("cut.jsonl"));
    await shows(page, "The file is cut off in mid-line");
    await page.getByRole("treeitem", { name: "lead, run, unfinished" }).waitFor();
    await button(page, "Close recording").click();
    await page
      .getByLabel("Recording", { exact: true })
      .setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("Buy milk.") });
    await shows(page, /^notes.txt: this is not a recording/);
  });
});
