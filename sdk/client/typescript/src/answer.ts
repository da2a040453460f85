/** Checks on what came back, before any type is believed. */

import { Unavailable } from "./errors.js";
import { parse } from "./json.js";

type Fields = Record<string, "string" | "number" | "boolean" | "object">;

/** The answer, if it has these fields with these types. */
export function having<T>(answer: unknown, fields: Fields): T {
  const has = ([name, type]: [string, string]) => {
    const value = (answer as Record<string, unknown> | null | undefined)?.[name];
    return value !== null && typeof value === type;
  };
  if (!Object.entries(fields).every(has)) throw malformed();
  return answer as T;
}

export function parseOrNothing(text: string): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

export function malformed(): Unavailable {
  return new Unavailable("Lockgate's answer is malformed");
}
