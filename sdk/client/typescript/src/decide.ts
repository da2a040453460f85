/** Asks about one call until the answer is final or the wait is over. */

import { having, malformed } from "./answer.js";
import { Pending, Problem } from "./errors.js";
import { type Http, sleep } from "./http.js";
import { stringify } from "./json.js";
import type { Call, Decision } from "./types.js";

/** Under the idle limit of common proxies. */
const HOLD_MAX_MS = 25_000;
/** A server that is stopping answers at once, and must not be asked in a tight loop. */
const PAUSE_MS = 250;

export async function decide(http: Http, path: string, call: Call, waitMs: number, signal?: AbortSignal) {
  const [body, { tool, tool_call_id }] = [stringify(call), call];
  const deadline = performance.now() + waitMs;
  for (;;) {
    const heldMs = Math.ceil(Math.min(Math.max(deadline - performance.now(), 0), HOLD_MAX_MS));
    try {
      const answer = await http.post(`${path}?wait=${heldMs / 1000}`, body, { heldMs, signal });
      const decision = checked(answer, tool_call_id);
      const hasCard = decision.verdict === "require_approval" && decision.approval_id;
      if (!hasCard || performance.now() >= deadline) return decision;
    } catch (error) {
      if (!(error instanceof Problem && error.kind === "paused")) throw error;
      if (performance.now() >= deadline) throw new Pending(tool);
    }
    await sleep(PAUSE_MS, signal);
  }
}

function checked(answer: unknown, callId: string): Decision {
  const fields = { verdict: "string", source: "string", policy_digest: "string", seq: "number" } as const;
  const decision = having<Decision>(answer, fields);
  having(decision.reason, { code: "string", message: "string" });
  if (decision.tool_call_id !== callId || typeof (decision.quarantined ?? false) !== "boolean") throw malformed();
  return decision;
}
