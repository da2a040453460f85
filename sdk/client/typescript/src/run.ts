import { having } from "./answer.js";
import { decide } from "./decide.js";
import { type Event, follow } from "./events.js";
import { Execution } from "./execution.js";
import { type Abortable, Http, type Options, runPath } from "./http.js";
import { stringify } from "./json.js";
import type { Call, Decision, Message, NewTurn, Posted, Turn } from "./types.js";

/** How long a card lives, unless its run says otherwise. */
const WAIT_MS = 600_000;

export interface Waiting extends Abortable {
  /** How long to wait for a card, or for more budget. */
  waitMs?: number;
}

/** Gates one run's calls, with the run's own token. */
export class Run {
  readonly id: string;
  readonly #http: Http;
  readonly #path: string;

  constructor(url: string, runId: string, token: string, options: Options = {}) {
    this.id = runId;
    this.#http = new Http(url, token, options);
    this.#path = runPath(runId);
  }

  /** Asks about a call, by default without waiting for its card. Run it only on the verdict `allow`. */
  decide(call: Call, { waitMs = 0, signal }: Waiting = {}): Promise<Decision> {
    return decide(this.#http, `${this.#path}/calls`, call, waitMs, signal);
  }

  /**
   * Gives the call's arguments to `fn` if the gate allows that, at most once for a `tool_call_id`. Returns
   * its result as the run's policies let the agent see it: as it is, redacted, or as the reader's extract. A redacted
   * result that was not a string comes back as plain JSON values. By default it waits ten minutes for a card.
   */
  async execute<A extends object, R>(
    call: Omit<Call, "arguments"> & { arguments?: A | null },
    fn: (args: A) => R,
    { waitMs = WAIT_MS, signal }: Waiting = {},
  ): Promise<Awaited<R> | string> {
    const execution = new Execution(this.#http, this.#path, call as Call, signal);
    const args = (await execution.claim(waitMs)) as A;
    let result: Awaited<R>;
    try {
      result = await fn(args);
    } catch (error) {
      throw await execution.fail(error);
    }
    return execution.succeed(result);
  }

  /** The same function behind `execute`. Each use is a new call. */
  wrap<A extends object, R>(
    tool: string,
    fn: (args: A) => R,
    waiting: Waiting = {},
  ): (args: A) => Promise<Awaited<R> | string> {
    return (args) => this.execute({ tool_call_id: `call_${crypto.randomUUID()}`, tool, arguments: args }, fn, waiting);
  }

  /** Each event with a `seq` above `after`, once and in order, until you stop reading. */
  events({ after = 0, signal }: Abortable & { after?: number } = {}): AsyncGenerator<Event, void> {
    return follow(this.#http, this.#path, after, signal);
  }

  /** Starts work on a queued message, or another attempt at one. */
  async startTurn(turn: NewTurn, { signal }: Abortable = {}): Promise<Turn> {
    return having(await this.#http.post(`${this.#path}/turns`, stringify(turn), { signal }), { id: "number" });
  }

  /** Delegates to another thread, or reports back to one. */
  async sendMessage(message: Message, { signal }: Abortable = {}): Promise<Posted> {
    return having(await this.#http.post(`${this.#path}/messages`, stringify(message), { signal }), { seq: "number" });
  }
}
