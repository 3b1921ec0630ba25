// Every page, first with no sessions and then with many. To look at them all in both themes and at both widths:
//
//     SESSIONS=10000 SCREENSHOTS=FOLDER PATIENCE_SECONDS=300 node --test tests/browser/pages.test.js

import assert from "node:assert/strict";
import { test } from "node:test";
import { OPERATOR, emptyProject, fill } from "./crowd.js";
import { signIn } from "./people.js";
import { inspect, launch, link, shows } from "./stage.js";

const SESSIONS = Number(process.env.SESSIONS ?? 30);

/** The name of each picture, its address, and words that show that the page has loaded. */
const EMPTY = [
  ["chat", "chat", "Talk to lead"],
  ["inbox", "inbox", "Nothing waits"],
  ["decided", "inbox/decided", "No decisions"],
  ["sessions", "sessions", "No sessions yet"],
  ["trace", "trace/missing", 'there is no session "missing"'],
  ["agents", "agents", "There are none"],
  ["usage", "usage", "Nothing was used"],
  ["recordings", "recording", "Open a recording"],
];
const FULL = [
  ["chat", "chat/ticket-0", "View trace"],
  ["inbox", "inbox", "Stopped by a deploy"],
  ["decided", "inbox/decided", "As agreed."],
  ["sessions", "sessions", "Write the weekly report."],
  ["trace", "trace/ticket-0", "Fold or unfold"],
  ["agents", "agents", "Waits for the signal countersigned"],
  ["usage", "usage?by=user", "Budgets"],
];

test("every page", async (t) => {
  const [site, open] = await Promise.all([emptyProject(t), launch(t)]);
  const page = await open(t, site.url);

  async function inspectAll(state, pages) {
    for (const [name, address, text] of pages) {
      await page.goto(`${site.url}/#/${address}`);
      await shows(page, text);
      await inspect(page, `${state}-${name}`);
    }
  }

  await t.test("with no sessions, it says so", async () => {
    await shows(page, "Paste your access token");
    await inspect(page, "empty-sign-in");
    await signIn(page, OPERATOR);
    await inspectAll("empty", EMPTY);
  });

  await t.test(`with ${SESSIONS} sessions, it fits and can be read`, async () => {
    await page.goto("about:blank");
    await fill(site, SESSIONS);
    await inspectAll("full", FULL);
    await page.goto(`${site.url}/#/recording`);
    const buffer = Buffer.from(await site.api("GET /api/sessions/ticket-3/recording"));
    await page.getByLabel("Recording", { exact: true }).setInputFiles({ name: "failed.jsonl", mimeType: "", buffer });
    await shows(page, "Fold or unfold");
    await inspect(page, "full-recordings");
  });

  await t.test("an unknown price hides no other cost, and a stopped chat is not shown as running", async () => {
    const { rows } = await site.api("GET /api/usage?by=model");
    const known = rows.find(({ key }) => key === "local:lead").usage.cost_usd;
    await page.goto(`${site.url}/#/usage?by=tenant`);
    assert.equal(
      Number((await page.getByText("at least $").innerText()).replace(/[^\d.]/g, "")),
      Number(known.toFixed(2)),
    );
    await page.goto(`${site.url}/#/chat`);
    assert.equal(await link(page, "File the returns.").getAttribute("data-status"), "stopped");
  });

  await t.test("a slow search says that it is under way, and can be changed meanwhile", async () => {
    await page.goto(`${site.url}/#/sessions`);
    await shows(page, "Write the weekly report.");
    const box = page.getByRole("searchbox");
    // A stopped process is as slow as a search can be, whatever the number of sessions.
    site.signal("SIGSTOP");
    try {
      await box.fill("no such words");
      await shows(page.getByRole("status"), "Searching");
      await inspect(page, "full-searching");
      await box.fill("no such thing");
    } finally {
      site.signal("SIGCONT");
    }
    await shows(page, /No session matches|No match so far/);
    await inspect(page, "full-no-match");
    await box.fill("weekly");
    await shows(page, "Write the weekly report.");
    assert.equal(await page.getByRole("row").count(), 2);
  });
});
