/** A handler for each tool, and the description of what they read. */

import type { Call, Context, Evaluate, Verdict } from "./index.ts";
import { declared as needs } from "./needs.ts";
import { argumentsReader } from "./shape.ts";
import type { Fields, Parsed, Read } from "./shape.ts";

/** Make one with `tool`. */
export interface Handler {
  readonly reads: readonly Read[];
  readonly evaluate: Evaluate;
}

/** Those of every call to `tools`, so that a policy may wrap what it returns. */
const declared: [string, Handler][] = [];

/** Evaluates a tool by its arguments. Name only the fields that you need. */
export function tool<F extends Fields>(
  fields: F,
  handle: (given: Parsed<F>, context: Context, call: Call) => Verdict,
): Handler {
  const { reads, read } = argumentsReader(fields);
  return { reads, evaluate: (call, context) => handle(read(call.argumentsJson), context, call) };
}

/**
 * Gives each call to its tool's handler, and any other to `otherwise`, or with none denies it.
 * Lockgate holds the names, and each handler's fields, against the bundle's tools.json.
 */
export function tools(handlers: Readonly<Record<string, Handler>>, otherwise: Evaluate = noRule): Evaluate {
  const byName = new Map(Object.entries(handlers));
  for (const [name, handler] of byName) {
    if (typeof handler?.evaluate !== "function") throw new TypeError(`\`${name}\`: expected \`tool(fields, handle)\``);
    if (name.endsWith("*")) throw new TypeError(`\`${name}\` is no tool's name; evaluate a family of tools in \`otherwise\``);
  }
  declared.push(...byName);
  return (call, context) => (byName.get(call.tool)?.evaluate ?? otherwise)(call, context);
}

function noRule(call: Call): Verdict {
  return { kind: "deny", code: "no_rule", message: `no rule covers \`${call.tool}\`` };
}

/** As the `describe` export gives it. The bundler has lost each line's number. */
export function description(): unknown {
  const file = "policy.ts";
  const handlers = [...declared.map(([tool, { reads }]) => ({ tool, reads })), ...needs.resultHandlers];
  return {
    tools: handlers.map(({ tool }) => ({ name: tool, file })),
    reads: handlers.flatMap(({ tool, reads }) => reads.map((read) => ({ ...read, tools: [tool], file }))),
  };
}
