// A team as a graph, from its lead on the left to those that it turns to on the right.

import { h } from "../dom.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [168, 44, 224, 56, 2];
/** How far an arrow runs straight before it turns. */
const BEND = 32;
const [LONGEST_NAME, LONGEST_ABOUT] = [17, 21];
/** A graph shrinks to fit a narrow page, but scrolls before it is too small to read. */
const SMALLEST_SCALE = 0.78;

/** @type {["workers" | "handoffs" | "contacts", string][]} */
const RELATIONS = [
  ["workers", "delegates to"],
  ["handoffs", "hands off to"],
  ["contacts", "writes to"],
];

/** @typedef {{ name: string, about: string, tools: string[], column: number, row: number, isOutside: boolean }} Box */

/** Each agent is one column to the right of the first that names it. @param {TeamMember[]} team */
function layOut(team) {
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  /** @type {{ from: Box, to: Box, kind: string, verb: string }[]} */
  const edges = [];
  /** How many boxes each column has. @type {number[]} */
  const heights = [];
  /** @param {string} name @param {number} column @param {number} row */
  function place(name, column, row) {
    // A workflow and the agent that it stands in for have one name, and are drawn as one.
    const members = team.filter((member) => member.name === name);
    const about = members.find(({ model }) => model)?.model ?? (members.length > 0 ? "workflow" : "separate agent");
    row = Math.max(row, heights[column] ?? 0);
    heights[column] = row + 1;
    const box = {
      name,
      about,
      tools: members.flatMap(({ tools }) => tools),
      column,
      row,
      isOutside: members.length === 0,
    };
    boxes.set(name, box);
    return box;
  }
  if (team[0]) place(team[0].name, 0, 0);
  for (const from of boxes.values()) {
    for (const member of team.filter(({ name }) => name === from.name)) {
      for (const [kind, verb] of RELATIONS) {
        for (const name of member[kind].filter((name) => name !== from.name || member.model)) {
          edges.push({ from, to: boxes.get(name) ?? place(name, from.column + 1, from.row), kind, verb });
        }
      }
    }
  }
  return { boxes: [...boxes.values()], edges, heights };
}

/** @param {Box} box */
const cornerOf = ({ column, row }) => ({ x: MARGIN + column * COLUMN, y: MARGIN + row * ROW });

/** An arrow into the left of `to`, or into its right if it lies no further on. @param {Box} from @param {Box} to @param {number} shift */
function arrow(from, to, shift) {
  const [start, end, isForward] = [cornerOf(from), cornerOf(to), to.column > from.column];
  const [x1, y1] = [start.x + (to.column < from.column ? 0 : WIDTH), start.y + HEIGHT / 2 + (isForward ? shift : -12)];
  const [x2, y2, side] = [
    end.x + (isForward ? 0 : WIDTH),
    end.y + HEIGHT / 2 + (isForward ? shift : 12),
    isForward ? -1 : 1,
  ];
  const leaving = to.column < from.column ? -BEND : BEND;
  return [
    `M${x1} ${y1}C${x1 + leaving} ${y1} ${x2 + side * BEND} ${y2} ${x2 + side * 6} ${y2}`,
    `M${x2} ${y2}l${side * 7} -4v8z`,
  ];
}

/** @param {string} text @param {number} most */
const short = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {TeamMember[]} team */
export function teamGraph(team) {
  const { boxes, edges, heights } = layOut(team);
  if (edges.length === 0) return null;
  const lines = edges.map(({ from, to, kind }) => {
    const earlier = edges
      .filter((other) => other.from === from && other.to === to)
      .findIndex((other) => other.kind === kind);
    const [line, head] = arrow(from, to, earlier * 9);
    return h("g", { class: `edge ${kind}` }, h("path", { d: line }), h("path", { d: head, class: "head" }));
  });
  const nodes = boxes.map((box) => {
    const { x, y } = cornerOf(box);
    return h(
      "g",
      { class: box.isOutside ? "box outside" : "box" },
      h("title", {}, [box.name, box.about, box.tools.join(", ")].filter(Boolean).join("\n")),
      h("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 8 }),
      h("text", { x: x + 11, y: y + 19 }, short(box.name, LONGEST_NAME)),
      h("text", { x: x + 11, y: y + 34, class: "about" }, short(box.about, LONGEST_ABOUT)),
    );
  });
  const size = {
    width:
      (heights.length - 1) * COLUMN +
      WIDTH +
      2 * MARGIN +
      (edges.some(({ from, to }) => to.column === from.column) ? BEND : 0),
    height: (Math.max(...heights) - 1) * ROW + HEIGHT + 2 * MARGIN,
  };
  const label = edges.map(({ from, verb, to }) => `${from.name} ${verb} ${to.name}`).join("; ");
  const legend = RELATIONS.filter(([kind]) => edges.some((edge) => edge.kind === kind));
  return h(
    "figure",
    { class: "graph" },
    h(
      "div",
      { tabindex: 0 },
      h(
        "svg",
        {
          ...size,
          viewBox: `0 0 ${size.width} ${size.height}`,
          style: { "min-width": `${size.width * SMALLEST_SCALE}px` },
          role: "img",
          "aria-label": label,
        },
        lines,
        nodes,
      ),
    ),
    h(
      "figcaption",
      {},
      legend.map(([kind, verb]) => h("span", { class: kind }, verb)),
    ),
  );
}
