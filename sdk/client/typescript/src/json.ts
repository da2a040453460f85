/**
 * JSON in which a `bigint` is an exact integer. Node.js 20 cannot read or write raw numbers, so they
 * pass through `JSON` as strings, under a mark that no data can guess.
 */

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?[1-9]\d*$/;

export function stringify(value: unknown): string {
  const mark = crypto.randomUUID();
  return marked(value, mark).replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
}

/** An integer that a `number` cannot hold becomes a `bigint`. */
export function parse(text: string): unknown {
  const mark = crypto.randomUUID();
  const isLarge = (token: string) => INTEGER.test(token) && !Number.isSafeInteger(Number(token));
  return unmarked(
    text.replace(STRING_OR_NUMBER, (token) => (isLarge(token) ? `"${mark}${token}"` : token)),
    mark,
  );
}

/** What `stringify` would send, as a value that shares nothing with the original. */
export function copy<T>(value: T): T {
  const mark = crypto.randomUUID();
  return unmarked(marked(value, mark), mark) as T;
}

function marked(value: unknown, mark: string): string {
  return JSON.stringify(value ?? null, (_, item: unknown) => {
    if (typeof item === "number" && !Number.isFinite(item)) throw new TypeError(`${item} is not JSON`);
    return typeof item === "bigint" ? `${mark}${item}` : item;
  });
}

function unmarked(text: string, mark: string): unknown {
  return JSON.parse(text, (_, item: unknown) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}
