// What the tests ask of stage.py.

export const url = process.env.GREENROOM_URL;

const ask = async (path, method) => (await fetch(process.env.STAGE_URL + path, { method })).json();

export const crash = (query = "") => ask(`/crash${query}`, "POST");
export const timesPaid = async (x) => (await ask("/paid")).filter((paid) => paid === x).length;
export const timesAsked = async (text) => (await ask("/asked")).filter((asked) => asked === text).length;

/** The input that makes the mock model call `tool`. */
export const call = (tool, input = {}) => `${tool} ${JSON.stringify(input)}`;

export async function until(holds) {
  const deadline = Date.now() + 60_000;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`it never held that ${holds}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

/** A `fetch` that loses its connection after `count` events in all. `wasCut` says whether it has. */
export function cutAfter(count) {
  const cutting = async (...request) => {
    const response = await fetch(...request);
    const events = (await response.text()).split(/(?<=\n\n)/);
    const body = new ReadableStream({
      async pull(stream) {
        if (!events.length) return stream.close();
        if (count-- !== 0) return stream.enqueue(new TextEncoder().encode(events.shift()));
        // A stream that fails drops what its reader has yet to take.
        await new Promise((resolve) => setTimeout(resolve, 20));
        cutting.wasCut = true;
        stream.error(new TypeError("network error"));
      },
    });
    return new Response(body, response);
  };
  return cutting;
}
