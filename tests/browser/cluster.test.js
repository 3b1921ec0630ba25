// Two people, each with a browser and a server of their own, on one PostgreSQL.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { AUTH, SECRET, jwt, signIn } from "./people.js";
import { project } from "./project.js";
import { button, client, launch, serve, shows } from "./stage.js";

const ROUNDS = 6;

test("of two decisions at one moment exactly one takes effect, and both people see which", async (t) => {
  assert.ok(process.env.GREENROOM_TEST_POSTGRES, "set GREENROOM_TEST_POSTGRES, as `. .ci/postgres` does");
  const env = { STORE: process.env.GREENROOM_TEST_POSTGRES, JWT_SECRET: SECRET };
  const site = await project(t, { more: `store = "\${STORE}"\n${AUTH}`, env });
  const urls = [site.url, (await serve(t, site.args, { env })).url];
  // The database may hold other tests' sessions.
  const tenant = randomUUID();
  const pages = await Promise.all(
    ["maria", "omar"].map(async (sub, n) =>
      signIn(await (await launch(t))(t, `${urls[n]}/#/inbox`), jwt({ sub, tenant, roles: ["approver"] })),
    ),
  );

  const approved = [];
  for (let round = 0; round < ROUNDS; round++) {
    await client(urls[round % 2], jwt({ sub: "ada", tenant }))(`POST /api/sessions/s${round}/runs`, {
      input: `call pay {"account": ${round}}`,
    });
    const cards = pages.map((page) => page.locator(".card").nth(round));
    await Promise.all(cards.map((card) => card.waitFor()));
    // A button that scrolls under a resting pointer takes no click.
    await Promise.all(pages.map((page) => page.mouse.move(0, 0)));
    // Both requests are held until both have been made, and then let go together.
    let release;
    const [bothMade, made, statuses] = [new Promise((resolve) => (release = resolve)), [], []];
    for (const page of pages) {
      const hold = (route) => (made.push(page) === 2 && release(), bothMade.then(() => route.continue()));
      await page.route(/approvals/, hold, { times: 1 });
      statuses.push(
        page
          .waitForResponse((response) => response.request().method() === "POST")
          .then((response) => response.status()),
      );
    }
    const choices = ["Approve", round % 3 === 0 ? "Approve" : "Deny"];
    // A button that has only just moved takes no click either, so each person clicks until theirs counts.
    const decide = async (card, n) => {
      for (let tries = 0; tries < 30 && !made.includes(pages[n]); tries++) {
        await button(card, choices[n])
          .click({ timeout: 2000 })
          .catch(() => {});
        await pages[n].waitForTimeout(300);
      }
    };
    await Promise.all(cards.map(decide));
    const answers = await Promise.all(statuses);
    assert.deepEqual(answers.toSorted(), [202, 409]);

    const winner = answers.indexOf(202);
    const [verdict, effect] = choices[winner] === "Approve" ? ["Approved", "ran"] : ["Denied", "did not run"];
    await Promise.all(
      cards.map((card) => shows(card, new RegExp(`${verdict} by ${["maria", "omar"][winner]}The call ${effect}\\.`))),
    );
    await shows(cards[1 - winner], "changed nothing");
    if (verdict === "Approved") approved.push(`{"account":${round}}`);
    assert.deepEqual(await site.paid(), approved);
  }
});
