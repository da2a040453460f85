/** A run's ledger as a stream, across dropped connections. */

import { having, malformed, parseOrNothing } from "./answer.js";
import { type Http, sleep, type Watchdog } from "./http.js";

const EVENT_STREAM = "text/event-stream";
/** How often the server writes to an idle stream. */
const KEEP_ALIVE_MS = 15_000;
const RECONNECT_MS = 250;

/** An entry of a run's ledger. Its other fields depend on its `type`. */
export interface Event {
  seq: number;
  type: string;
  run_id: string;
  at_ms: number;
  hash: string;
  [field: string]: unknown;
}

export async function* follow(http: Http, runPath: string, after: number, signal?: AbortSignal) {
  for (;;) {
    const path = `${runPath}/events?after=${after}`;
    const { response, watchdog } = await http.stream(path, EVENT_STREAM, KEEP_ALIVE_MS, signal);
    try {
      if (!response.body || !response.headers.get("content-type")?.startsWith(EVENT_STREAM)) throw malformed();
      for await (const data of messages(response.body, watchdog)) {
        const event = having<Event>(parseOrNothing(data), { seq: "number", type: "string" });
        if (event.seq <= after) continue;
        after = event.seq;
        yield event;
      }
    } finally {
      watchdog.close();
    }
    await sleep(RECONNECT_MS, signal);
  }
}

/** The data of each whole message, until the connection ends. One that it cut short is dropped. */
async function* messages(body: ReadableStream<Uint8Array>, watchdog: Watchdog) {
  const [reader, decoder] = [body.getReader(), new TextDecoder()];
  let [unfinished, data] = ["", ""];
  for (;;) {
    const chunk = await watchdog.guard(() => reader.read()).catch(() => undefined);
    if (!chunk?.value) return;
    const lines = (unfinished + decoder.decode(chunk.value, { stream: true })).split(/\r?\n/);
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) {
        data += `${line.slice("data:".length)}\n`;
      } else if (line === "" && data) {
        yield data;
        data = "";
      }
    }
  }
}
