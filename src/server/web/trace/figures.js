// What a run, and the session around it, have come to.

import { cost, count, duration } from "../format.js";
import { figureList } from "./detail.js";

/** @param {Step[]} roots @param {keyof Usage} field NaN if a price is not known */
const sum = (roots, field) => roots.reduce((sum, { usage }) => sum + (usage[field] ?? NaN), 0);

/** @param {Step[]} roots */
const costOf = (roots) => cost(Number.isNaN(sum(roots, "cost_usd")) ? null : sum(roots, "cost_usd"));

/** @param {Step[]} roots those that are shown @param {Step[]} steps @param {Step[]} allRoots @param {number} now */
export function runFigures(roots, steps, allRoots, now) {
  const [start, end] = [roots[0]?.start ?? now, steps.reduce((last, { end }) => Math.max(last, end ?? now), 0)];
  return figureList([
    ["Time", duration(Math.max(end - start, 0))],
    ["Steps", count(steps.length)],
    ["Turns", count(sum(roots, "llm_calls"))],
    ["Calls", count(sum(roots, "tool_calls"))],
    ["Tokens", count(sum(roots, "total_tokens"))],
    ["Cost", costOf(roots)],
    [
      "All runs",
      allRoots.length > roots.length && `${count(sum(allRoots, "total_tokens"))} tokens · ${costOf(allRoots)}`,
    ],
  ]);
}
