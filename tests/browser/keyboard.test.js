// Every action of every page, done with the keyboard alone. Those that need the demo's agents are in demo.test.js.

import assert from "node:assert/strict";
import { test } from "node:test";
import { OPERATOR, emptyProject, fill } from "./crowd.js";
import { gone, keyboardOf } from "./keyboard.js";
import { PNG } from "./project.js";
import { button, eventually, launch, link } from "./stage.js";

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

test("with the keyboard alone", async (t) => {
  const [site, open] = await Promise.all([emptyProject(t), launch(t)]);
  const page = await open(t, `${site.url}/#/sessions`, { permissions: ["clipboard-read", "clipboard-write"] });
  const { press, type } = keyboardOf(page);
  const [menu, main, dialog] = ["navigation", "main", "dialog"].map((role) => page.getByRole(role));
  const [panel, tree] = [page.getByRole("complementary"), page.getByRole("tree")];
  const box = (name, scope = page) => scope.getByRole("textbox", { name });
  const choice = (name) => page.getByRole("combobox", { name });
  const heading = (name) => page.getByRole("heading", { name }).first();
  const row = (hasText) => page.locator("tr, li").filter({ hasText }).first();
  const card = (hasText) => page.locator("article").filter({ hasText }).first();
  const isAt = (pattern) => () => assert.match(page.url(), pattern);
  const visit = (address) => page.goto(`${site.url}/#/${address}`);

  /** Presses a control, and gives the event of the browser that it causes. */
  async function cause(name, control) {
    const event = page.waitForEvent(name);
    await press(control, () => event);
    return event;
  }

  await t.test("they sign in, and chat", async () => {
    await type(page.getByLabel("Token"), `${OPERATOR}\n`, "No sessions yet");
    await press(link(page, "Start a chat"), "Talk to lead");
    await press(choice("Agent"), "Talk to support", "ArrowDown");
    await type(box("Message"), "broken key\n", "The run failed");
    await press(button(page, "Resume"), "lead says");
    await type(box("Message"), "hold on");
    await press(button(page, "Send"), "Thinking about on.");
    await type(box("Message"), "And hurry.\n", "Steering");

    const chooser = await cause("filechooser", button(page, "Attach images or PDFs"));
    const types = { "wrong.png": "image/png", "scan.png": "image/png", "bill.pdf": "application/pdf" };
    await chooser.setFiles(Object.entries(types).map(([name, mimeType]) => ({ name, mimeType, buffer: PNG })));
    await cause("download", link(page, "bill.pdf"));
    for (const name of ["Remove wrong.png", "Remove bill.pdf"])
      await press(button(page, name), gone(button(page, name)));
    await press(button(page, "scan.png"), dialog, "Space");
    await press(button(dialog, "Close"), gone(dialog));
    await press(button(page, "Send"), "Queued");
    await press(button(page, "Withdraw"), "Withdrawn");
    await press(button(page, "Stop"), "This reply was stopped.");

    await press(button(page, "New chat"), "Talk to support");
    await type(box("Message"), "```\n", "View trace");
    await press(button(page, "Copy code"), "Copied.");
    await press(link(panel, "broken key"), "Withdrawn");
    await press(button(page, "Chats, skills and files"), gone(panel));
    await press(link(page, /^Trace$/), tree);
  });

  await t.test("they decide and answer in the inbox", async () => {
    const questions = ["Size?", "Colour?"].map((question) => `call ask_user {"question": "${question}"}`);
    const payments = [`{"memo": "${"x".repeat(4010)}"}`, '{"memo": "rent"}'].map((written) => `call pay ${written}`);
    for (const [n, input] of [...questions, ...payments].entries()) await site.run(`asks-${n}`, input);
    await press(link(menu, "Inbox 4"), card("rent"));
    await type(box("Answer", card("Size?")), "Large");
    await press(button(card("Size?"), "Answer"), "Answered");
    await press(button(card("Colour?"), "Decline"), "The person declined");
    await press(button(page, "Show 10 more characters"), gone(page.locator(".more")));
    await press(button(card("xxx"), "Edit"), box("Arguments"));
    await press(button(page, "Undo edits"), gone(box("Arguments")));
    await press(button(card("xxx"), "Deny"), card("xxx").getByText("Denied"), "Space");
    await type(box("Reason"), "Too much.\n", card("rent").getByText("Denied"));
    await press(button(page, "Clear settled"), "Nothing waits for you");

    const { run_id } = await site.run("many", times(26, (n) => `call pay {"n": ${n}}`).join("\n"));
    await press(card("call pay").getByRole("link").first(), heading("Chat"));
    await site.api(`POST /api/sessions/many/runs/${run_id}/cancel`);
    await press(link(menu, "Inbox"), "Nothing waits for you");
    await press(link(page, "Decided"), link(page, "Older"));
    await press(link(page, "Older"), link(page, "Newest"));
    await press(link(page, "Newest"), gone(link(page, "Newest")));
    await press(link(page, "Waiting"), "Nothing waits for you");
  });

  await t.test("they deal with a stopped run, and find, resume, cancel and delete sessions", async () => {
    await fill(site, 82);
    await page.reload();
    const stopped = card("Stopped by a deploy");
    await press(button(stopped, "Resume"), () => page.locator("[aria-busy]").waitFor({ state: "detached" }));
    await press(button(stopped, "Delete"), dialog);
    await press(button(dialog, "Close"), gone(dialog));
    await press(button(stopped, "Cancel"), dialog);
    await press(button(dialog, "Cancel the run"), "no longer stopped");
    await press(link(stopped, "View trace"), tree);

    await press(link(menu, "Chat"), link(panel, "All sessions"));
    await press(link(panel, "All sessions"), row("weekly"));
    await press(button(row("weekly"), "Cancel"), dialog);
    await press(button(dialog, "Cancel the run"), row("weekly").getByText("Cancelled"));
    await press(button(row("weekly"), "Delete"), dialog);
    await press(button(dialog, "Delete"), gone(row("weekly")));
    assert.equal(await page.locator("tr:focus").count(), 1, "the keyboard stays in the list");
    await press(link(page, "Older"), link(page, "Newest"));
    await press(link(page, "Failed"), row("parcel 78"));
    await press(button(row("parcel 78"), "Resume"), gone(row("parcel 78")));
    await type(page.getByRole("searchbox"), "ticket-28", gone(row("parcel 53")));
    await type(page.getByLabel("From", { exact: true }), "01012020", isAt(/from=2020-01-01/));
    await type(page.getByLabel("To", { exact: true }), "01012999", isAt(/to=2999-01-01/));
    await press(link(row("parcel 28"), "Open in chat"), "The run failed");
    await page.goBack();
    await press(link(page, "parcel 28"), tree);
    await press(button(page, "Resume"), main.locator("header").getByText("Completed").first());
  });

  await t.test("they read a trace, export it, and open the recording", async () => {
    await site.run("long", times(201, (n) => `call missing {"n": ${n}}`).join("\n"));
    await eventually(async () => assert.equal((await site.api("GET /api/sessions/long")).status, "completed"));
    await site.run("long", 'call bookkeeper {"task": "Count."}\ncall wait_for_signal {"name": "go"}');
    await visit("trace/long");
    const worker = page.getByRole("treeitem", { name: "bookkeeper, run" });
    await press(button(page, "Signal"), dialog);
    await press(button(dialog, "Close"), gone(dialog), "Escape");
    await press(button(page, "Fold or unfold"), worker.and(page.locator("[aria-expanded=false]")));
    await press(tree, page.getByRole("treeitem", { name: "lead, run", expanded: false }), "ArrowLeft");
    await press(tree, worker, "ArrowRight");
    await press(tree, page.getByRole("treeitem", { name: "turn", selected: true }), "ArrowDown");
    await press(tree, button(page, "Show whole run"));
    await press(button(page, "Show whole run"), button(page, "Zoom to step"));
    await press(button(page, "Zoom to step"), button(page, "Show whole run"));
    await press(panel.locator("summary").filter({ hasText: /^tools/ }), '"parameters"', "Space");
    await press(button(page, "Close the panel"), gone(panel));
    await press(tree, panel.and(page.locator(":focus")), "Space");
    await press(panel, tree.and(page.locator(":focus")), "Escape");
    await press(choice("Order"), gone(page.locator("[aria-level='2']").first()), "ArrowDown");
    await type(page.getByRole("searchbox"), "zebra", "No step matches.");

    await press(choice("Run"), "A later run is under way.", "ArrowUp");
    await type(box("Go to step"), "2\n", panel.getByText("step 2"));
    await press(tree, panel.and(page.locator(":focus")), "Space");
    await press(button(page, "Show more of the other 1"), gone(button(page, "Show more of the other 1")));
    await visit("trace/ticket-0?step=2");
    await heading("Check invoice 0.").waitFor();
    await press(button(page, "Diagnose"), () => site.model.held("doctor"));
    await press(button(page, "Stop diagnosing"), button(page, "Diagnose"));
    await press(button(page, "Fork from here"), "Forked from");
    await press(link(page, "ticket-0"), tree);
    await cause("download", button(page, "Export"));

    await visit("trace/long?step=1");
    await press(link(page, "Follow it"), gone(link(page, "Follow it")));
    await press(button(page, "Cancel"), dialog);
    await press(button(dialog, "Cancel the run"), gone(button(page, "Cancel")));
    await cause("download", button(page, "Export all"));
    const recording = await cause("download", button(page, "Export run"));
    await press(link(main, "Chat"), button(page, "Show earlier"));
    await press(button(page, "Show earlier"), gone(button(page, "Show earlier")));
    await press(link(menu, "Recordings"), "Open a recording");
    await (await cause("filechooser", button(page, "Choose a file"))).setFiles(await recording.path());
    await press(button(page, "Close recording"), "Open a recording");
  });

  await t.test("they write to instances, read the usage, and leave", async () => {
    await Promise.all(times(21, (n) => site.api(`POST /api/agents/lead/desk-${n}/messages`, { input: "Open." })));
    await site.api("PUT /api/schedules/tick", { agent: "billing", input: "Tick.", every: "1s" });
    await press(link(menu, "Agents"), link(page, /^Last/));
    await press(link(page, /^Last/), tree);
    await site.api("DELETE /api/schedules/tick");
    const [lead, instance] = [page.getByRole("region", { name: "lead" }), row("desk-")];
    for (const [control, effect] of [
      [button(lead, "Chat"), "Talk to lead"],
      [link(instance, "desk-"), tree],
      [link(instance, "Open in chat"), "lead says"],
      [link(lead, "All of its instances"), page.getByRole("table")],
    ]) {
      await press(link(menu, "Agents"), instance);
      await press(control, effect);
    }
    await press(link(menu, "Agents"), instance);
    await press(button(instance, "Message"), dialog);
    await type(box("Message"), "Close.");
    await press(button(dialog, "Send"), "The message is stored.");

    await page.route(/api\/usage/, (route) => route.abort(), { times: 1 });
    await press(link(menu, "Usage"), "This could not be loaded");
    await press(button(page, "Try again"), "Budgets");
    await press(choice("Measure"), isAt(/measure=cost/), "ArrowUp");
    await press(choice("Period"), isAt(/range=7d/), "ArrowUp");
    await press(page.getByRole("list", { name: "Usage over time" }), page.getByText(/: \$0\.00$/), "Home");
    const more = page.getByRole("button", { name: "Show more" });
    await press(link(page, "By user"), more);
    await press(more, gone(more));
    await press(link(page, "By tenant"), link(page, "(default)"));
    await press(link(page, "(default)"), page.getByRole("cell", { name: "support" }));

    await press(button(menu, "Switch theme"), page.locator("[data-theme=dark]"));
    await (await cause("popup", link(menu, "API spec"))).close();
    await press(button(menu, "Tenant: default"), dialog);
    await type(box("Tenant"), "acme\n");
    await press(button(menu, "Tenant: acme"), dialog);
    await press(button(dialog, "Close"), gone(dialog));
    await press(button(menu, "Sign out"), page.getByLabel("Token"));
  });
});
