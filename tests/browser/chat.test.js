// That no words are lost or doubled in the chat, and that it shows the journal and nothing else.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PNG, loseAnswer, project, relay } from "./project.js";
import { PHONE, button, command, eventually, launch, link, say, shows } from "./stage.js";

const photo = (name) => ({ name, mimeType: "image/png", buffer: PNG });

test("the chat", async (t) => {
  const [site, open] = await Promise.all([project(t), launch(t)]);
  const { api, url, model } = site;
  const log = (page) => page.getByRole("log");
  const box = (page) => page.getByRole("textbox", { name: "Message" });
  const attach = (page, ...names) => page.locator("input[type=file]").setInputFiles(names.map(photo));
  const ended = (page, runs) =>
    page
      .getByRole("link", { name: "View trace" })
      .nth(runs - 1)
      .waitFor();

  await t.test("a live page and a reloaded one are the same after steering, stops, retries and restarts", async (t) => {
    const page = await open(t, `${url}/#/chat/same`);
    const trace = await open(t, `${url}/#/trace/same`, { context: page.context() });
    // Another person's tab has a connection of its own, so the live pages are never sent their whole state again.
    const fresh = await open(t, url);
    async function compare() {
      for (const [live, part] of [
        [page, "log"],
        [trace, "tree"],
      ]) {
        await fresh.goto(live.url());
        await fresh.reload();
        await eventually(async () =>
          assert.equal(await live.getByRole(part).ariaSnapshot(), await fresh.getByRole(part).ariaSnapshot()),
        );
      }
    }

    await say(page, "hold steering");
    const steered = await model.held("steering");
    await shows(page, "Thinking about steering.");
    await say(page, "flaky provider");
    await shows(log(page), "Steering");
    steered.end("Done.");
    await ended(page, 1);
    await shows(page, /Retrying.*provider is down/);
    await compare();

    await say(page, "hold stopping");
    await shows(page, "Thinking about stopping.");
    await button(page, "Stop").click();
    await ended(page, 2);
    await compare();
    await shows(log(page), "Thinking about stopping.");
    await shows(log(page), "This reply was stopped.");

    await say(page, "hold crashing");
    (await model.held("crashing")).say("These words die with the server.");
    await shows(page, "These words die");
    await site.stop("SIGKILL");
    await site.start();
    (await model.held("crashing")).end("Back again.");
    await ended(page, 3);
    await say(page, "broken key");
    await button(page, "Resume").click();
    await ended(page, 5);
    await say(page, 'call clerk {"task": "call pay {\\"account\\": 1}"}');
    await button(page, "Deny").click();
    await ended(page, 6);
    await compare();
    assert.doesNotMatch(await log(page).innerText(), /These words die/);
  });

  await t.test("a page that joins an answer late shows it so far, and streaming keeps a selection", async (t) => {
    await site.run("late", "hold latecomers");
    const reply = await model.held("latecomers");
    const page = await open(t, `${url}/#/chat/late`);
    await page.getByText("Thinking about latecomers.").dblclick({ position: { x: 10, y: 10 } });
    reply.say("More **words**.\n\nAnd a new paragraph.");
    await shows(page, "And a new paragraph.");
    assert.equal(await page.evaluate(() => getSelection().toString()), "Thinking");
    reply.end("");
  });

  await t.test("Stop leaves a queued message and its attachment, and a withdrawn one stays in view", async (t) => {
    const page = await open(t, `${url}/#/chat/queue`);
    await say(page, "hold the queue");
    await shows(page, "Thinking about the queue.");
    for (const text of ["Keep this.", "Never mind."]) {
      await attach(page, "scan.png");
      await say(page, text);
    }
    const [kept, withdrawn] = ["Keep this.", "Never mind."].map((hasText) => page.locator(".said").filter({ hasText }));
    await button(withdrawn, "Withdraw").click();
    await shows(withdrawn, "Withdrawn");
    await button(page, "Stop").dblclick({ delay: 300 });
    await shows(page.locator(".reply"), /says:.*Keep this/);
    await Promise.all([kept, withdrawn].map((said) => said.getByRole("img").waitFor()));
  });

  await t.test("a message that is sent again after a lost answer arrives once, even after a reload", async (t) => {
    const page = await open(t, `${url}/#/chat/twice`);
    for (const [text, route] of [
      ["hold once", /\/runs\?/],
      ["Only once.", /\/steer\?/],
    ]) {
      await loseAnswer(page, route);
      await box(page).fill(text);
      await box(page).press("Enter");
      await shows(page, "it will not be delivered twice");
      await box(page).press("x");
      await box(page).press("Backspace");
      await page.reload();
      await button(page, "Stop").waitFor();
      await box(page).press("Enter");
      await eventually(async () => assert.equal(await box(page).inputValue(), ""));
    }
    (await model.held("once")).end("");
    await ended(page, 1);
    assert.deepEqual(await page.locator(".said .words").allInnerTexts(), ["hold once", "Only once."]);
    assert.equal((await api("GET /api/sessions/twice/runs")).runs.length, 1);
  });

  await t.test("a truncated reply is kept, marked, in the chat, the trace and `show`", async (t) => {
    const page = await open(t, `${url}/#/chat/cut`);
    await say(page, "cut Half an answ");
    await shows(page.locator(".reply"), /Half an answ.*cut off by the output limit/);
    await page.goto(`${url}/#/trace/cut?step=2`);
    await shows(page.getByRole("complementary"), /Reply, discarded \(truncated\)Half an answ/);
    assert.match(command("show", "cut", "--step", "2", ...site.args), /reply, discarded \(truncated\)\nHalf an answ/);
  });

  await t.test("the open chat and its draft outlive leaving the page, and earlier chats are listed", async (t) => {
    const page = await open(t, url);
    await say(page, "An earlier chat.");
    await button(page, "New chat").click();
    await shows(page, "Talk to lead");
    await say(page, "The open chat.");
    await attach(page, "Draft.png");
    await box(page).fill("Not yet sent");
    await link(page, "Sessions").click();
    await page.reload();
    await link(page, /^Chat$/).click();
    await shows(log(page), "The open chat.");
    await page.getByRole("img", { name: "Draft.png" }).waitFor();
    assert.equal(await box(page).inputValue(), "Not yet sent");
    await link(page.getByRole("complementary"), "An earlier chat.").click();
    await shows(log(page), "An earlier chat.");
  });

  await t.test("the picked agent's skills are shown, it answers, and each reply names its agent", async (t) => {
    const page = await open(t, `${url}/#/chat/picked`);
    await say(page, "First.");
    await ended(page, 1);
    await page.getByRole("switch", { name: "triage" }).waitFor();
    await page.getByRole("combobox", { name: "Agent" }).selectOption("clerk");
    await page.getByRole("switch", { name: "filing" }).check();
    await eventually(async () => assert.deepEqual((await api("GET /api/skills?agent=clerk")).active, ["filing"]));
    await say(page, "Second.");
    await shows(page, "clerk says");
    await site.run("picked", "hold elsewhere", { agent: "lead" });
    await eventually(async () =>
      assert.equal(await page.getByRole("combobox", { name: "Agent" }).inputValue(), "lead"),
    );
    (await model.held("elsewhere")).end("");
    await ended(page, 3);
    assert.deepEqual(await page.locator(".speaker").allInnerTexts(), ["lead", "clerk", "lead"]);
  });

  await t.test(
    "attachments are pasted, removed and seen, also in a request, and a refused one is named as that",
    async (t) => {
      const page = await open(t, `${url}/#/chat/photos`);
      await attach(page, "wrong.png");
      await box(page).evaluate(
        (area, bytes) => {
          const clipboardData = new DataTransfer();
          clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png", { type: "image/png" }));
          area.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        },
        [...PNG],
      );
      await button(page, "Remove wrong.png").click();
      await say(page, "Look.");
      await log(page).getByRole("img").click();
      assert.equal(
        await page
          .getByRole("dialog")
          .getByRole("img")
          .evaluate((image) => image.decode().then(() => image.naturalWidth)),
        1,
      );
      await page.keyboard.press("Escape");
      assert.equal(await log(page).getByRole("img").count(), 1);
      await ended(page, 1);
      await say(page, "refuse images");
      await shows(page, "sent again with attachments left out");
      await page.goto(`${url}/#/trace/photos?step=2`);
      await page.getByRole("complementary").getByRole("img").waitFor();
    },
  );

  await t.test("the file tree changes during a run, and a deleted chat goes", async (t) => {
    const page = await open(t, `${url}/#/chat/files`);
    await say(page, 'call touch {}\ncall sleep {"duration": "1h"}');
    await button(page, "made-during-the-run.txt").waitFor();
    await shows(page, /Wakes in (59 minutes|1 hour)/);
    await api("DELETE /api/sessions/files");
    await shows(page, "This chat has been deleted");
    await say(page, "Anew.");
    await ended(page, 1);
    assert.equal(await page.locator(".call").count(), 0);
  });

  await t.test("eight tabs share one connection, and each can send", async (t) => {
    const line = await relay(t, url);
    const first = await open(t, `${line.url}/#/chat/tab-0`);
    const tabs = [first];
    for (let n = 1; n < 8; n++) tabs.push(await open(t, `${line.url}/#/chat/tab-${n}`, { context: first.context() }));
    for (const [n, tab] of tabs.entries()) await say(tab, `Tab number ${n}.`);
    await Promise.all(tabs.map((tab, n) => shows(tab.locator(".reply"), `Tab number ${n}.`)));
    await eventually(() => assert.equal(line.streams.size, 1));
  });

  await t.test("a browser without shared workers follows a chat all the same", async (t) => {
    const page = await open(t, `${url}/#/chat/alone`);
    await page.addInitScript(() => delete globalThis.SharedWorker);
    await page.reload();
    await say(page, "On my own.");
    await shows(page.locator(".reply"), "On my own.");
  });

  await t.test("the view follows after sending, Markdown is whole, and panels fit a small screen", async (t) => {
    const page = await open(t, `${url}/#/chat/polish`, { permissions: ["clipboard-read", "clipboard-write"] });
    await say(
      page,
      `${"A line.\n\n".repeat(60)}See https://example.com/a_b.\n\n| a | b |\n|---|--:|\n| 1 | 22 |\n\n\`\`\`\nlet x;\n\`\`\``,
    );
    await button(page, "Copy code").click();
    assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "let x;\n");
    assert.equal(await link(log(page), "example.com").getAttribute("href"), "https://example.com/a_b");
    assert.equal(
      await page.getByRole("cell", { name: "22" }).evaluate((cell) => getComputedStyle(cell).textAlign),
      "right",
    );
    await ended(page, 1);
    const area = page.locator(".scroll");
    await area.evaluate(
      (area) => new Promise((scrolled) => (area.addEventListener("scroll", scrolled), area.scrollTo(0, 0))),
    );
    await say(page, "And then?");
    await ended(page, 2);
    await eventually(async () =>
      assert.ok(await area.evaluate((area) => area.scrollHeight - area.scrollTop - area.clientHeight < 2)),
    );
    await page.locator("input[type=file]").setInputFiles({ name: "notes.TXT", mimeType: "text/plain", buffer: PNG });
    await shows(page, /^notes\.TXT cannot be attached/);

    await page.setViewportSize(PHONE);
    await page.getByRole("complementary").waitFor({ state: "detached" });
    for (const state of ["visible", "detached"]) {
      await button(page, "Chats, skills and files").click();
      await page.getByRole("complementary").waitFor({ state });
    }
    await link(page, "Sessions").click();
    const status = await page.locator(".pill").first().boundingBox();
    assert.ok(status.x + status.width <= PHONE.width);
    await page.setViewportSize({ width: 860, height: 600 });
    await page.goto(`${url}/#/trace/polish?step=2`);
    const [timeline, panel] = [
      await page.locator(".timeline").boundingBox(),
      await page.getByRole("complementary").boundingBox(),
    ];
    assert.ok(timeline.y + timeline.height <= panel.y + 1 && panel.y + panel.height <= 601);
    await button(page, "Close the panel").click();
    await page.getByRole("complementary").waitFor({ state: "detached" });
  });
});
