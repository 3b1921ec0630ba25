// Budgets, with how much of each bound is used.

import { h } from "../dom.js";
import { cost, count, duration } from "../format.js";

const NEARLY = 0.8;

/** @param {BudgetUse} budget */
function bounds({ cost_usd, total_tokens, model_calls, used }) {
  /** @type {[number | null, number, (amount: number) => string, string][]} */
  const all = [
    [cost_usd, used.cost_usd ?? 0, cost, ""],
    [total_tokens, used.total_tokens, count, " tokens"],
    [model_calls, used.llm_calls, count, " model calls"],
  ];
  return all.flatMap(([most, amount, written, unit]) =>
    most === null
      ? []
      : [{ share: most > 0 ? amount / most : 1, text: `${written(amount)} of ${written(most)}${unit}` }],
  );
}

/** @param {BudgetUse[]} budgets */
export function budgetList(budgets) {
  const rows = budgets.flatMap((budget) => {
    const { tenant, user, period_seconds } = budget;
    const whose = user
      ? `${user}${tenant && ` of ${tenant}`}`
      : tenant
        ? `All of ${tenant}`
        : "All of the default tenant";
    const period = duration(period_seconds * 1e6).replace(/ 0[hms]$/, "");
    return bounds(budget).map(({ share, text }) => {
      const meter = {
        role: "meter",
        "aria-label": `${whose}: ${text}`,
        "aria-valuenow": Math.min(Math.round(100 * share), 100),
      };
      return h(
        "li",
        { "data-status": share >= 1 ? "failed" : share >= NEARLY ? "waiting" : "completed" },
        h("b", { class: "clip", title: whose }, whose),
        h("span", { class: "meter", ...meter }, h("span", { style: { width: `${Math.min(100 * share, 100)}%` } })),
        h("span", { class: share >= 1 ? "problem" : "muted" }, `${text} in ${period}${share >= 1 ? " · reached" : ""}`),
      );
    });
  });
  return (
    rows.length > 0 &&
    h(
      "section",
      { class: "panel", "aria-label": "Budgets" },
      h("header", {}, h("h2", {}, "Budgets")),
      h("ul", { class: "entries budgets" }, rows),
    )
  );
}
