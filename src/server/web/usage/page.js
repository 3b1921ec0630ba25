// Tokens and cost over time, from the ledger, which outlives sessions.

import { Loaded, get, query } from "../api.js";
import { now } from "../clock.js";
import { component, h } from "../dom.js";
import { cost, count, words } from "../format.js";
import { linkWith } from "../links.js";
import { me } from "../me.js";
import { scrollArea } from "../parts/scroll.js";
import { emptyState, gap, loadState, pageHeader, select, tabs } from "../parts/states.js";
import { figureList } from "../trace/detail.js";
import { budgetList } from "./budgets.js";
import { COLOURS, barChart } from "./chart.js";

const [HOUR, DAY] = [3600e6, 86_400e6];
const REFRESH = 10_000;
const PAGE = 50;
/** With more keys than this, a row for each in each period would be too much to fetch, so the chart shows only totals. */
const MOST_STACKED = 200;

/** @type {Record<string, { label: string, per: string, length: number, periods: number }>} */
const RANGES = {
  "24h": { label: "Last 24 hours", per: "hour", length: HOUR, periods: 24 },
  "7d": { label: "Last 7 days", per: "day", length: DAY, periods: 7 },
  "30d": { label: "Last 30 days", per: "day", length: DAY, periods: 30 },
  "90d": { label: "Last 90 days", per: "day", length: DAY, periods: 90 },
};

/** What an empty key stands for. @type {Record<string, string>} */
const UNNAMED = { agent: "(no agent)", model: "(tool calls)", user: "(no user)", tenant: "(default)" };

/** @param {typeof RANGES[string]} range */
function periodsOf({ per, length, periods }) {
  // The ledger's days are those of UTC.
  const format = new Intl.DateTimeFormat(
    undefined,
    per === "hour" ? { timeStyle: "short" } : { month: "short", day: "numeric", timeZone: "UTC" },
  );
  const times = Array.from({ length: periods }, (_, n) => (Math.floor(now() / length) - periods + 1 + n) * length);
  return times.map((time) => ({ time, label: format.format(time / 1000) }));
}

/** @param {string} by @param {typeof RANGES[string]} range */
async function load(by, range) {
  const [periods, options] = [periodsOf(range), { allTenants: by === "tenant" && me.has_all_tenants }];
  const from = new Date((periods[0]?.time ?? 0) / 1000).toISOString();
  /** @param {object} fields @returns {Promise<UsageRow[]>} */
  const ask = async (fields) => (await get(`api/usage${query({ from, ...fields })}`, options)).rows;
  const [rows, models, { budgets }] = await Promise.all([
    ask({ by }),
    ask({ by: "model" }),
    get("api/budgets", options),
  ]);
  const isStacked = rows.length <= MOST_STACKED;
  const overTime = await ask({ by: isStacked ? by : "tenant", per: range.per });
  return { periods, rows, models, overTime, isStacked, budgets: /** @type {BudgetUse[]} */ (budgets) };
}

