// Line icons on a grid of 16.

import { h } from "../dom.js";

const PATHS = {
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  approval: "M8 1.5 2.5 3.5v4c0 3.5 2.3 5.8 5.5 7 3.2-1.2 5.5-3.5 5.5-7v-4zM5.7 8l1.7 1.7 3-3.2",
  attach: "M13 7.5 8 12.5a3.2 3.2 0 0 1-4.5-4.5l5-5a2.1 2.1 0 0 1 3 3L6.7 10.8a1 1 0 0 1-1.5-1.5L9.5 5",
  call: "M2 3h12v10H2zM4.7 6.2 6.5 8l-1.8 1.8M8.5 10h2.8",
  chart: "M2 14h12M4 11.5V8M8 11.5v-9M12 11.5V5.5",
  chat: "M2 3h12v8H7l-3 2.7V11H2z",
  check: "M3 8.5 6.5 12 13 4.5",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  code: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9 3 7 13",
  compaction: "M2.5 8h11M8 1.5v4M6 3.7l2 2 2-2M8 14.5v-4M6 12.3l2-2 2 2",
  copy: "M5.5 5.5H14V14H5.5zM10.5 3V2H2v8.5h1",
  diagnose: "M1.5 8h3L6.5 3l3 10 2-5h3",
  download: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  edit: "M2.5 13.5l.7-3.2 7.6-7.6 2.5 2.5-7.6 7.6zM9.3 4.2l2.5 2.5",
  file: "M3.5 1.5H9L12.5 5v9.5h-9zM9 1.5V5h3.5",
  fork: "M8 14V9M8 9C8 6.5 4 7 4 2.5M8 9c0-2.5 4-2 4-6.5M2.2 4.2 4 2.3l1.8 1.9M10.2 4.2 12 2.3l1.8 1.9",
  handoff: "M2 5h11M10.5 2.5 13 5l-2.5 2.5M14 11H3M5.5 8.5 3 11l2.5 2.5",
  leave: "M6.5 2.5h-4v11h4M6 8h8M11 5l3 3-3 3",
  list: "M5.5 4H14M5.5 8H14M5.5 12H14M2.2 4h.3M2.2 8h.3M2.2 12h.3",
  message: "M2 3.5h12v9H2zM2 4l6 4.5L14 4",
  middleware: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  panel: "M2 3h12v10H2zM10 3v10",
  plus: "M8 3v10M3 8h10",
  question:
    "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8M6.2 6.4C6.3 4.2 9.8 4.2 9.8 6.4 9.8 7.8 8 7.7 8 9.2M8 11.4v.01",
  request: "M2 8h12M10 4l4 4-4 4",
  resume: "M4.5 2.8v10.4L13 8z",
  retrieval: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2M10.7 10.7 14 14",
  run: "M8 2.2a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M2.8 13.8c.5-2.7 2.5-4 5.2-4s4.7 1.3 5.2 4",
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  signal: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
  step: "M8 2l6 6-6 6-6-6z",
  stop: "M4 4h8v8H4z",
  tenant: "M3 14V2h7v12M10 6h3v8M1.5 14h13M5.5 5h2M5.5 8h2M5.5 11h2",
  theme: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7",
  trace: "M2 3.5h12M5 8h5M8.5 12.5H14",
  trash: "M2.5 4h11M6 4V2.2h4V4M4 4l.6 10h6.8L12 4",
  turn: "M8 1.8c.6 3.6 2.6 5.6 6.2 6.2-3.6.6-5.6 2.6-6.2 6.2C7.4 10.6 5.4 8.6 1.8 8 5.4 7.4 7.4 5.4 8 1.8",
  upload: "M8 10V2M5 5l3-3 3 3M2.5 11v2.5h11V11",
  wait: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 4.5V8l2.3 1.5",
  workflow: "M2 2h5v4H2zM9 10h5v4H9zM4.5 6v6H9",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h("svg", { viewBox: "0 0 16 16", class: `icon ${name}-icon`, "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
