// The addresses of pages.

/** @param {string} session */
export const chatLink = (session) => `#/chat/${encodeURIComponent(session)}`;

/** @param {string} session @param {string} [run] */
export const traceLink = (session, run) => `#/trace/${encodeURIComponent(session)}${run ? `?run=${run}` : ""}`;
