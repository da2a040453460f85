/** A shape checks a JSON value, gives it a type, and says what it reads. */

import { Decimal } from "./decimal.ts";

export interface Shape<T> {
  /** Throws, naming `where`, unless the value fits. */
  parse(value: unknown, where: string): T;
  readonly reads: readonly Read[];
  /** Whether there is a decimal in it. */
  readonly isExact: boolean;
}

export interface Read {
  readonly path: readonly string[];
  readonly types: readonly string[];
}

export type Fields = Readonly<Record<string, Shape<unknown>>>;
export type Parsed<F extends Fields> = { readonly [Key in keyof F]: F[Key] extends Shape<infer T> ? T : never };

/** A JSON number with all its digits, where a `number` would lose some. */
class Digits {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** Reads JSON text for `wanted`, with no float on the way to a decimal. */
export function load(text: string, wanted: Shape<unknown>): unknown {
  if (!wanted.isExact) return JSON.parse(text);
  return JSON.parse(text, (_key: string, value: unknown, context?: { source?: string }) => {
    if (typeof value !== "number") return value;
    if (context?.source === undefined) throw new Error("this JavaScript engine cannot read a number's digits");
    return new Digits(context.source);
  });
}

function mismatch(where: string, expected: string, value: unknown): TypeError {
  const found = value instanceof Digits ? value.text : (JSON.stringify(value) ?? "nothing");
  const kind = { "{": "an object", "[": "a list" }[found.charAt(0)];
  return new TypeError(`${where}: expected ${expected}, found ${kind ?? found.slice(0, 40)}`);
}

function scalar<T>(expected: string, types: string[], convert: (value: unknown) => T | undefined): Shape<T> {
  const parse = (value: unknown, where: string) => {
    const converted = convert(value);
    if (converted === undefined) throw mismatch(where, expected, value);
    return converted;
  };
  return { parse, reads: [{ path: [], types }], isExact: false };
}

function asNumber(value: unknown): number | undefined {
  return value instanceof Digits ? Number(value.text) : typeof value === "number" ? value : undefined;
}

function asDecimal(value: unknown): Decimal | undefined {
  const text = value instanceof Digits ? value.text : value;
  return typeof text === "string" ? Decimal.parse(text) : undefined;
}

function within(key: string, inner: Shape<unknown>): Read[] {
  if (!Array.isArray(inner?.reads)) throw new TypeError(`\`${key}\`: expected a shape, such as \`shape.string\``);
  return inner.reads.map(({ path, types }) => ({ path: [key, ...path], types }));
}

/** If `strict`, a key that is not among the fields is an error. */
function object<F extends Fields>(fields: F, { strict = false } = {}): Shape<Parsed<F>> {
  const entries = Object.entries(fields);
  const reads = entries.flatMap(([key, inner]) => within(key, inner));
  const parse = (value: unknown, where: string) => {
    if (typeof value !== "object" || value === null || Array.isArray(value) || value instanceof Digits) {
      throw mismatch(where, "an object", value);
    }
    const given = value as Record<string, unknown>;
    const unknown = strict ? Object.keys(given).find((key) => !Object.hasOwn(fields, key)) : undefined;
    if (unknown !== undefined) {
      throw new TypeError(`${where}: unknown key \`${unknown}\`; expected ${Object.keys(fields).join(", ") || "none"}`);
    }
    const parsed: Record<string, unknown> = {};
    for (const key in fields) {
      parsed[key] = fields[key].parse(Object.hasOwn(given, key) ? given[key] : undefined, `${where}.${key}`);
    }
    return parsed as Parsed<F>;
  };
  const isExact = entries.some(([, inner]) => inner.isExact);
  return { parse, reads: reads.length > 0 ? reads : [{ path: [], types: ["object"] }], isExact };
}

/** Reads these fields of a call's arguments. */
export function argumentsReader<F extends Fields>(fields: F): { reads: Read[]; read: (json: string) => Parsed<F> } {
  const wanted = object(fields);
  const reads = wanted.reads.filter(({ path }) => path.length > 0);
  return { reads, read: (json) => wanted.parse(reads.length > 0 ? load(json, wanted) : {}, "arguments") };
}

function list<T>(item: Shape<T>): Shape<T[]> {
  const parse = (value: unknown, where: string) => {
    if (!Array.isArray(value)) throw mismatch(where, "a list", value);
    return value.map((inner, index) => item.parse(inner, `${where}[${index}]`));
  };
  return { parse, reads: within("*", item), isExact: item.isExact };
}

/** Undefined if it is missing or null. */
function optional<T>(inner: Shape<T>): Shape<T | undefined> {
  return { ...inner, parse: (value, where) => (value === undefined || value === null ? undefined : inner.parse(value, where)) };
}

export const shape = {
  string: scalar("a string", ["string"], (value) => (typeof value === "string" ? value : undefined)),
  boolean: scalar("true or false", ["boolean"], (value) => (typeof value === "boolean" ? value : undefined)),
  /** A float. For money, use `decimal`. */
  number: scalar("a number", ["number"], asNumber),
  integer: scalar("a whole number within 2^53", ["integer"], (value) =>
    Number.isSafeInteger(asNumber(value)) ? asNumber(value) : undefined,
  ),
  /** A number with all its digits, or one that is written as text. */
  decimal: { ...scalar("a number", ["number", "string"], asDecimal), isExact: true } as Shape<Decimal>,
  list,
  object,
  optional,
};