export const usagePage = component((/** @type {Visit} */ _) => {
  /** @type {Loaded<Awaited<ReturnType<typeof load>>>} */
  const usage = new Loaded();
  let most = PAGE;

  /** @param {Awaited<ReturnType<typeof load>>} loaded @param {string} by @param {boolean} inTokens */
  function report({ periods, rows, models, overTime, isStacked }, by, inTokens) {
    const amountOf = (/** @type {UsageRow} */ { usage }) => (inTokens ? usage.total_tokens : (usage.cost_usd ?? 0));
    const ranked = rows.toSorted((a, b) => amountOf(b) - amountOf(a) || b.usage.total_tokens - a.usage.total_tokens);
    const colours = new Map(ranked.map(({ key }, rank) => [key, isStacked ? Math.min(rank, COLOURS - 1) : 0]));
    const nameOf = (/** @type {string} */ key) => key || (UNNAMED[by] ?? "");
    const parts = overTime.map((row) => ({
      time: row.time ?? 0,
      colour: colours.get(row.key) ?? 0,
      name: isStacked ? nameOf(row.key) : "all",
      amount: amountOf(row),
    }));
    // One request at an unknown price hides the cost of its whole row. Only the rows of models lose nothing else by that.
    const sum = (/** @type {keyof Usage} */ field) => models.reduce((sum, { usage }) => sum + (usage[field] ?? 0), 0);
    const isUnpriced = rows.some(({ usage }) => usage.cost_usd === null);
    /** @param {UsageRow} row */
    const line = ({ key, usage }) =>
      h(
        "tr",
        { key },
        h(
          "td",
          {},
          isStacked && h("span", { class: "swatch", "data-colour": colours.get(key) }),
          by === "tenant" && me.has_all_tenants
            ? h("a", { href: `${location.pathname}${query({ tenant: key })}#/usage` }, nameOf(key))
            : nameOf(key),
        ),
        [usage.llm_calls, usage.tool_calls, usage.input_tokens, usage.output_tokens].map((amount) =>
          h("td", {}, count(amount)),
        ),
        h("td", {}, cost(usage.cost_usd)),
      );
    const headings = [words(by), "Requests", "Calls", "Tokens in", "Tokens out", "Cost"].map((text) =>
      h("th", {}, text),
    );
    return h(
      "section",
      { class: "panel", "aria-label": "Usage" },
      figureList([
        ["Cost", `${isUnpriced ? "at least " : ""}${cost(sum("cost_usd"))}`],
        ["Tokens", count(sum("total_tokens"))],
        ["Cached", count(sum("cached_tokens"))],
        ["Requests", count(sum("llm_calls"))],
      ]),
      barChart({ periods, parts, written: inTokens ? count : cost }),
      isUnpriced &&
        h("p", { class: "warning" }, "The price of some models is unknown. A row that used one shows no cost."),
      h(
        "table",
        { class: "table usage" },
        h("thead", {}, h("tr", {}, headings)),
        h("tbody", {}, ranked.slice(0, most).map(line)),
      ),
      rows.length > most &&
        h(
          "div",
          { class: "pages" },
          h("button", { click: () => (most += PAGE) }, `Show more of the other ${count(rows.length - most)}`),
        ),
    );
  }

  return ({ query: fields }) => {
    const groups = me.has_tenant ? ["agent", "model", "user", "tenant"] : ["agent", "model"];
    const by = groups.find((group) => group === fields.by) ?? "agent";
    const ranges = Object.entries(RANGES);
    const [name, range] =
      ranges.find(([name]) => name === (fields.range ?? "30d")) ?? /** @type {typeof ranges[0]} */ (ranges[0]);
    const { value } = usage.of(
      `${by} ${name}`,
      () => load(by, range),
      document.hidden || Math.floor(Date.now() / REFRESH),
    );
    // By cost, a row with an unknown price would come last, however much it has used.
    const costs = value?.rows.map(({ usage }) => usage.cost_usd);
    const isPriced = !costs || (costs.some(Boolean) && !costs.includes(null));
    const measure = fields.measure ?? (isPriced ? "cost" : "tokens");
    const go = (/** @type {string} */ field) => (/** @type {string} */ choice) =>
      (location.hash = linkWith({ [field]: choice }));
    const header = pageHeader(
      "Usage",
      tabs(
        "Group",
        groups.map((group) => [`By ${group}`, linkWith({ by: group }), group === by]),
      ),
      gap(),
      select(
        "Measure",
        measure,
        [
          ["cost", "Cost"],
          ["tokens", "Tokens"],
        ],
        go("measure"),
      ),
      select(
        "Period",
        name,
        ranges.map(([name, { label }]) => [name, label]),
        go("range"),
      ),
    );
    const nothing = emptyState(
      "chart",
      "Nothing was used in this period",
      "Every request to a model is counted here, also once its session is gone.",
    );
    const body = value && [
      value.rows.length > 0 ? report(value, by, measure === "tokens") : nothing,
      budgetList(value.budgets),
    ];
    return h(
      "div",
      { class: "page" },
      header,
      scrollArea(Boolean(value), loadState(usage), h("div", { class: "column broad" }, body)),
    );
  };
});
