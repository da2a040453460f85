/** The steps around a tool's function. */

import { having } from "./answer.js";
import { decide } from "./decide.js";
import { AlreadyStarted, Denied, Pending, Problem, ToolFailed, Unreadable } from "./errors.js";
import type { Http } from "./http.js";
import { copy, stringify } from "./json.js";
import type { Call, Executed } from "./types.js";

export class Execution {
  readonly #http: Http;
  readonly #runPath: string;
  readonly #call: Call;
  readonly #signal: AbortSignal | undefined;
  #isQuarantined = true;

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
    return copy(request.arguments ?? {});
  }

  async succeed<R>(result: R): Promise<R | string> {
    const text = textOf(result);
    await this.#report("succeeded", text);
    return this.#isQuarantined ? this.#read(text) : result;
  }

  /** Returns what to throw. */
  async fail(error: unknown): Promise<unknown> {
    const text = error instanceof Error ? error.message || error.name : textOf(error);
    await this.#report("failed", text);
    return this.#isQuarantined ? new ToolFailed(await this.#read(text)) : error;
  }

  /** Takes no signal: what has run belongs on the ledger, even if the caller has given up. */
  async #report(execution: string, text: string | undefined): Promise<void> {
    const report = { execution, result_digest: text === undefined ? undefined : await digestOf(text) };
    const path = `${this.#runPath}/executions/${encodeURIComponent(this.#call.tool_call_id)}/end`;
    // The tool has run, so an error here would invite a second run. The gate records the silence as ambiguous.
    await this.#http.post(path, stringify(report)).catch(() => {});
  }

  async #read(result: string | undefined): Promise<string> {
    const { tool, tool_call_id, site } = this.#call;
    const unreadable = (why: string) => new Unreadable(`${tool} ran, but its result could not be read (${why}).`);
    if (result === undefined) throw unreadable("it is not JSON");
    const path = `${this.#runPath}/calls/${encodeURIComponent(tool_call_id)}/result`;
    const body = stringify({ tool, arguments: this.#call.arguments ?? {}, site, result });
    try {
      const answer = await this.#http.post(path, body, { signal: this.#signal });
      return having<{ text: string }>(answer, { text: "string" }).text;
    } catch (error) {
      // Only the kind: a problem's detail might quote the result.
      throw unreadable(error instanceof Problem ? error.kind : "unavailable");
    }
  }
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
