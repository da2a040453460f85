/** What can be thrown. Each one's message is fit to show to the agent. */

import type { Decision, Executed, Reason } from "./types.js";

/** The base of every error of this package. */
export class LockgateError extends Error {}

/** No usable answer came from the gate. */
export class Unavailable extends LockgateError {
  override name = "Unavailable";
}

/** The gate refused the request. `kind` is the problem's type without its prefix, such as `conflict`. */
export class Problem extends LockgateError {
  override name = "Problem";

  constructor(
    readonly status: number,
    readonly kind: string,
    readonly detail: string,
  ) {
    super(`Lockgate answered ${status} ${kind}: ${detail}`);
  }
}

/** The call may not run. */
export class Denied extends LockgateError {
  override name = "Denied";

  constructor(
    readonly tool: string,
    readonly decision: Decision,
  ) {
    const denial = `Permission to use ${tool} has been denied.`;
    // A judge's reason would teach the agent what to say next time.
    super(decision.source === "judge" ? denial : `${denial} ${decision.reason.message}`);
  }
}

/** The wait ended first. `decision` names the card, or is absent if the thread is paused for its budget. */
export class Pending extends LockgateError {
  override name = "Pending";

  constructor(
    readonly tool: string,
    readonly decision?: Decision,
  ) {
    super(`${tool} has not run: it is waiting for ${decision ? "approval" : "more budget"}.`);
  }
}

/** The call is allowed, but its one execution went to someone else, or to an earlier try. */
export class AlreadyStarted extends LockgateError {
  override name = "AlreadyStarted";

  constructor(
    readonly tool: string,
    readonly decision: Executed,
  ) {
    super(`This call of ${tool} was started before, and is not run again.`);
  }
}

/** For a tool to throw when it has had no effect. No other error has its call's additions to counters given back. */
export class Declined extends LockgateError {
  override name = "Declined";
}

/** A quarantined tool failed. The message is what the agent may see of its error. */
export class ToolFailed extends LockgateError {
  override name = "ToolFailed";
}

/** A quarantined tool ran, but its result could not be screened or read. */
export class Unreadable extends LockgateError {
  override name = "Unreadable";
}

/** The tool ran, but the agent may not see its result or its error. `reason` says why. */
export class Withheld extends LockgateError {
  override name = "Withheld";

  constructor(
    readonly tool: string,
    readonly reason: Reason,
  ) {
    super(`${tool} ran, but its result is withheld: ${reason.message}`);
  }
}
