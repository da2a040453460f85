/** A client for Lockgate, the gate for an AI agent's tool calls. */

export { Client } from "./client.js";
export {
  AlreadyStarted,
  Declined,
  Denied,
  LockgateError,
  Pending,
  Problem,
  ToolFailed,
  Unavailable,
  Unreadable,
  Withheld,
} from "./errors.js";
export type { Abortable, Options } from "./http.js";
export { Run, type Waiting } from "./run.js";
export type { Event } from "./events.js";
export type * from "./types.js";
