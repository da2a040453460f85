import { having } from "./answer.js";
import { type Abortable, Http, type Options, runPath } from "./http.js";
import { stringify } from "./json.js";
import type { Intent, Interrupt, Interrupted, NewRun, Posted, RunCreated } from "./types.js";

/** Creates and steers runs, with the admin token or a member's. The agent must not have that token. */
export class Client {
  readonly #http: Http;

  constructor(url: string, token: string, options: Options = {}) {
    this.#http = new Http(url, token, options);
  }

  /** Give the answer's `id` and `token` to a `Run`. */
  async createRun(run: NewRun, { signal }: Abortable = {}): Promise<RunCreated> {
    const created = await this.#http.post("/v1/runs", stringify(run), { idempotent: false, signal });
    return having(created, { id: "string", token: "string" });
  }

  /** Tells the judge, and policies that ask where a value came from, what the user asked for. */
  async postIntent(runId: string, intent: Intent, { signal }: Abortable = {}): Promise<Posted> {
    return having(await this.#http.post(`${runPath(runId)}/intent`, stringify(intent), { signal }), { seq: "number" });
  }

  /** Stops the live turn of one thread, or of all. */
  async interrupt(runId: string, interrupt: Interrupt = {}, { signal }: Abortable = {}): Promise<Interrupted> {
    // A second one could stop a turn that began after the first.
    const once = { idempotent: false, signal };
    const answer = await this.#http.post(`${runPath(runId)}/interrupt`, stringify(interrupt), once);
    return having(answer, { threads: "object" });
  }

  /** Closes its cards, and denies its later calls. */
  async endRun(runId: string, { signal }: Abortable = {}): Promise<void> {
    having(await this.#http.post(`${runPath(runId)}/end`, "{}", { signal }), { id: "string" });
  }
}
