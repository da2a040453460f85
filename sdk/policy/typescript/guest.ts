/** Joins policy.ts to the `lockgate:policy` world. Only `lockgate policy build` imports this. */

import * as host from "lockgate:policy/context@1.0.0";

import create from "../policy.ts";
import { deny } from "./index.ts";
import type { Context, Evaluate, Facts, Verdict } from "./index.ts";

/** A UTF-16 unit is three bytes at most, and the host takes 16 KiB. */
const MESSAGE_UNITS_MAX = 5_400;

let judge: Evaluate | undefined;
let facts: Facts | undefined;

const context: Context = {
  get attributes() {
    return new Map(host.attributeNames().map((name) => [name, host.attribute(name) ?? ""]));
  },
  get nowMs() {
    return Number(host.now());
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
    return JSON.parse(host.permissions()) as Context["permissions"];
  },
  get facts() {
    return (facts ??= JSON.parse(host.facts()) as Facts);
  },
  matchPaths: (pattern) => host.matchPaths(pattern),
  total: (counter) => Number(host.total(counter)),
  add(counter, amount) {
    if (!Number.isSafeInteger(amount) || amount < 0) throw new RangeError("a counter takes whole numbers from 0");
    host.add(counter, BigInt(amount), counter.keepSeconds === undefined ? undefined : BigInt(counter.keepSeconds));
  },
};

export function configure(settings: Uint8Array): void {
  try {
    judge = create(JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(settings).trim() || "{}"));
  } catch (error) {
    throw String(error);
  }
}

export function evaluate(call: { tool: string; arguments: string }): unknown {
  let parsed: Record<string, unknown> | undefined;
  const lazy = {
    tool: call.tool,
    argumentsJson: call.arguments,
    get arguments() {
      return (parsed ??= JSON.parse(call.arguments) as Record<string, unknown>);
    },
  };
  try {
    return lower(judge?.(lazy, context));
  } catch (error) {
    if (error instanceof Error) host.print(new TextEncoder().encode(error.stack));
    return lower(deny("policy_failed", String(error)));
  }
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
