// Follows the topics of every tab on one connection. It runs in a worker that the tabs share, or else in a tab itself.

/** Tabs that change their topics together, as on a change of page, cause one new connection. */
const GATHER = 15;
const [SHORTEST_PAUSE, LONGEST_PAUSE] = [250, 3000];
/** The server speaks every three seconds, so a connection that is silent for this long is dead. */
const SILENCE = 12_000;

/** What each tab follows. Topics are JSON texts. @type {Map<MessagePort, LiveWish>} */
const wishes = new Map();
/** What ends the connection for each address and token. @type {Map<string, AbortController>} */
const connections = new Map();
/** @type {Set<string>} */
const outdated = new Set();

/** @param {LiveWish} wish */
const lineOf = ({ url, token }) => JSON.stringify([url, token]);

/** @param {MessagePort} port */
export function serve(port) {
  port.onmessage = (/** @type {MessageEvent<LiveWish>} */ { data: wish }) => {
    const before = wishes.get(port);
    if (wish.topics.length > 0) wishes.set(port, wish);
    else wishes.delete(port);
    if (outdated.size === 0) setTimeout(reconnect, GATHER);
    // A topic begins with its whole state only on a new connection, so a tab's new topic needs one even if it is known.
    outdated.add(lineOf(wish)).add(lineOf(before ?? wish));
  };
}

function reconnect() {
  for (const line of outdated) {
    connections.get(line)?.abort();
    connections.delete(line);
    const tabs = [...wishes].filter(([, wish]) => lineOf(wish) === line);
    const wish = tabs[0]?.[1];
    if (!wish) continue;
    const [topics, stop] = [[...new Set(tabs.flatMap(([, { topics }]) => topics))], new AbortController()];
    connections.set(line, stop);
    /** @param {LiveNews} news */
    const tell = (news) =>
      tabs.forEach(([port, { topics }]) => (!news.topic || topics.includes(news.topic)) && port.postMessage(news));
    follow({ ...wish, topics }, stop.signal, tell);
  }
  outdated.clear();
}

/** @param {LiveWish} wish @param {AbortSignal} signal @param {(news: LiveNews) => void} tell */
async function follow({ url, token, topics }, signal, tell) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const body = `{"topics":[${topics.join()}]}`;
  for (let pause = SHORTEST_PAUSE; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    const silent = new AbortController();
    let [timer, reason] = [setTimeout(() => silent.abort(), SILENCE), ""];
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silent.abort(), SILENCE);
    };
    try {
      const response = await fetch(url, {
        method: "POST",
        headers,
        body,
        signal: AbortSignal.any([signal, silent.signal]),
      });
      if (response.status === 401) return tell({ refused: { token } });
      if (!response.ok) reason = (await response.json()).error;
      else
        for await (const data of events(response, heard)) {
          pause = SHORTEST_PAUSE;
          if (!signal.aborted) tell({ ...data, topic: topics[data.topic] });
        }
    } catch {
      // However it broke, the tabs are told and it is made again.
    } finally {
      clearTimeout(timer);
    }
    if (!signal.aborted) tell({ lost: { reason } });
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** The data of each event. `EventSource` can send neither a token nor a body.
 * @param {Response} response @param {() => void} heard */
async function* events(response, heard) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let chunk; (chunk = await reader?.read()) && !chunk.done; heard()) {
    const [first, ...rest] = chunk.value.split("\n");
    const lines = [unread + first, ...rest];
    unread = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
  }
}
