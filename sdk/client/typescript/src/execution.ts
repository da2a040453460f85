/** The steps around a tool's function. */

import { having, parseOrNothing } from "./answer.js";
import { decide } from "./decide.js";
import { AlreadyStarted, Declined, Denied, Pending, Problem, ToolFailed, Unreadable, Withheld } from "./errors.js";
import type { Http } from "./http.js";
import { copy, stringify } from "./json.js";
import type { Call, Executed, Reason } from "./types.js";

const NOT_JSON = "it is not JSON";

/** The answer of the result route. With `quarantined`, the text is the reader's extract. */
interface Screened {
  text: string;
  verdict: string;
  quarantined: boolean;
  reason?: unknown;
}

export class Execution {
  readonly #http: Http;
  readonly #runPath: string;
  readonly #call: Call;
  readonly #signal: AbortSignal | undefined;
  #isQuarantined = true;
  #wantsResult = false;

  constructor(http: Http, runPath: string, call: Call, signal: AbortSignal | undefined) {
    this.#http = http;
    this.#runPath = runPath;
    // A copy, so that nothing done to the caller's objects during the wait changes what runs.
    this.#call = copy(call);
    this.#signal = signal;
  }

  /** Returns the arguments to run the tool with, only if it must be run now. */
  async claim(waitMs: number): Promise<unknown> {
    const request = { ...this.#call, claim: true, claim_key: crypto.randomUUID() };
    const answer = await decide(this.#http, `${this.#runPath}/executions`, request, waitMs, this.#signal);
    const decision = having<Executed>(answer, { claimed: "boolean", execution: "string" });
    if (decision.verdict === "require_approval") throw new Pending(request.tool, decision);
    if (decision.verdict !== "allow") throw new Denied(request.tool, decision);
    if (!decision.claimed) throw new AlreadyStarted(request.tool, decision);
    this.#isQuarantined = decision.quarantined ?? false;
    this.#wantsResult = decision.wants_result ?? false;
    return copy(request.arguments ?? {});
  }

  async succeed<R>(result: R): Promise<R | string> {
    const text = textOf(result);
    await this.#report("succeeded", text);
    if (!this.#isQuarantined) {
      await this.#offer(text, false);
      return result;
    }
    const answer = await this.#screen(text, false);
    if (answer.quarantined) return answer.text;
    if (!isWhole(result)) throw this.#unreadable(NOT_JSON);
    if (answer.verdict === "pass") return result;
    // A marker in place of a whole value may leave text that is not JSON.
    return typeof result === "string" ? answer.text : ((parseOrNothing(answer.text) as R | undefined) ?? answer.text);
  }

  /** Returns what to throw. */
  async fail(error: unknown): Promise<unknown> {
    const text = error instanceof Error ? error.message || error.name : textOf(error);
    // Any other error, such as a timeout, is no proof that the tool did nothing.
    await this.#report("failed", text, !(error instanceof Declined));
    if (!this.#isQuarantined) {
      await this.#offer(text, true);
      return error;
    }
    // Only its text is screened, and the error itself may hold more.
    return new ToolFailed((await this.#screen(text, true)).text);
  }

  /** Takes no signal: what has run belongs on the ledger, even if the caller has given up. */
  async #report(execution: string, text: string | undefined, mayHaveRun = false): Promise<void> {
    const digest = text === undefined ? undefined : await digestOf(text);
    const report = { execution, result_digest: digest, may_have_run: mayHaveRun || undefined };
    const path = `${this.#runPath}/executions/${encodeURIComponent(this.#call.tool_call_id)}/end`;
    // The tool has run, so an error here would invite a second run. The gate records the silence as ambiguous.
    await this.#http.post(path, stringify(report)).catch(() => {});
  }

  /** Tells the run's history of a result that the agent may see whatever the answer. */
  async #offer(text: string | undefined, failed: boolean): Promise<void> {
    if (this.#wantsResult && text !== undefined) await this.#postResult(text, failed).catch(() => {});
  }

  /** Returns the gate's answer, if that lets the agent see anything. */
  async #screen(text: string | undefined, failed: boolean): Promise<Screened> {
    if (text === undefined) throw this.#unreadable(NOT_JSON);
    let reason: Reason;
    try {
      const fields = { text: "string", verdict: "string", quarantined: "boolean" } as const;
      const answer = having<Screened>(await this.#postResult(text, failed), fields);
      if (answer.verdict === "pass" || answer.verdict === "redact") return answer;
      reason = having(answer.reason, { code: "string", message: "string" });
    } catch (error) {
      // Only the kind: a problem's detail might quote the result.
      throw this.#unreadable(error instanceof Problem ? error.kind : "unavailable");
    }
    throw new Withheld(this.#call.tool, reason);
  }

  #postResult(result: string, failed: boolean): Promise<unknown> {
    const { tool, tool_call_id, site } = this.#call;
    const path = `${this.#runPath}/calls/${encodeURIComponent(tool_call_id)}/result`;
    const body = stringify({ tool, arguments: this.#call.arguments ?? {}, site, result, failed });
    return this.#http.post(path, body, { signal: this.#signal });
  }

  #unreadable(why: string): Unreadable {
    return new Unreadable(`${this.#call.tool} ran, but its result could not be read (${why}).`);
  }
}

/** Whether its JSON shows all of it. That of a `Map`, a `Response` or a stream is `{}`. */
function isWhole(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return true;
  const hasOwnJson = "toJSON" in value && !ArrayBuffer.isView(value);
  const isPlain = Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]";
  return hasOwnJson || (isPlain && Object.values(value).every(isWhole));
}

function textOf(result: unknown): string | undefined {
  try {
    return typeof result === "string" ? result : stringify(result);
  } catch {
    return undefined;
  }
}

async function digestOf(text: string): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));
  return `sha256:${Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
