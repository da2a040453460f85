/** What a policy asks of the host before any call. */

import type { ResultHandler, Selector } from "./results.ts";

export const declared = {
  history: false,
  tables: [] as string[],
  selectors: [] as Selector[],
  resultHandlers: [] as ResultHandler[],
  /** The host asks once, after the policy is configured. */
  isFinal: false,
};

export function unlessFinal(caller: string): typeof declared {
  if (declared.isFinal) throw new Error(`call \`${caller}\` while the policy is configured, not in a handler`);
  return declared;
}

/** Has runs keep their history, which `history`, `origin`, `originsIn` and `privateValues` read. */
export function useHistory(): void {
  unlessFinal("useHistory").history = true;
}

/** Has the bundle refused, before any call, unless it declares this table. */
export function useTable(name: string): void {
  unlessFinal("useTable").tables.push(name);
}

/** Has the bundle refused, before any call, if the selector is wrong. */
export function useSelector(selector: Selector): void {
  unlessFinal("useSelector").selectors.push(selector);
}

/** As the `needs` export gives it. */
export function needsJson(): string {
  const { history, tables, selectors, resultHandlers } = declared;
  const lists = Object.entries({ results: resultHandlers.map(({ tool }) => tool), tables, selectors });
  const needed = lists.filter(([, list]) => list.length > 0);
  return JSON.stringify({ ...(history && { history }), ...Object.fromEntries(needed) });
}
