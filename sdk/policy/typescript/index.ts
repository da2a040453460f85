/**
 * Write a Lockgate policy in TypeScript: `export default policy(fields, (settings) => tools({ name: tool(fields, handle) }))`.
 *
 * `onResult` screens what a tool returned. An exception denies the call, or withholds the result.
 * `console.log` is shown by `lockgate policy test`.
 */

import type { Decimal } from "./decimal.ts";
import type { Facts, Match } from "./facts.ts";
import type { EarlierCalls, HistoryQuery, Provenance, ResultField } from "./history.ts";
import { load, shape } from "./shape.ts";
import type { Fields, Parsed } from "./shape.ts";
import type { Row } from "./tables.ts";

export * from "./decimal.ts";
export * from "./facts.ts";
export type { EarlierCall, EarlierCalls, HistoryQuery, Origin, Outcome, Provenance, ResultField } from "./history.ts";
export { useHistory, useSelector, useTable } from "./needs.ts";
export { onResult, passResult, screenResult, withhold } from "./results.ts";
export type { Result, ResultVerdict, Selector } from "./results.ts";
export { shape };
export type { Fields, Parsed, Shape } from "./shape.ts";
export type { Row };
export { tool, tools } from "./tools.ts";
export type { Handler } from "./tools.ts";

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
  /** Each number is a float. `shape.decimal` and `argumentsJson` have it exactly. */
  readonly arguments: Record<string, unknown>;
  readonly argumentsJson: string;
}

/** A total that the host keeps. It may forget it `keepSeconds` after its last addition. */
export interface Counter {
  readonly scope: "run" | "tenant";
  readonly key: string;
  readonly keepSeconds?: number;
}

/** What the clocks and calendars of one zone show. */
export interface LocalTime {
  /** Such as `2026-01-31`, for a daily counter's key. */
  readonly date: string;
  readonly year: number;
  /** From 1. */
  readonly month: number;
  readonly day: number;
  readonly hour: number;
  readonly minute: number;
  readonly second: number;
  /** From 1 for Monday to 7 for Sunday. */
  readonly weekday: number;
}

/** What the host knows about the call being evaluated. */
export interface Context {
  /** Values frozen into the run. */
  readonly attributes: ReadonlyMap<string, string>;
  /** When the gate received the call, in milliseconds since the Unix epoch. */
  readonly nowMs: number;
  /** The time of the call in an IANA zone such as `Europe/Berlin`. */
  localTime(zone: string): LocalTime;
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
  /** Whether the run has an agent, and so has `permissions`. */
  readonly hasAgent: boolean;
  /**
   * The permissions that the run holds and has used, those that this call's tool requires, and the
   * marks that the run holds and has really exercised. It throws in a run with no agent.
   */
  readonly permissions: Readonly<Record<"held" | "used" | "required" | "marks" | "exercised", readonly string[]>>;
  /** The commands, paths and URLs of the call. */
  readonly facts: Facts;
  /** Holds each of the facts' paths against a pattern. Allow on `always`, and deny on anything but `never`. */
  matchPaths(pattern: string): Match[];
  /** The total before this call. */
  total(counter: Counter): number;
  /** As `total`, with the fractions that were added. */
  totalDecimal(counter: Counter): Decimal;
  /** Adds a whole number, or a `Decimal` to 18 places, if and only if the call ends up allowed. */
  add(counter: Counter, amount: number | Decimal): void;
  /** Has what this evaluation adds to the counter given back if the call provably fails. */
  giveBackOnFailure(counter: Counter): void;
  /** The row with this key, if any. A table that is missing, too old or not declared denies the call. */
  lookup(table: string, key: string): Row | undefined;
  /** This run's earlier calls. This method and the next three need `useHistory()`. */
  history(query?: HistoryQuery): EarlierCalls;
  /** Where a whole value came from. A card shows each answer. */
  origin(value: string): Provenance;
  /** The origin of each email address, link and account number in a text. */
  originsIn(text: string): Provenance[];
  /** The fields declared private whose values a text or JSON carries. */
  privateValues(text: string): ResultField[];
}

/** Evaluates one call. Nothing in memory survives to the next: use a `Counter`. */
export type Evaluate = (call: Call, context: Context) => Verdict;

/** What a policy exports. A test can call it with settings, and the build also gives their text. */
export type Create = (settings: unknown, json?: string) => Evaluate;

/** `configure` gets the JSON settings, which must have these fields and no others. If it throws, the bundle is refused. */
export function policy<F extends Fields>(fields: F, configure: (settings: Parsed<F>) => Evaluate): Create;
/** `configure` gets the parsed JSON settings, or `{}`, unchecked. */
export function policy<Settings>(configure: (settings: Settings) => Evaluate): Create;
export function policy(first: Fields | Create, configure?: (settings: Parsed<Fields>) => Evaluate): Create {
  if (typeof first === "function") return (settings) => first(settings);
  if (configure === undefined) throw new TypeError("expected `policy(fields, configure)`");
  const wanted = shape.object(first, { strict: true });
  return (settings, json = JSON.stringify(settings)) => configure(wanted.parse(load(json, wanted), "settings"));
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
  if (typeof value !== "number") {
    throw new TypeError(`\`${name}\`: expected a number, found ${JSON.stringify(value)?.slice(0, 40) ?? "nothing"}`);
  }
  return value;
}
