/** Carries out one order with the TypeScript client. See tests/sdk/runner.py for the protocol. */

import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { Client, Declined, LockgateError, Run } from "@lockgate/client";
import { parse, stringify } from "./node_modules/@lockgate/client/dist/json.js";

const order = parse(await text(process.stdin)) as any;
const { request, tool } = order;
const options = {
  timeoutMs: order.timeout_ms,
  retryForMs: order.retry_for_ms,
  caFile: order.ca_file,
  allowPlainHttp: order.allow_plain_http,
};
let client: Client, run: Run;
const cancel = new AbortController();
const waiting = { waitMs: order.wait_ms, signal: cancel.signal };

function say(line: object): void {
  console.log(stringify(line));
}

async function fn(args: object): Promise<string> {
  say({ ran: args });
  if ("fails" in tool) throw new Error(tool.fails);
  if ("declines" in tool) throw new Declined(tool.declines);
  return tool.returns;
}

async function follow(): Promise<void> {
  for await (const event of run.events({ after: request.after, signal: cancel.signal })) {
    say({ event });
    if (event.type === "run.ended") return;
  }
}

const operations: Record<string, () => Promise<unknown>> = {
  create_run: () => client.createRun(request),
  post_intent: () => client.postIntent(run.id, request),
  interrupt: () => client.interrupt(run.id, request),
  end_run: () => client.endRun(run.id),
  start_turn: () => run.startTurn(request),
  send_message: () => run.sendMessage(request),
  decide: () => run.decide(request, waiting),
  execute: () => run.execute(request, fn, waiting),
  wrap: () => run.wrap(request.tool, fn, waiting)(request.arguments),
  events: follow,
};

process.on("SIGINT", () => cancel.abort());
process.on("SIGUSR2", () => {
  Object.assign(request.arguments, order.tamper);
  say({ tampered: true });
});
try {
  client = new Client(order.url, order.token, options);
  run = new Run(order.url, order.run, order.token, options);
  say({ value: (await operations[order.op]()) ?? null });
} catch (error) {
  const { name, message, kind, decision } = error as any;
  const other = error === cancel.signal.reason ? "Cancelled" : "Own";
  say({ error: error instanceof LockgateError ? name : other, message, kind, decision, causes: [inspect(error)] });
}
