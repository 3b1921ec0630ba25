// A real server and a real Chromium, for one test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const BINARY = process.env.GREENROOM_BIN ?? path.resolve(import.meta.dirname, "../../target/debug/greenroom");

/** Starts `greenroom serve`, on a free port unless one is given. It ends with the test. */
export async function serve(t, args, { env = {}, port = 0 } = {}) {
  const child = spawn(BINARY, ["serve", "--port", String(port), ...args], {
    env,
    stdio: ["ignore", "inherit", "pipe"],
  });
  const exited = once(child, "exit");
  const stop = (signal) => (child.kill(signal), exited);
  t.after(() => stop("SIGTERM"));
  const said = [];
  for await (const line of createInterface(child.stderr)) {
    const url = line.match(/http:\/\/\S+/)?.[0];
    if (url) {
      child.stderr.resume();
      return { url, stop };
    }
    said.push(line);
  }
  throw new Error(`the server did not start: ${said.join("\n")}`);
}

/** A page whose test fails if a script throws, the policy is broken, or anything but the UI and API is asked for. */
export async function open(t, url, options = {}) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const [faults, { origin }] = [[], new URL(url)];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => /^\/($|ui\/|api\/)/.test(request.url().replace(origin, "")) || faults.push(request.url()),
  );
  t.after(async () => {
    await browser.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** Saves the page in both themes, if SCREENSHOTS names a folder. */
export async function screenshot(page, name) {
  if (!process.env.SCREENSHOTS) return;
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`) });
  }
}
