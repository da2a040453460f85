/**
 * Write a Lockgate policy in TypeScript: `export default policy((settings) => (call, context) => verdict)`.
 *
 * An exception denies the call. `console.log` is shown by `lockgate policy test`.
 */

import type { Facts, Match } from "./facts.ts";

export * from "./facts.ts";

/** Make one with `allow`, `deny` or `ask`. */
export type Verdict =
  | { readonly kind: "allow" }
  | { readonly kind: "deny"; readonly code: string; readonly message: string }
  | ({ readonly kind: "ask"; readonly code: string; readonly message: string } & AskOptions);

export interface AskOptions {
  /** Any approver by default. With `auto`, a model judge goes first. */
  readonly reviewer?: "auto" | { readonly group: string };
  /** How many different people must approve: 1 (the default) to 16, and only 1 with `auto`. */
  readonly approvers?: number;
  /** What the ask becomes in an autonomous run: `deny` by default. */
  readonly fallback?: "deny" | "allow";
  /**
   * An approver may have the answer remembered, as these rules: up to 16 that a person can read,
   * such as `gh pr view`. Together they must cover all that is being asked.
   */
  readonly remember?: readonly string[];
}

/** A tool call that has passed every native stage, so its arguments match its tool's schema. */
export interface Call {
  readonly tool: string;
  /** Integers past 2^53 are rounded. `argumentsJson` has them exactly. */
  readonly arguments: Record<string, unknown>;
  readonly argumentsJson: string;
}

/** A total that the host keeps. It may forget it `keepSeconds` after its last addition. */
export interface Counter {
  readonly scope: "run" | "tenant";
  readonly key: string;
  readonly keepSeconds?: number;
}

/** What the host knows about the call being judged. */
export interface Context {
  /** Values frozen into the run. */
  readonly attributes: ReadonlyMap<string, string>;
  /** When the gate received the call, in milliseconds since the Unix epoch. */
  readonly nowMs: number;
  /** `standard` or `read_only`. */
  readonly trustTier: string;
  /** Whether the run has nobody to approve its calls. */
  readonly autonomous: boolean;
  /** Whether the operating system confines this call's commands. */
  readonly confined: boolean;
  /** Whether the operator declared that the tool only reads. */
  readonly toolIsReadOnly: boolean;
  /** All that the operator declared of the tool. */
  readonly toolDeclaration: Readonly<Record<string, unknown>>;
  /**
   * The permissions that the run holds and has used, those that this call's tool requires, and the
   * marks that the run holds and has really exercised. In a run with no agent, each list is empty.
   */
  readonly permissions: Readonly<Record<"held" | "used" | "required" | "marks" | "exercised", readonly string[]>>;
  /** The commands, paths and URLs of the call. */
  readonly facts: Facts;
  /** Holds each of the facts' paths against a pattern. Allow on `always`, and deny on anything but `never`. */
  matchPaths(pattern: string): Match[];
  /** The total before this call. */
  total(counter: Counter): number;
  /** Adds a whole number if, and only if, the call ends up allowed. */
  add(counter: Counter, amount: number): void;
}

/** Judges one call. Nothing in memory survives to the next: use a `Counter`. */
export type Evaluate = (call: Call, context: Context) => Verdict;

/** `configure` gets the parsed JSON settings, or `{}`. If it throws, the bundle is refused. */
export function policy<Settings>(configure: (settings: Settings) => Evaluate): (settings: unknown) => Evaluate {
  return (settings) => configure(settings as Settings);
}

/** No objection. Another policy may still be stricter. */
export function allow(): Verdict {
  return { kind: "allow" };
}

/** `code` is a constant of 1 to 64 of `a-z0-9_.-`, and reaches the ledger. `message` does not. */
export function deny(code: string, message: string): Verdict {
  return { kind: "deny", code, message };
}

export function ask(code: string, message: string, options: AskOptions = {}): Verdict {
  return { ...options, kind: "ask", code, message };
}

/** A field of the settings or the arguments, which must be a number: `500 > undefined` is false, not an error. */
export function number(value: unknown, name: string): number {
  if (typeof value !== "number") throw new TypeError(`\`${name}\` is not a number`);
  return value;
}
