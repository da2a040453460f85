/** What keeps the token private on its way. */

import { Unavailable } from "./errors.js";

export type Fetch = (url: string, request: RequestInit) => Promise<Response>;

/** What is used of Node's `IncomingMessage`. The package does not depend on Node's types. */
interface Incoming {
  statusCode: number;
  headers: Record<string, string>;
  resume(): void;
}

const STATUSES_WITHOUT_BODY = [204, 205, 304];

/** `hostname` is as `URL` spells it. */
export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

/** Whether this is one of Node's codes for a certificate that failed verification. */
export function isUntrusted(code: unknown): boolean {
  return typeof code === "string" && /CERT|UNABLE_TO_VERIFY/.test(code);
}

/** Node's own `fetch` cannot be given a CA, so this does as much as the client needs with `node:https`. */
export function fetchTrusting(caFile: string): Fetch {
  let agent: unknown;
  return async (url, { method, headers, body, signal }) => {
    // Loaded only here, so that the rest of the package runs wherever there is a `fetch`.
    const [fs, https, stream] = await Promise.all(["fs", "https", "stream"].map((name) => import(`node:${name}`)));
    try {
      agent ??= new https.Agent({ ca: fs.readFileSync(caFile), keepAlive: true });
    } catch (cause) {
      throw new Unavailable(`caFile: ${(cause as Error).message}`, { cause });
    }
    const incoming = await new Promise<Incoming>((resolve, reject) => {
      https.request(url, { method, headers, signal, agent }, resolve).on("error", reject).end(body ?? undefined);
    });
    const head = { status: incoming.statusCode, headers: incoming.headers };
    if (!STATUSES_WITHOUT_BODY.includes(head.status)) return new Response(stream.Readable.toWeb(incoming), head);
    incoming.resume();
    return new Response(null, head);
  };
}
