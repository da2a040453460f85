/** Requests and their retries. */

import { parseOrNothing } from "./answer.js";
import { type LockgateError, Problem, Unavailable } from "./errors.js";
import { type Fetch, fetchTrusting, isLoopback, isUntrusted } from "./tls.js";

const PROBLEM_PREFIX = "urn:lockgate:problem:";
const BACKOFF_FIRST_MS = 100;
const BACKOFF_MAX_MS = 5_000;
const NEVER_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export interface Options {
  /** How long an answer may take, on top of any wait: 30 seconds by default. */
  timeoutMs?: number;
  /** How long a failed request is tried again: 30 seconds by default. */
  retryForMs?: number;
  /** A file of PEM certificates to trust in place of the system's. It needs Node.js. */
  caFile?: string | undefined;
  /** Lets the token travel unencrypted beyond loopback. */
  allowPlainHttp?: boolean | undefined;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

interface Sending extends Abortable {
  idempotent?: boolean;
  /** How long the server was asked to hold the request. */
  heldMs?: number;
}

/** A failure that the same request may not meet again. */
class Transient {
  constructor(
    readonly error: LockgateError,
    readonly didNothing: boolean,
    readonly retryAfterMs = 0,
  ) {}
}

/** Aborts one request when the caller does, or when an answer is overdue. */
export class Watchdog {
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  readonly #caller: AbortSignal | undefined;
  readonly #limitMs: number;

  constructor(limitMs: number, caller: AbortSignal | undefined) {
    this.#limitMs = limitMs;
    this.#caller = caller;
  }

  async guard<T>(work: () => Promise<T>): Promise<T> {
    this.#caller?.throwIfAborted();
    const timer = setTimeout(() => this.#controller.abort(new Error("timed out")), this.#limitMs);
    this.#caller?.addEventListener("abort", this.close);
    try {
      return await work();
    } catch (error) {
      this.#caller?.throwIfAborted();
      throw unreachable(error as Error);
    } finally {
      clearTimeout(timer);
      this.#caller?.removeEventListener("abort", this.close);
    }
  }

  readonly close = (): void => this.#controller.abort();
}

export class Http {
  readonly #url: string;
  readonly #fetch: Fetch | undefined;
  readonly #headers: Record<string, string>;
  readonly #timeoutMs: number;
  readonly #retryForMs: number;

  constructor(url: string, token: string, { timeoutMs = 30_000, retryForMs = 30_000, caFile, allowPlainHttp }: Options) {
    if (!/^https?:\/\/[^/]/i.test(url)) {
      throw new TypeError("the gate's URL must start with http:// or https:// and name a host");
    }
    const { protocol, hostname } = new URL(url);
    if (protocol === "http:" && !allowPlainHttp && !isLoopback(hostname)) {
      throw new TypeError(
        `plain HTTP to ${hostname} would expose the token: use https://, or set allowPlainHttp if the network itself is encrypted`,
      );
    }
    this.#fetch = protocol === "https:" && caFile !== undefined ? fetchTrusting(caFile) : undefined;
    this.#url = url.replace(/\/$/, "");
    this.#headers = { authorization: `Bearer ${token.trim()}`, "content-type": "application/json" };
    this.#timeoutMs = timeoutMs;
    this.#retryForMs = retryForMs;
  }

  post(path: string, body: string, { idempotent = true, heldMs = 0, signal }: Sending = {}): Promise<unknown> {
    return this.#retrying(idempotent, signal, async () => {
      const { response, watchdog } = await this.#open(path, body, "application/json", heldMs, signal);
      return parseOrNothing(await watchdog.guard(() => response.text()));
    });
  }

  /** The caller reads the body under the watchdog, and closes that. */
  stream(path: string, accept: string, heldMs: number, signal: AbortSignal | undefined) {
    return this.#retrying(true, signal, () => this.#open(path, null, accept, heldMs, signal));
  }

  async #open(path: string, body: string | null, accept: string, heldMs: number, signal: AbortSignal | undefined) {
    const watchdog = new Watchdog(this.#timeoutMs + heldMs, signal);
    const request: RequestInit = {
      method: body === null ? "GET" : "POST",
      headers: { ...this.#headers, accept },
      body,
      // The token goes only where it was aimed, and only that place may answer.
      redirect: "manual",
      signal: watchdog.signal,
    };
    const response = await watchdog.guard(() => (this.#fetch ?? fetch)(this.#url + path, request));
    if (response.status === 200 || response.status === 201) return { response, watchdog };
    throw refusal(response, await watchdog.guard(() => response.text()));
  }

  async #retrying<T>(idempotent: boolean, signal: AbortSignal | undefined, attempt: () => Promise<T>): Promise<T> {
    let deadline: number | undefined;
    for (let backoff = BACKOFF_FIRST_MS; ; backoff = Math.min(backoff * 2, BACKOFF_MAX_MS)) {
      try {
        return await attempt();
      } catch (failure) {
        if (!(failure instanceof Transient)) throw failure;
        deadline ??= performance.now() + this.#retryForMs;
        const delay = Math.max(failure.retryAfterMs, backoff * (0.5 + Math.random() / 2));
        if (!(idempotent || failure.didNothing) || performance.now() + delay > deadline) throw failure.error;
        await sleep(delay, signal);
      }
    }
  }
}

function unreachable(error: Error): Transient | LockgateError {
  if (error instanceof Unavailable) return error;
  const cause = (error.cause ?? error) as Error & { code?: string };
  if (isUntrusted(cause.code)) {
    return new Unavailable(`Lockgate's certificate is not trusted: ${cause.message}`, { cause: error });
  }
  const failure = new Unavailable(`Lockgate is unreachable: ${cause.code ?? cause.message}`, { cause: error });
  return new Transient(failure, NEVER_CONNECTED.includes(cause.code ?? ""));
}

function refusal({ status, headers }: Response, text: string): Transient | LockgateError {
  const { type, detail } = (parseOrNothing(text) ?? {}) as Record<string, unknown>;
  const error =
    typeof type === "string" && type.startsWith(PROBLEM_PREFIX)
      ? new Problem(status, type.slice(PROBLEM_PREFIX.length), String(detail ?? ""))
      : new Unavailable(`Lockgate is unreachable: something else answered ${status}`);
  // A proxy's 502 is a lost answer. The gate's own says that a model or a tool has failed.
  if ([429, 503, 504].includes(status) || (status === 502 && error instanceof Unavailable)) {
    return new Transient(error, status === 429, Number(headers.get("retry-after")) * 1000 || 0);
  }
  return error;
}

export function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const timer = setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
    signal?.addEventListener("abort", abort, { once: true });
  });
}

export function runPath(runId: string): string {
  return `/v1/runs/${encodeURIComponent(runId)}`;
}
