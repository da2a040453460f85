/** Joins policy.ts to the `lockgate:policy` world. Only `lockgate policy build` imports this. */

import * as host from "lockgate:policy/context@1.0.0";

import create from "../policy.ts";
import { earlierCalls, queryJson } from "./history.ts";
import { Decimal, allow, deny, screenResult as screen } from "./index.ts";
import type { Call, Context, Create, Evaluate, Facts, Provenance, Result, ResultField, Verdict } from "./index.ts";
import { declared, needsJson } from "./needs.ts";
import { load } from "./shape.ts";
import { description } from "./tools.ts";

/** A UTF-16 unit is three bytes at most, and the host takes 16 KiB. */
const MESSAGE_UNITS_MAX = 5_400;

interface HostCall {
  tool: string;
  arguments: string;
}

let evaluator: Evaluate | undefined;
let facts: Facts | undefined;
let resultJson: string | undefined;
let resultValue: unknown;

const context: Context = {
  get attributes() {
    return new Map(host.attributeNames().map((name) => [name, host.attribute(name) ?? ""]));
  },
  get nowMs() {
    return Number(host.now());
  },
  localTime(zone) {
    const seconds = host.now() / BigInt(1000);
    const offset = host.zoneOffset(zone, seconds);
    if (offset === undefined) throw new RangeError(`there is no time zone \`${zone}\``);
    const shown = new Date((Number(seconds) + offset.seconds) * 1000);
    return {
      date: shown.toISOString().slice(0, -"T00:00:00.000Z".length),
      year: shown.getUTCFullYear(),
      month: shown.getUTCMonth() + 1,
      day: shown.getUTCDate(),
      hour: shown.getUTCHours(),
      minute: shown.getUTCMinutes(),
      second: shown.getUTCSeconds(),
      weekday: shown.getUTCDay() || 7,
    };
  },
  get hasAgent() {
    return host.hasAgent();
  },
  get trustTier() {
    return host.trustTier();
  },
  get autonomous() {
    return host.autonomous();
  },
  get confined() {
    return host.confined();
  },
  get toolIsReadOnly() {
    return host.toolIsReadOnly();
  },
  get toolDeclaration() {
    return JSON.parse(host.toolDeclaration()) as Context["toolDeclaration"];
  },
  get permissions() {
    if (!host.hasAgent()) throw new Error("the policy reads the run's permissions, but the run has no agent");
    return JSON.parse(host.permissions()) as Context["permissions"];
  },
  get facts() {
    return (facts ??= JSON.parse(host.facts()) as Facts);
  },
  matchPaths: (pattern) => host.matchPaths(pattern),
  total: (counter) => Number(host.total(counter)),
  totalDecimal: (counter) => Decimal.from(host.totalDecimal(counter)),
  add(counter, amount) {
    if (amount instanceof Decimal ? amount.lt(0) : !Number.isSafeInteger(amount) || amount < 0) {
      throw new RangeError(`a counter takes a whole number or a Decimal, from 0; found ${amount}`);
    }
    const keep = counter.keepSeconds === undefined ? undefined : BigInt(counter.keepSeconds);
    if (amount instanceof Decimal) host.addDecimal(counter, amount.toString(), keep);
    else host.add(counter, BigInt(amount), keep);
  },
  giveBackOnFailure: (counter) => host.giveBackOnFailure(counter),
  lookup(table, key) {
    const json = host.lookup(asText(table, "table"), asText(key, "key"));
    if (json === undefined) return undefined;
    return { value: JSON.parse(json), valueAs: (wanted) => wanted.parse(load(json, wanted), "row") };
  },
  history(query = {}) {
    requireHistory();
    return earlierCalls(host.history(queryJson(query)));
  },
  origin(value) {
    requireHistory();
    return JSON.parse(host.origin(asText(value, "value"))) as Provenance;
  },
  originsIn(text) {
    requireHistory();
    return JSON.parse(host.originsIn(asText(text, "text"))) as Provenance[];
  },
  privateValues(text) {
    requireHistory();
    return JSON.parse(host.privateValues(asText(text, "text"))) as ResultField[];
  },
};

