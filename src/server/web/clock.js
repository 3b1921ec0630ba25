// The server's time, which is the only one that can be compared with a journal's. Times are microseconds.

let offset = 0;

/** @param {number} serverTime as it has just been read */
export function setClock(serverTime) {
  offset = serverTime - Date.now() * 1000;
}

export const now = () => Date.now() * 1000 + offset;

/** @param {string} time in RFC 3339 */
export const micros = (time) => Date.parse(time) * 1000;
