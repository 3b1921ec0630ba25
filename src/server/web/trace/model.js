// A trace as it grows, and the rows that show part of it.

/** @typedef {{ step: Step, depth: number, isParent: boolean }} Row */

/** No two states of any model have the same version. */
let versions = 0;

export class TraceModel {
  /** By number, so the first place is empty. @type {Step[]} */
  steps = [];
  /** @type {Finding[]} */
  findings = [];
  /** @type {string | null} */
  forkedFrom = null;
  version = 0;
  /** The numbers below each step. Root runs are below 0. @type {Map<number, number[]>} */
  #children = new Map();
  /** @type {Map<number, Finding[]>} */
  #findings = new Map();

  /** Takes in steps that are new or changed, and findings that are new. @param {Trace} change */
  apply({ steps, findings, forked_from }) {
    for (const step of steps) {
      if (!this.steps[step.number]) append(this.#children, step.parent ?? 0, step.number);
      this.steps[step.number] = step;
    }
    for (const finding of findings) {
      this.findings.push(finding);
      append(this.#findings, finding.step, finding);
    }
    this.forkedFrom = forked_from ?? null;
    this.version = ++versions;
    return this;
  }

  /** @param {number} number */
  childrenOf(number) {
    return (this.#children.get(number) ?? []).flatMap((child) => this.steps[child] ?? []);
  }

  /** The root steps of each run. One that was resumed has a step for each try. */
  runs() {
    /** @type {Map<string, Step[]>} */
    const runs = new Map();
    for (const root of this.childrenOf(0)) append(runs, root.run, root);
    return runs;
  }

  /** @param {number} number */
  findingsOf(number) {
    return this.#findings.get(number) ?? [];
  }

  /** The step whose row stands for `step`. A plain delegation shares the row of its worker's run. @param {Step} step */
  shownAs(step) {
    const [only, ...others] = step.kind === "call" ? this.childrenOf(step.number) : [];
    const isPlain = others.length === 0 && this.findingsOf(step.number).length === 0 && !step.interventions;
    return only && isPlain && ["run", "workflow"].includes(only.kind) ? only : step;
  }

  /** The steps above `step`, the nearest first. @param {Step} step */
  ancestorsOf(step) {
    const ancestors = [];
    for (let above = this.steps[step.parent ?? 0]; above; above = this.steps[above.parent ?? 0]) ancestors.push(above);
    return ancestors;
  }

  /**
   * The steps from `roots` down, in reading order.
   * @param {Step[]} roots
   * @param {Set<number>} folded steps whose rows hide those below them
   * @param {((step: Step) => boolean) | null} matches if given, only such steps are kept, with those above them
   */
  rows(roots, folded, matches) {
    /** @type {Row[]} */
    const rows = [];
    const visit = (/** @type {Step} */ child, /** @type {number} */ depth) => {
      const step = this.shownAs(child);
      const below = this.childrenOf(step.number);
      const length = rows.push({ step, depth, isParent: below.length > 0 });
      if (matches || !folded.has(step.number)) below.forEach((each) => visit(each, depth + 1));
      if (matches && rows.length === length && !matches(step) && !matches(child)) rows.pop();
    };
    roots.forEach((root) => visit(root, 0));
    return rows;
  }
}

/** @param {Trace & { is_whole?: boolean }} change @param {TraceModel | undefined} before */
export const foldTrace = (change, before) => ((change.is_whole === false && before) || new TraceModel()).apply(change);

/** What a step is called. @param {Step} step */
export function title({ kind, name }) {
  if (kind === "approval" || kind === "compaction") return kind;
  if (kind === "handoff") return `handoff to ${name}`;
  return kind === "turn" ? name.slice(name.indexOf(":") + 1) || "model" : name;
}

/** What one middleware did, in words. @param {Intervention} intervention */
export function describe({ middleware, subject, action }) {
  if (action === "answered") return `${middleware} answered the ${subject}`;
  if ("blocked" in action) return `${middleware} blocked the ${subject}: ${action.blocked}`;
  return `${middleware} changed the ${subject}'s ${action.changed.join(", ")}`;
}

/** @template K, T @param {Map<K, T[]>} lists @param {K} key @param {T} item */
function append(lists, key, item) {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}
