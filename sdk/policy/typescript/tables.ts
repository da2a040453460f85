import type { Shape } from "./shape.ts";

/** A row that exists, even if its value is empty or null. */
export interface Row {
  /** Its JSON value, in which each number is a float. */
  readonly value: unknown;
  /** The value with its types checked, and each `shape.decimal` exact. */
  valueAs<T>(wanted: Shape<T>): T;
}
