// A project on disk whose model does what its input says, and a link to its server that can fail.

import { EventEmitter, once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, request as forward } from "node:http";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { PATIENCE, serve } from "./stage.js";

/** An image of one pixel. Bytes may be added to its end. */
export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

async function listen(t, handle) {
  const server = createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const textOf = ({ content }) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "").join("\n\n") : (content ?? "");

/**
 * Chat Completions that obey the last message:
 *
 * - `call TOOL JSON`, on each line, makes those calls.
 * - `hold NAME` says "Thinking about NAME. ", and stays open for `model.held(NAME)`.
 * - `cut TEXT` is cut off by the output limit, and `refuse images` is refused while it has one.
 * - `flaky NAME` fails once in a way that is retried, and `broken NAME` once in a way that is not.
 * - Anything else is repeated. A doctor's request is held under the name `doctor`.
 */
async function provider(t) {
  const [held, failed, arrivals] = [new Map(), new Set(), new EventEmitter()];
  const url = await listen(t, async (request, response) => {
    const { model, messages } = await json(request);
    const last = messages.at(-1);
    const text = textOf(messages[0]).startsWith("You diagnose")
      ? "hold doctor"
      : last.role === "tool"
        ? `Result: ${textOf(last)}`
        : textOf(last);
    // A message that got no reply arrives joined to the next one.
    const [, order, name] = text.trim().match(/(?:^|\n)(hold|cut|flaky|broken) (.*)$/) ?? [];
    const refuse = (status, message) =>
      response.writeHead(status, { "Retry-After": "0" }).end(JSON.stringify({ error: { message } }));
    if (text.includes("refuse images") && JSON.stringify(messages).includes("image_url"))
      return refuse(400, "Invalid image: unsupported image");
    if (["flaky", "broken"].includes(order) && !failed.has(name) && failed.add(name))
      return refuse(order === "flaky" ? 503 : 401, `${name} is down`);

    response.writeHead(200, { "Content-Type": "text/event-stream" });
    const send = (delta, more) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, ...more }] })}\n\n`);
    function end(content, finish_reason = "stop") {
      send({ content }, { finish_reason });
      const usage = { prompt_tokens: 100, completion_tokens: 20 };
      response.end(`data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`);
    }
    const calls = [...text.matchAll(/^call (\w+) (.*)$/gm)];
    calls.forEach(([, name, written], index) =>
      send({
        tool_calls: [
          { index, id: `c${messages.length}_${index}`, type: "function", function: { name, arguments: written } },
        ],
      }),
    );
    if (calls.length > 0) return end("", "tool_calls");
    if (order !== "hold") return order === "cut" ? end(name, "length") : end(`${model} says:\n\n${text}`);
    if (name !== "doctor") send({ content: `Thinking about ${name}. ` });
    held.set(name, { say: (content) => send({ content }), end, closed: once(response, "close") });
    arrivals.emit(name);
  });
  return {
    url,
    /** The next reply that is held under this name. */
    async held(name) {
      if (!held.has(name)) await once(arrivals, name, { signal: AbortSignal.timeout(PATIENCE) });
      const reply = held.get(name);
      held.delete(name);
      return reply;
    },
  };
}

/** Serves the agents `lead` and `clerk`, with `more` in their config. Each payment is a line of `paid()`. */
export async function project(t, { more = "", env = {} } = {}) {
  const [model, folder] = [await provider(t), await mkdtemp(path.join(tmpdir(), "greenroom-"))];
  const file = (name) => path.join(folder, name);
  for (const skill of ["lead/triage", "clerk/filing"]) {
    await mkdir(file(`skills/${skill}`), { recursive: true });
    await writeFile(
      file(`skills/${skill}/SKILL.md`),
      `---\nname: ${path.basename(skill)}\ndescription: A skill.\n---\nDo it.\n`,
    );
  }
  await writeFile(file("paid.log"), "");
  const config = (clerk) => `default_agent = "lead"
    ${more}
    [providers.local]
    api = "openai-chat"
    base_url = "${model.url}/v1"
    models.lead = { price = { input = 100, output = 500 } }
    [agents.lead]
    model = "local:lead"
    tools = ["pay", "hurry", "touch", "ask_user", "sleep", "wait_for_signal"]
    delegates = ["${clerk}"]
    skills = "skills/lead"
    [agents.${clerk}]
    model = "local:clerk"
    tools = ["pay"]
    skills = "skills/clerk"
    [tools.pay]
    command = ["sh", "-c", "echo $(cat) >> paid.log; echo paid"]
    parameters = { type = "object", properties = { account = { type = "integer" } } }
    approval = true
    [tools.hurry]
    command = ["true"]
    approval = true
    approval_timeout = "2s"
    [tools.touch]
    command = ["touch", "made-during-the-run.txt"]`;
  const args = ["--config", file("greenroom.toml")];
  const site = {
    model,
    file,
    args,
    paid: async () => (await readFile(file("paid.log"), "utf8")).split("\n").filter(Boolean),
    /** Starts the server, on the same port as before, and perhaps with the agent `clerk` under another name. */
    async start(clerk = "clerk") {
      await writeFile(file("greenroom.toml"), config(clerk));
      return Object.assign(site, await serve(t, args, { env, port: site.url ? new URL(site.url).port : 0 }));
    },
    run: (session, input, fields) => site.api(`POST /api/sessions/${session}/runs`, { input, ...fields }),
  };
  t.after(() => rm(folder, { recursive: true, maxRetries: 5 }));
  return site.start();
}

/** Stands between a browser and the server at `url`. It counts the open streams, and can hold back what they say. */
export async function relay(t, url) {
  const streams = new Set();
  const own = await listen(t, (request, response) => {
    const onward = forward(url + request.url, { method: request.method, headers: request.headers }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers);
      answer.pipe(response).on("close", () => streams.delete(answer));
      answer.on("error", () => response.destroy());
      if (answer.headers["content-type"] === "text/event-stream") streams.add(answer);
    });
    request.pipe(onward).on("error", () => response.destroy());
    response.on("close", () => onward.destroy());
  });
  return {
    url: own,
    streams,
    freeze: () => streams.forEach((stream) => stream.pause()),
    thaw: () => streams.forEach((stream) => stream.resume()),
  };
}

/** Lets the next request for `pattern` reach the server, and loses its answer. */
export const loseAnswer = (page, pattern) =>
  page.route(pattern, (route) => route.fetch().then(() => route.abort()), { times: 1 });
