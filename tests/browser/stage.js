// A real server and a real Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const BINARY = process.env.GREENROOM_BIN ?? path.resolve(import.meta.dirname, "../../target/debug/greenroom");
export const PATIENCE = Number(process.env.PATIENCE_SECONDS ?? 60) * 1000;

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 780 };

/** Starts `greenroom serve`, on a free port unless one is given. It ends with the test. */
export async function serve(t, args, { env = {}, port = 0 } = {}) {
  const child = spawn(BINARY, ["serve", "--port", String(port), ...args], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "inherit", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = (signal) => (child.kill(signal), exited);
  t.after(() => stop("SIGTERM"));
  const said = [];
  for await (const line of createInterface(child.stderr)) {
    const url = line.match(/Serving on (http:\/\/\S+)/)?.[1];
    if (url) {
      child.stderr.resume();
      return { url, stop, signal: (name) => child.kill(name), api: client(url, env.GREENROOM_TOKEN) };
    }
    said.push(line);
  }
  throw new Error(`the server did not start: ${said.join("\n")}`);
}

/** Makes requests such as `POST /api/sessions/s/runs`, which must succeed. */
export function client(url, token) {
  return async (line, body) => {
    const [method, route] = line.split(" ");
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(url + route, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${line}: ${response.status} ${text}`);
    return response.headers.get("content-type") === "application/json" ? JSON.parse(text) : text;
  };
}

/** What another command prints. */
export const command = (...args) => execFileSync(BINARY, args, { encoding: "utf8", env: { PATH: process.env.PATH } });

/**
 * Starts Chromium, and gives a function that opens a page as a new person, or in the `context` of an earlier one. A test
 * fails if a script throws, the policy is broken, or anything but the UI and the API is asked for.
 */
export async function launch(t) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  return async (t, url, { context, ...options } = {}) => {
    const own = context ?? (await browser.newContext({ viewport: DESKTOP, reducedMotion: "reduce", ...options }));
    const [page, faults, { origin }] = [await own.newPage(), [], new URL(url)];
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on(
      "request",
      (request) => /^(blob:|\/($|\?|ui\/|api\/))/.test(request.url().replace(origin, "")) || faults.push(request.url()),
    );
    t.after(async () => {
      await (context ? page : own).close();
      assert.deepEqual(faults, []);
    });
    await page.goto(url);
    return page;
  };
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name }).first();
export const shows = (scope, text) => scope.getByText(text).first().waitFor();

/** Writes in the chat, and waits until the server has the message. */
export async function say(page, text) {
  const box = page.getByRole("textbox", { name: "Message" });
  await box.fill(text);
  await box.press("Enter");
  await eventually(async () => assert.equal(await box.inputValue(), ""));
}

/** Tries `check` until it no longer throws. */
export async function eventually(check) {
  for (const end = Date.now() + PATIENCE; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/** Fails on anything that axe-core finds serious or critical, and on a page that scrolls sideways. */
export async function audit(page, name) {
  if (!(await page.evaluate(() => "axe" in globalThis))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ resultTypes: ["violations"], preload: false }));
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  assert.deepEqual(
    serious.map(({ id, nodes }) => `${name}: ${id} at ${nodes[0].html} ${nodes[0].failureSummary}`),
    [],
  );
  const overflows = (areas) => areas.some((area) => area.scrollWidth > area.clientWidth);
  assert.ok(!(await page.locator("body, .scroll").evaluateAll(overflows)), `${name} is wider than the window`);
}

/** Audits the page on a dark phone and a light desktop. With SCREENSHOTS=FOLDER it audits and saves all four. */
export async function inspect(page, name) {
  const folder = process.env.SCREENSHOTS;
  for (const [size, colorScheme, isUsual] of [
    [PHONE, "light"],
    [PHONE, "dark", true],
    [DESKTOP, "dark"],
    [DESKTOP, "light", true],
  ]) {
    if (!isUsual && !folder) continue;
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    if (folder)
      await page.screenshot({
        path: path.join(folder, `${name}-${size === PHONE ? "phone" : "desktop"}-${colorScheme}.png`),
      });
    await audit(page, name);
  }
}
