/** What the host knows of a run's earlier calls, and of where a value came from. */

import { Decimal } from "./decimal.ts";
import { load, shape } from "./shape.ts";
import type { Shape } from "./shape.ts";

/** An `allowed` call has no result yet. */
export type Outcome = "denied" | "asked" | "allowed" | "succeeded" | "failed";

/** Each field narrows the search. */
export interface HistoryQuery {
  /** A final `*` stands for any ending. */
  readonly tools?: readonly string[];
  /** By default `allowed`, `succeeded` and `failed`. */
  readonly outcomes?: readonly Outcome[];
  /** Paths such as `order.id`, and the JSON values or decimals that they must equal. */
  readonly arguments?: Readonly<Record<string, unknown>>;
  readonly result?: Readonly<Record<string, unknown>>;
  readonly withinSeconds?: number;
  /** How many calls the answer lists: 10 by default, and at most 1,000. */
  readonly limit?: number;
  /** True by default. */
  readonly withResults?: boolean;
  /** Whether a result that is only text, or was not kept, passes `result`. Set it for a denial. */
  readonly orWithoutFields?: boolean;
}

export interface EarlierCalls {
  /** How many calls matched, whatever the limit. */
  readonly count: number;
  /** The latest of them, latest first. */
  readonly calls: readonly EarlierCall[];
}

export interface EarlierCall {
  readonly id: string;
  readonly tool: string;
  readonly atMs: number;
  readonly outcome: Outcome;
  /** Each number is a float here and in `result`. The two methods have decimals exactly. */
  readonly arguments: Record<string, unknown>;
  readonly result: unknown;
  argumentsAs<T>(wanted: Shape<T>): T;
  resultAs<T>(wanted: Shape<T>): T;
}

/** The user's words, a result's field that is declared trusted, any other part of a result, or none of them. */
export type Origin = "intent" | "trusted" | "untrusted" | "nowhere";

/** Where a value came from. */
export interface Provenance {
  readonly value: string;
  readonly origin: Origin;
  /** The results of that kind that it appears in. */
  readonly sources: readonly ResultField[];
  /** The rest of a sentence about the value, such as `appears only in the text of bill.txt`. */
  readonly summary: string;
}

/** A field of an earlier call's result. */
export interface ResultField {
  readonly tool: string;
  readonly call: string;
  readonly field: string;
}

/** The query as the host takes it. */
export function queryJson(query: HistoryQuery): string {
  const { withinSeconds: within_seconds, withResults: with_results, orWithoutFields: or_without_fields, ...rest } = query;
  const members = Object.entries({ within_seconds, with_results, or_without_fields, ...rest });
  return exactJson(Object.fromEntries(members.filter(([, value]) => value !== undefined)), "query");
}

/** `JSON.stringify` would quote a decimal, and widen the search by dropping a path that is undefined. */
function exactJson(value: unknown, where: string): string {
  if (value instanceof Decimal) return value.toString();
  if (Array.isArray(value)) return `[${value.map((item) => exactJson(item, where)).join(",")}]`;
  if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) {
    return JSON.stringify(value);
  }
  if (typeof value !== "object" || Object.getPrototypeOf(value) !== Object.prototype) {
    throw new TypeError(`${where}: expected a JSON value or a Decimal, found ${String(value).slice(0, 40)}`);
  }
  const member = ([key, item]: [string, unknown]) => `${JSON.stringify(key)}:${exactJson(item, `${where}.${key}`)}`;
  return `{${Object.entries(value).map(member).join(",")}}`;
}

interface Answer {
  count: number;
  calls: (Pick<EarlierCall, "id" | "tool" | "outcome" | "arguments" | "result"> & { at_ms: number })[];
}

/** Reads the host's answer. */
export function earlierCalls(json: string): EarlierCalls {
  const { count, calls } = JSON.parse(json) as Answer;
  let withDigits: Answer | undefined;
  const exact = (index: number) => (withDigits ??= load(json, shape.decimal) as Answer).calls[index];
  return {
    count,
    calls: calls.map(({ at_ms: atMs, ...call }, index) => ({
      ...call,
      atMs,
      argumentsAs: (wanted) => wanted.parse((wanted.isExact ? exact(index) : call).arguments, "arguments"),
      resultAs: (wanted) => wanted.parse((wanted.isExact ? exact(index) : call).result, "result"),
    })),
  };
}
