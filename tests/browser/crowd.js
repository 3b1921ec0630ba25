// A store that has been in use: many users and agents, with sessions in every state.

import assert from "node:assert/strict";
import { AUTH, SECRET, jwt } from "./people.js";
import { project } from "./project.js";
import { client, eventually } from "./stage.js";

export const OPERATOR = "the-token-of-the-operator";
const AT_ONCE = 25;
/** It has no factor in common with `ROUND`, so each user has sessions of every kind. */
const USERS = 301;

const TEAM = `${AUTH}
  budgets = { tenant = { total_tokens = 5_000_000, per = "30d" }, user = { model_calls = 200, per = "1d" } }
  [agents.support]
  model = "local:lead"
  description = "Answers customers, and hands questions about money to billing"
  tools = ["ask_user", "sleep"]
  handoffs = ["billing"]
  contacts = ["enterprise_account_manager"]
  [agents.billing]
  model = "local:lead"
  tools = ["pay"]
  [agents.enterprise_account_manager]
  model = "local:lead"
  tools = ["wait_for_signal"]`;

const QUESTIONS = [
  "Where is order #?",
  "I was charged twice for order #, once on Monday and again this morning, and my bank says that only you can undo it.",
  "Kann ich die Lieferadresse für Bestellung # noch ändern?",
  "Summarise https://shop.example.com/tickets/#/messages?include=attachments,history&order=newest-first",
];

const nameOf = (user) => (user % 3 ? `user-${user}` : `accounts-payable-${user}@subsidiary.example.com`);
const payment = (n) => `Refund order ${n}.\ncall pay {"account": ${40_000_000 + n}, "euros": ${n % 900}}`;

/** The first sessions of each round are made by these. The rest are plain questions. */
const KINDS = [
  ({ run }, n) => run("lead", `Check invoice ${n}.\ncall clerk {"task": "Find invoice ${n} in the ledger."}`),
  ({ run }, n) => run("billing", payment(n)),
  ({ run }, n) => run("support", `Send label ${n}.\ncall ask_user {"question": "How?", "choices": ["Email", "Post"]}`),
  ({ run }, n) => run("support", `Track parcel ${n}.\nbroken the provider of region ${n}`),
  ({ run }, n) => run("support", `Remind me of order ${n}.\ncall sleep {"duration": "${1 + (n % 9)}d"}`),
  ({ run }, n) => run("support", `Explain bill ${n}.\ncall transfer_to_billing {}`),
  ({ tell }, n) => tell(`Renew contract ${n}.`),
  ({ tell }, n) => tell(`Wait for contract ${n}.\ncall wait_for_signal {"name": "countersigned"}`),
  async ({ run, path, operator }, n) => {
    await run("billing", payment(n));
    const call = await eventually(async () => (await operator(`GET ${path}`)).pending[0].call);
    await operator(`POST ${path}/approvals/${call}`, { approved: n % 2 === 0, by: "maria", reason: "As agreed." });
  },
];
const ROUND = 25;

/** Serves a project that needs a token, and has no sessions yet. */
export const emptyProject = (t) => project(t, { more: TEAM, env: { JWT_SECRET: SECRET, GREENROOM_TOKEN: OPERATOR } });

/** Makes `count` sessions. Of the last three, one has a schedule, one was stopped by a deploy, and one is running. */
export async function fill(site, count) {
  let next = 0;
  async function work() {
    for (let n; (n = next++) < count - 3;) {
      const [api, path] = [client(site.url, jwt({ sub: nameOf(n % USERS) })), `/api/sessions/ticket-${n}`];
      const run = (agent, input) => api(`POST ${path}/runs`, { agent, input });
      const tell = (input) => api(`POST /api/agents/enterprise_account_manager/customer-${n}/messages`, { input });
      await (KINDS[n % ROUND]?.({ run, tell, path, operator: site.api }, n) ??
        run(n % 5 ? "support" : "lead", QUESTIONS[n % QUESTIONS.length].replace("#", n)));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  await eventually(async () => assert.deepEqual((await site.api("GET /api/sessions?status=running")).sessions, []));
  const late = { agent: "support", input: "List the late orders.", cron: "30 7 29 2 *", timezone: "Europe/Lisbon" };
  await site.api("PUT /api/schedules/late-orders", late);
  await site.run("stopped", "File the returns.\nhold returns", { agent: "clerk" });
  await site.model.held("returns");
  await site.stop("SIGKILL");
  await site.start("bookkeeper");
  await site.run("running", "Write the weekly report.\nhold the report");
}
