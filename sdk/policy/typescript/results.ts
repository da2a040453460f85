/** What a tool returned, and the handlers that screen it. */

import type { Call, Context } from "./index.ts";
import { declared, unlessFinal } from "./needs.ts";
import { argumentsReader } from "./shape.ts";
import type { Fields, Parsed, Read, Shape } from "./shape.ts";

/** Finds parts of a result: a field, a pattern or a detector, or a field and one of the others within it. */
export interface Selector {
  /** A path such as `card.number`, at any depth. */
  readonly field?: string;
  /** A regular expression, which the host runs. */
  readonly pattern?: string;
  readonly detector?: "card_number" | "iban" | "credential";
}

/** What an allowed call returned, before the agent sees it. */
export interface Result {
  /** Its JSON value, in which each number is a float, or else its text. */
  readonly value: unknown;
  /** The value with its types checked, and each `shape.decimal` exact. */
  valueAs<T>(wanted: Shape<T>): T;
  /** Whether the result is an error. */
  readonly failed: boolean;
  /** How often the selector finds something. */
  count(selector: Selector): number;
  /** Has all that the selector finds replaced, if the result is passed. `code` is as a denial's. */
  redact(selector: Selector, code: string): void;
}

/** Make one with `passResult` or `withhold`. */
export type ResultVerdict =
  | { readonly kind: "pass" }
  | { readonly kind: "withhold"; readonly code: string; readonly message: string };

/** The agent may see the result, with each redaction that was asked for. */
export function passResult(): ResultVerdict {
  return { kind: "pass" };
}

/** The agent gets `message` in place of the result, so do not quote the result in it. */
export function withhold(code: string, message: string): ResultVerdict {
  return { kind: "withhold", code, message };
}

export interface ResultHandler {
  readonly tool: string;
  readonly reads: readonly Read[];
  readonly screen: (call: Call, result: Result, context: Context) => ResultVerdict;
}

/**
 * Screens what a tool returns. A final `*` stands for any ending, and `fields` are the call's arguments
 * that the handler needs. Each handler that names a tool screens its results.
 */
export function onResult<F extends Fields>(
  tool: string,
  fields: F,
  handle: (given: Parsed<F>, result: Result, context: Context, call: Call) => ResultVerdict,
): void {
  if (typeof tool !== "string" || typeof handle !== "function") {
    throw new TypeError("expected `onResult(tool, fields, handle)`");
  }
  const { reads, read } = argumentsReader(fields);
  unlessFinal("onResult").resultHandlers.push({
    tool,
    reads,
    screen: (call, result, context) => handle(read(call.argumentsJson), result, context, call),
  });
}

/** What the handlers say of a result. A test can use this with no Wasm. */
export function screenResult(call: Call, result: Result, context: Context): ResultVerdict {
  let verdict = withhold("no_rule", `no rule covers the results of \`${call.tool}\``);
  for (const { tool, screen } of declared.resultHandlers) {
    if (tool.endsWith("*") ? !call.tool.startsWith(tool.slice(0, -1)) : call.tool !== tool) continue;
    verdict = screen(call, result, context);
    if (verdict?.kind === "withhold") return verdict;
    if (verdict?.kind !== "pass") {
      throw new TypeError(`\`${tool}\`: a handler must return passResult() or withhold(…), and cannot be async`);
    }
  }
  return verdict;
}
