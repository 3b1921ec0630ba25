// With `[auth]`, people see only what they may, and can sign out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { AUTH, SECRET, jwt, signIn } from "./people.js";
import { project } from "./project.js";
import { button, client, inspect, launch, link, say, shows } from "./stage.js";

const OPERATOR = "the-token-of-the-operator";

test("people who have signed in", async (t) => {
  const more = `${AUTH}
    budgets = { tenant = { model_calls = 50, per = "30d" }, user = { model_calls = 10, per = "1d" } }
    mcp.broken = { command = ["false"] }
    [agents.browser]
    model = "local:lead"
    mcp = ["broken"]`;
  const env = { JWT_SECRET: SECRET, GREENROOM_TOKEN: OPERATOR };
  const [{ url }, open] = await Promise.all([project(t, { more, env }), launch(t)]);
  const [ada, lin] = ["ada", "lin"].map((sub) => jwt({ sub, tenant: "acme" }));
  await client(url, lin)("POST /api/sessions/lins/runs", { input: "A secret of Lin's." });

  await t.test("a user has only their own, and signing out leaves nothing in any tab", async (t) => {
    const page = await signIn(await open(t, `${url}/#/chat/adas`), "a-guess");
    await shows(page, "That token was refused.");
    await inspect(page, "sign-in");
    await signIn(page, ada);
    await say(page, 'call pay {"account": 7}');
    await shows(page, "This waits for someone with the role approver.");
    assert.ok(await page.getByRole("switch").isDisabled());
    assert.equal(await page.getByRole("heading", { name: "Files" }).count(), 0);
    await page.getByRole("textbox", { name: "Message" }).fill("An unsent thought.");

    const tab = await open(t, `${url}/#/sessions`, { context: page.context() });
    await shows(tab.getByRole("table"), "adas");
    assert.equal(await tab.getByRole("row").count(), 2);
    await tab.goto(`${url}/#/trace/lins`);
    await shows(tab, 'there is no session "lins"');
    await link(tab, "Agents").click();
    await tab.getByRole("region", { name: "Schedules" }).waitFor();
    assert.equal(await tab.getByText("Nodes").count(), 0);
    await link(tab, "Usage").click();
    await shows(tab, "1 of 10 model calls");
    assert.equal(await tab.getByRole("meter").count(), 1);

    const away = await open(t, `${url}/#/sessions`, { context: page.context() });
    await shows(away.getByRole("table"), "adas");
    await away.goto("about:blank");
    await button(tab, "Sign out ada").click();
    await tab.getByRole("dialog", { name: "Sign in" }).waitFor();
    await away.goBack();
    for (const each of [tab, page, away]) {
      await each.getByRole("dialog", { name: "Sign in" }).waitFor();
      assert.deepEqual(await each.evaluate(() => [sessionStorage.length, document.querySelector("main").innerText]), [
        0,
        "",
      ]);
    }
  });

  await t.test("an approver decides another's call under their own name, and reads no more of it", async (t) => {
    const page = await signIn(
      await open(t, `${url}/#/inbox`),
      jwt({ sub: "maria", tenant: "acme", roles: ["approver"] }),
    );
    await button(page, "Approve").click();
    await shows(page, /Approved by maria.*The call ran/);
    assert.equal(await page.getByRole("main").getByRole("link", { name: "View trace" }).count(), 0);
  });

  await t.test("the operator has every tenant, the nodes and their connections", async (t) => {
    await client(url, OPERATOR)("POST /api/sessions/mcp/runs", { input: "Hello.", agent: "browser" });
    const page = await signIn(await open(t, `${url}/#/agents`), OPERATOR);
    await shows(page.getByRole("listitem").filter({ hasText: "MCP server broken" }), "Failed");
    await page.goto(`${url}/#/usage?by=tenant`);
    await link(page, "acme").click();
    await button(page, "Tenant: acme").waitFor();
    await link(page, "Sessions").click();
    await shows(page, "A secret of Lin's.");
  });
});