const result: Result = {
  get value() {
    return (resultValue ??= JSON.parse((resultJson ??= host.resultValue())));
  },
  valueAs: (wanted) => wanted.parse(load((resultJson ??= host.resultValue()), wanted), "result"),
  get failed() {
    return host.resultFailed();
  },
  count: (selector) => host.countInResult(JSON.stringify(selector)),
  redact: (selector, code) => host.redact(JSON.stringify(selector), asText(code, "code")),
};

function requireHistory(): void {
  if (!declared.history) {
    throw new Error("the policy reads the run's history, so call `useHistory()` at the top of policy.ts");
  }
}

/** Types are not checked at build time, and a key that is undefined must not read as an absent row. */
function asText(value: unknown, name: string): string {
  if (typeof value !== "string") throw new TypeError(`\`${name}\`: expected a string, found ${typeof value}`);
  return value;
}

export function configure(settings: Uint8Array): void {
  try {
    const json = new TextDecoder("utf-8", { fatal: true }).decode(settings).trimEnd() || "{}";
    evaluator = (create as Create)(JSON.parse(json), json);
  } catch (error) {
    throw String(error);
  }
  declared.isFinal = true;
}

export function needs(): string {
  return needsJson();
}

export function describe(_tools: string): string {
  return JSON.stringify(description());
}

export function evaluate(call: HostCall): unknown {
  try {
    return lower(evaluator?.(lift(call), context));
  } catch (error) {
    if (error instanceof Error) host.print(new TextEncoder().encode(error.stack));
    return lower(deny("policy_failed", String(error)));
  }
}

export function screenResult(call: HostCall): unknown {
  try {
    const verdict = screen(lift(call), result, context);
    return lower(verdict.kind === "pass" ? allow() : deny(verdict.code, verdict.message));
  } catch (error) {
    // The error may quote the result, and the agent reads the reason.
    host.print(new TextEncoder().encode(`${String(error)}\n${error instanceof Error ? error.stack : ""}`));
    return lower(deny("policy_failed", "the policy failed while screening the result"));
  }
}

function lift(call: HostCall): Call {
  let parsed: Record<string, unknown> | undefined;
  return {
    tool: call.tool,
    argumentsJson: call.arguments,
    get arguments() {
      return (parsed ??= JSON.parse(call.arguments) as Record<string, unknown>);
    },
  };
}

function lower(verdict: Verdict | undefined): unknown {
  if (verdict?.kind === "allow") return { tag: "allow" };
  if (verdict?.kind !== "deny" && verdict?.kind !== "ask") {
    throw new TypeError("a policy must return allow(), deny(…) or ask(…), and cannot be async");
  }
  const reason = { code: verdict.code, message: verdict.message.slice(0, MESSAGE_UNITS_MAX).toWellFormed() };
  if (verdict.kind === "deny") return { tag: "deny", val: reason };
  const { kind: _kind, code: _code, message: _message, ...options } = verdict;
  const { reviewer: named, approvers = 1, fallback, remember = [], ...unknown } = options;
  // Types are not checked at build time, and a mistake here would let anyone approve.
  if (Object.keys(unknown).length > 0 || (named !== undefined && named !== "auto" && typeof named.group !== "string")) {
    throw new TypeError('an ask takes only `reviewer` ("auto" or { group }), `approvers`, `fallback` and `remember`');
  }
  if (approvers !== approvers >>> 0) throw new TypeError("`approvers` is a whole number");
  if (!Array.isArray(remember) || remember.some((rule) => typeof rule !== "string")) {
    throw new TypeError("`remember` is an array of strings");
  }
  host.requireApprovers(approvers);
  host.rememberAs(remember);
  const reviewer = named === "auto" ? { tag: "auto" } : { tag: "human", val: named?.group };
  return { tag: "require-approval", val: { reason, reviewer, fallback: fallback ?? "deny" } };
}
