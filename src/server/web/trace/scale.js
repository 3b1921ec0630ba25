// Where a moment lies on the waterfall. A long wait is drawn short, or an hour for an approval would flatten the work.

const SHORTEST_FOLDED = 2e6;
/** How wide a folded wait is, as a share of the time spent working. */
const FOLDED_SHARE = 0.12;

/** @typedef {{ from: number, to: number, offset: number, width: number, isFolded: boolean }} Stretch */

export class Scale {
  /** @type {Stretch[]} */
  stretches = [];
  #width = 0;

  /** @param {number} from @param {number} to @param {[number, number][]} work the times when a model or tool was busy */
  constructor(from, to, work) {
    const gaps = [];
    let reached = from;
    for (const [start, end] of [...work.toSorted((a, b) => a[0] - b[0]), /** @type {const} */ ([to, to])]) {
      if (Math.min(start, to) - reached > SHORTEST_FOLDED) gaps.push({ from: reached, to: Math.min(start, to) });
      reached = Math.max(reached, end);
    }
    const working = Math.max(to - from - gaps.reduce((sum, gap) => sum + gap.to - gap.from, 0), 1);
    const folded = (working * FOLDED_SHARE) / Math.sqrt(gaps.length || 1);
    reached = from;
    for (const gap of gaps.filter((gap) => gap.to - gap.from > 2 * folded)) {
      this.#add(reached, gap.from, gap.from - reached, false);
      this.#add(gap.from, gap.to, folded, true);
      reached = gap.to;
    }
    this.#add(reached, to, Math.max(to - reached, 1), false);
  }

  /** @param {number} from @param {number} to @param {number} width @param {boolean} isFolded */
  #add(from, to, width, isFolded) {
    this.stretches.push({ from, to, offset: this.#width, width, isFolded });
    this.#width += width;
  }

  /** From 0 to 1. @param {number} time */
  at(time) {
    const stretch = this.stretches.findLast(({ from }) => from <= time);
    if (!stretch) return 0;
    const share = Math.min((time - stretch.from) / Math.max(stretch.to - stretch.from, 1), 1);
    return (stretch.offset + share * stretch.width) / this.#width;
  }

  /** Round times after `origin`, at least a `count`th of the width apart. @param {number} origin @param {number} count */
  ticks(origin, count) {
    const least = this.#width / count;
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const ticks = [];
    for (const { from, to } of this.stretches.filter((stretch) => !stretch.isFolded)) {
      for (let time = origin + Math.ceil((from - origin) / gap) * gap; time <= to; time += gap) {
        const last = ticks.at(-1);
        if (last === undefined || this.at(time) - this.at(last) > 0.9 / count) ticks.push(time);
      }
    }
    return ticks;
  }
}
