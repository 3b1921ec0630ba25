// A configured server with a token, killed part-way through a run of more than 2,000 steps.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { signIn } from "./people.js";
import { button, eventually, launch, serve, shows } from "./stage.js";

const TOKEN = "a-token-for-the-browser-test";
const [WORKERS, READS] = [40, 25];

/** Chat Completions in which the lead starts the workers, and each reads lines of a file. One asks for a wrong file. */
async function provider(t) {
  const state = { isStuck: true };
  const server = createServer(async (request, response) => {
    const { model, messages } = await json(request);
    const turn = messages.filter(({ role }) => role === "assistant").length;
    const task = JSON.stringify(messages.find(({ role }) => role === "user").content);
    if (state.isStuck && task.includes("part 3.") && turn === 10) return server.emit("stuck");
    const call = (name, input, n = 0) => ({
      id: `c${turn}_${n}`,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    });
    const file = task.includes("part 37.") && turn === 20 ? "missing.txt" : "notes.txt";
    const delegations = Array.from({ length: WORKERS }, (_, n) => call("reader", { task: `Read part ${n}.` }, n));
    const tool_calls =
      model === "lead"
        ? turn === 0 && delegations
        : turn < READS && [call("read_file", { path: file, start_line: turn + 1 })];
    const message = { role: "assistant", ...(tool_calls ? { tool_calls } : { content: "All read." }) };
    response.setHeader("Content-Type", "application/json");
    response.end(
      JSON.stringify({
        choices: [{ message, finish_reason: tool_calls ? "tool_calls" : "stop" }],
        // A count that is too small for the prompt would say that the prompt had been cut.
        usage: { prompt_tokens: Math.ceil(Number(request.headers["content-length"]) / 4), completion_tokens: 20 },
      }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(state, { port: server.address().port, stuck: once(server, "stuck") });
}

async function project(t, port) {
  const folder = await mkdtemp(path.join(tmpdir(), "greenroom-"));
  t.after(() => rm(folder, { recursive: true, maxRetries: 5 }));
  await writeFile(path.join(folder, "notes.txt"), "A line.\n".repeat(READS));
  await writeFile(
    path.join(folder, "greenroom.toml"),
    `default_agent = "lead"
     providers.local = { api = "openai-chat", base_url = "http://127.0.0.1:${port}/v1", stream = false }
     agents.lead = { model = "local:lead", delegates = ["reader"], limits = { model_calls = 5000 } }
     agents.reader = { model = "local:reader", tools = ["read_file"], max_turns = 50 }`,
  );
  return ["--config", path.join(folder, "greenroom.toml")];
}

test("a large trace stays live through a restart", async (t) => {
  const model = await provider(t);
  const [args, env] = [await project(t, model.port), { GREENROOM_TOKEN: TOKEN }];
  const first = await serve(t, args, { env });
  const page = await signIn(await (await launch(t))(t, first.url), TOKEN);

  await page.getByRole("textbox", { name: "Message" }).fill("Read the notes, part by part.");
  await button(page, "Send").click();
  await page.getByRole("link", { name: "Trace", exact: true }).click();
  await page.getByRole("treeitem", { name: "lead, run, running" }).waitFor();
  await model.stuck;
  await first.stop("SIGKILL");
  await shows(page, "Reconnecting");
  model.isStuck = false;
  await serve(t, args, { env, port: new URL(first.url).port });
  await page.getByRole("treeitem", { name: "lead, run, succeeded" }).waitFor({ timeout: 150_000 });

  const steps = 3 + WORKERS * (3 + 2 * READS);
  await page.locator(".toolbar").getByText(steps.toLocaleString("en")).waitFor();
  assert.ok(steps > 2000 && (await page.getByRole("treeitem").count()) < 60, "only the rows in view are drawn");
  assert.equal(await page.getByRole("treeitem", { name: "lead, run" }).locator(".mark.restart").count(), 1);
  await page.getByRole("button", { name: "Fold or unfold" }).click();
  await page.getByRole("button", { name: "Call failed" }).click();
  await page.getByRole("complementary").getByText("missing.txt does not exist").waitFor();
  await page.getByRole("treeitem", { name: "read_file, call, failed", selected: true }).waitFor();
  await page.getByRole("searchbox").fill("failed");
  await page.getByRole("treeitem", { name: "lead, run" }).waitFor();
  await eventually(async () => assert.equal(await page.getByRole("treeitem").count(), 3));
});
