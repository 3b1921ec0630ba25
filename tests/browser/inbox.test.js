// That a person approves exactly what runs, and is told what came of it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { loseAnswer, project, relay } from "./project.js";
import { button, eventually, inspect, launch, link, say, shows } from "./stage.js";

test("the inbox", async (t) => {
  const [site, open] = await Promise.all([project(t), launch(t)]);
  const { api, url } = site;
  const card = (page, text) => page.locator(".card").filter({ hasText: text });
  const pending = async (session) => (await api(`GET /api/sessions/${session}`)).pending;

  /** Starts a session that asks to pay, and deletes it with the test. */
  async function ask(t, session, written = `{"note": "${session}"}`, tool = "pay") {
    await site.run(session, `call ${tool} ${written}`);
    t.after(() => api(`DELETE /api/sessions/${session}`));
    return eventually(async () => (await pending(session))[0].call);
  }

  await t.test("a double click decides one card, and a colleague's decision moves none", async (t) => {
    const calls = [await ask(t, "first"), await ask(t, "second"), await ask(t, "third")];
    const page = await open(t, `${url}/#/inbox`);
    const place = await button(card(page, "third"), "Approve").boundingBox();
    await button(card(page, "first"), "Approve").dblclick({ delay: 150 });
    await shows(card(page, "first"), "The call ran.");
    await api(`POST /api/sessions/second/approvals/${calls[1]}`, { approved: false, by: "maria" });
    await shows(card(page, "second"), "Denied by maria");
    assert.deepEqual(await button(card(page, "third"), "Approve").boundingBox(), place);
    assert.equal((await pending("third")).length, 1);

    // Clearing does move the list, and brings the last card's button under the resting pointer.
    const { x, y } = await button(card(page, "third"), "Approve").boundingBox();
    const lift = (await card(page, "third").boundingBox()).y - (await card(page, "first").boundingBox()).y;
    await page.mouse.move(x + 20, y + 10 - lift);
    await button(page, "Clear settled").press("Enter");
    await card(page, "first").waitFor({ state: "detached" });
    await page.evaluate(
      ([x, y]) => {
        const [target, at] = [document.elementFromPoint(x, y).closest("button"), { clientX: x, clientY: y }];
        // Both come in one task, so that a slow machine cannot put a person's reaction time between them.
        target.dispatchEvent(new PointerEvent("pointerenter", at));
        target.dispatchEvent(new MouseEvent("click", { ...at, detail: 1 }));
      },
      [x + 20, y + 10 - lift],
    );
    await shows(page, "The page moved under the pointer");
    assert.deepEqual(await site.paid(), ['{"note":"first"}']);
  });

  await t.test("arguments are shown, edited and traced with every digit and character", async (t) => {
    const long = `${"x".repeat(5000)}THE END`;
    await ask(
      t,
      "exact",
      `{"account": 1234567890123456789, "a": "false", "b": false, "to": "ad\u200bmin\u202e", "memo": "${long}"}`,
    );
    const page = await open(t, `${url}/#/inbox`);
    await shows(page, "1234567890123456789");
    assert.deepEqual((await page.locator("dd").allInnerTexts()).slice(0, 4), [
      "1234567890123456789",
      '"false"',
      "false",
      '"adU+200BminU+202E"',
    ]);
    await button(page, "Show 1,007 more characters").click();
    await shows(page, "THE END");
    await button(page, "Edit").click();
    const editor = page.getByRole("textbox", { name: "Arguments" });
    assert.match(await editor.inputValue(), /"account": 1234567890123456789,\n.*"ad\\u200bmin/s);
    await editor.fill('{"account": "many"}');
    await button(page, "Approve as edited").click();
    await shows(page, "Nothing was changed");
    await editor.fill('{"account": 98765432109876543210987}');
    await button(page, "Approve as edited").click();
    await shows(page, "The call ran.");
    assert.equal((await site.paid()).at(-1), '{"account":98765432109876543210987}');
    await link(page, "View trace").click();
    await page.getByRole("treeitem", { name: "pay, call" }).getByText("98765432109876543210987").click();
    await shows(page.getByRole("complementary"), "1234567890123456789");
    await shows(page.getByRole("complementary"), "98765432109876543210987");
  });

  await t.test("the card of a deleted session cannot approve the call of its namesake", async (t) => {
    const [call, line, before] = [await ask(t, "again", '{"note": "old"}'), await relay(t, url), await site.paid()];
    const page = await open(t, `${line.url}/#/inbox`);
    await shows(page, '"old"');
    line.freeze();
    await api("DELETE /api/sessions/again");
    assert.equal(await ask(t, "again", '{"note": "new"}'), call);
    await button(card(page, '"old"'), "Approve").click();
    await shows(card(page, '"old"'), "The session was deleted");
    line.thaw();
    await button(card(page, '"new"'), "Approve").waitFor();
    assert.deepEqual([(await pending("again")).length, await site.paid()], [1, before]);
  });

  await t.test("a late decision, a lost answer and a lost server each say what is true", async (t) => {
    const [late, line] = [await ask(t, "late"), await relay(t, url)];
    await Promise.all([ask(t, "lost"), ask(t, "stays")]);
    const page = await open(t, `${line.url}/#/inbox`);
    await shows(page, '"stays"');
    line.freeze();
    await api(`POST /api/sessions/late/approvals/${late}`, { approved: true, by: "maria" });
    await button(card(page, '"late"'), "Deny").click();
    await shows(card(page, '"late"'), /Approved by maria.*The call ran.*changed nothing/);
    await loseAnswer(page, /lost\/approvals/);
    await button(card(page, '"lost"'), "Approve").click();
    await shows(card(page, '"lost"'), /Approved.*The call ran/);
    line.thaw();

    await site.stop("SIGKILL");
    assert.equal(
      (await page.getByRole("alert").filter({ hasText: "connection to the server is lost" }).boundingBox()).y,
      0,
    );
    assert.ok(await button(card(page, '"stays"'), "Approve").isDisabled());
    await site.start();
    await button(card(page, '"stays"'), "Approve").click();
    await shows(card(page, '"stays"'), "The call ran.");
  });

  await t.test("a typed reason outlives a reload and a hundred new cards, and Enter denies with it", async (t) => {
    await ask(t, "oldest");
    const page = await open(t, `${url}/#/inbox`);
    const reason = card(page, '"oldest"').getByRole("textbox", { name: "Reason" });
    await reason.fill("Not on a Friday.");
    await page.reload();
    await reason.waitFor();
    const flood = Array.from({ length: 100 }, (_, n) => `flood-${n}`);
    t.after(() => Promise.all(flood.map((session) => api(`DELETE /api/sessions/${session}`))));
    await Promise.all(flood.map((session) => site.run(session, "call pay {}")));
    await page.locator(".card").nth(100).waitFor();
    await link(page, "Older").waitFor();
    await reason.press("Enter");
    await link(page, "Decided").click();
    await shows(card(page, '"oldest"'), "Not on a Friday.");
  });

  await t.test("questions are answered, and approvals expire", async (t) => {
    const page = await open(t, `${url}/#/chat/question`);
    await say(page, 'call ask_user {"question": "Which colour?", "choices": ["Red", "Blue"]}');
    await button(page, "Blue").click();
    await shows(page, "Result: Blue");
    await say(page, "call hurry {}");
    await shows(card(page, "hurry"), /Expired.*The call did not run/);
    await page.goto(`${url}/#/inbox/decided`);
    await shows(card(page, "Which colour?"), "Answered");
    await shows(card(page, "hurry"), "Expired");
  });

  await t.test("a run whose agent was renamed is stopped, says why, and can be cancelled", async (t) => {
    await site.run("renamed", "hold deploy", { agent: "clerk" });
    await site.model.held("deploy");
    await site.stop("SIGKILL");
    await site.start("renamed_clerk");
    const page = await open(t, `${url}/#/inbox`);
    for (const place of ["sessions", "trace/renamed", "chat/renamed", "inbox"]) {
      await page.goto(`${url}/#/${place}`);
      await shows(page, "Stopped by a deploy");
    }
    await shows(page, 'no running process has the agent "clerk"');
    await inspect(page, "stopped");
    await button(page, "Cancel").click();
    await button(page, "Cancel the run").click();
    await shows(page, "no longer stopped");
  });
});
