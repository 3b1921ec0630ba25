// A trace as it grows, and the rows that show one of its runs.

/** @typedef {{ step: Step, depth: number, isParent: boolean }} Row */

export class TraceModel {
  /** By number, so the first place is empty. @type {Step[]} */
  steps = [];
  /** @type {Finding[]} */
  findings = [];
  /** The numbers below each step. Root runs are below 0. @type {Map<number, number[]>} */
  #children = new Map();
  /** @type {Map<number, Finding[]>} */
  #findings = new Map();

  /** Takes in steps that are new or changed, and findings that are new. @param {Trace} change */
  apply({ steps, findings }) {
    for (const step of steps) {
      if (!this.steps[step.number]) append(this.#children, step.parent ?? 0, step.number);
      this.steps[step.number] = step;
    }
    for (const finding of findings) {
      this.findings.push(finding);
      append(this.#findings, finding.step, finding);
    }
  }

  /** @param {number} number */
  childrenOf(number) {
    return (this.#children.get(number) ?? []).flatMap((child) => this.steps[child] ?? []);
  }

  /** @param {number} number */
  findingsOf(number) {
    return this.#findings.get(number) ?? [];
  }

  /** The step whose row stands for `step`. A plain delegation shares the row of its worker's run. @param {Step} step */
  shownAs(step) {
    const [only, ...others] = step.kind === "call" ? this.childrenOf(step.number) : [];
    const isPlain =
      only && others.length === 0 && only.kind !== "approval" && this.findingsOf(step.number).length === 0;
    return isPlain ? only : step;
  }

  /** The steps above `step`, the nearest first. @param {Step} step */
  ancestorsOf(step) {
    const ancestors = [];
    for (let above = this.steps[step.parent ?? 0]; above; above = this.steps[above.parent ?? 0]) ancestors.push(above);
    return ancestors;
  }

  /**
   * A run in reading order.
   * @param {string} run
   * @param {Set<number>} folded steps whose rows hide those below them
   * @param {string} search if not empty, only matching steps are kept, with those above them
   */
  rows(run, folded, search) {
    /** @type {Row[]} */
    const rows = [];
    const visit = (/** @type {Step} */ child, /** @type {number} */ depth) => {
      const step = this.shownAs(child);
      const below = this.childrenOf(step.number);
      const length = rows.push({ step, depth, isParent: below.length > 0 });
      if (search || !folded.has(step.number)) below.forEach((each) => visit(each, depth + 1));
      if (search && rows.length === length && !matches(step, search)) rows.pop();
    };
    this.childrenOf(0).forEach((root) => root.run === run && visit(root, 0));
    return rows;
  }
}

/** @param {Step} step @param {string} search */
function matches({ name, status, input, output }, search) {
  return `${name} ${status} ${input} ${output}`.toLowerCase().includes(search.toLowerCase());
}

/** @template T @param {Map<number, T[]>} lists @param {number} key @param {T} item */
function append(lists, key, item) {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}
