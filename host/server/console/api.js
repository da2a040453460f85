// The API, as any client has it, with a session instead of a token.

/** @import { LedgerEvent } from './types.js' */

/** Half of the session. The other half is a cookie that no script can read. */
const KEY = 'lockgate-key';
const TENANT = 'lockgate-tenant';
/** A browser opens only six connections to a server, so a hidden tab gives its stream up. */
const RESUME_MS = 1000;

export const session = {
  events: new EventTarget(),
  /** @param {string} key */
  start(key) {
    localStorage.setItem(KEY, key);
    sessionStorage.removeItem(TENANT);
  },
  end() {
    localStorage.removeItem(KEY);
    sessionStorage.removeItem(TENANT);
  },
  exists: () => localStorage.getItem(KEY) !== null,
  /** For this tab alone. @param {string} tenant */
  enter: (tenant) => sessionStorage.setItem(TENANT, tenant),
};

export class Problem extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} detail @param {boolean} isFromLockgate */
  constructor(status, detail, isFromLockgate = false) {
    super(detail);
    this.status = status;
    this.isFromLockgate = isFromLockgate;
  }
}

/** Tags a path, and escapes what goes into it. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export function at(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));
}

/** @param {string} path @param {Record<string, string | number | boolean | null | undefined>} query */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? '') !== '');
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @param {string} path @param {{method?: string, body?: string, accept?: string, signal?: AbortSignal}} options */
export async function request(path, { accept = '*/*', ...options } = {}) {
  const tenant = sessionStorage.getItem(TENANT);
  const headers = { accept, 'lockgate-console': localStorage.getItem(KEY) ?? 'none', ...(tenant && { 'lockgate-tenant': tenant }) };
  // Under the page's own `no-referrer`, a browser may send `Origin: null`.
  const response = await fetch(path, { ...options, headers, cache: 'no-store', referrerPolicy: 'same-origin' }).catch(() => {
    throw new Problem(0, 'the server did not answer');
  });
  if (response.ok) return response;
  if (response.status === 401 && path.startsWith('v1/')) session.events.dispatchEvent(new Event('ended'));
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `the server answered ${response.status}`, Boolean(problem.detail));
}

/** @param {string} path @returns {Promise<any>} */
export async function get(path) {
  return (await request(path)).json();
}

/** A string is sent as it is. @param {string} method @param {string} path @param {object | string} body @returns {Promise<any>} */
export async function send(method, path, body = {}) {
  try {
    return await (await request(path, { method, body: typeof body === 'string' ? body : JSON.stringify(body) })).json();
  } catch (error) {
    // A proxy's error, like silence, can come after the server has done the work.
    if (error instanceof Problem && error.isFromLockgate) throw error;
    throw new Problem(0, 'the server did not answer, so it may or may not have done that');
  }
}

/** Every page of a list of named things. @param {string} path @returns {Promise<any[]>} */
export async function getAll(path) {
  const items = [];
  for (let after; after !== null; ) {
    const page = await get(withQuery(path, { after }));
    items.push(...page.items);
    after = page.next ?? null;
  }
  return items;
}

/** Null where there is no such thing. @param {string} path */
export function getIfAny(path) {
  return get(path).catch((error) => {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  });
}

/** Saves nothing unless all of it came. @param {string} path @param {string} name */
export async function download(path, name) {
  const file = await (await request(path)).blob().catch(() => {
    throw new Problem(0, 'the export was cut short, so nothing was saved');
  });
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` again and again, never two at once. @param {AbortSignal} signal @param {number} ms @param {() => unknown} work */
export async function every(signal, ms, work) {
  while (!signal.aborted) {
    await work();
    await sleep(ms);
  }
}

/**
 * Gives each of a run's events after `after` once and in order, whatever happens to the connection.
 * @param {string} run @param {number} after @param {AbortSignal} signal
 * @param {{events: (events: LedgerEvent[]) => void, live: (isLive: boolean) => void}} listener
 */
export function follow(run, after, signal, listener) {
  return every(signal, RESUME_MS, async () => {
    if (document.hidden) return;
    const stream = new AbortController();
    document.addEventListener('visibilitychange', () => stream.abort(), { signal: stream.signal });
    try {
      const options = { accept: 'text/event-stream', signal: AbortSignal.any([signal, stream.signal]) };
      const { body } = await request(at`v1/runs/${run}/events?after=${after}`, options);
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      listener.live(true);
      let unread = '';
      for (let chunk; (chunk = (await reader?.read())?.value); ) {
        const lines = (unread + chunk).split('\n');
        unread = lines.pop() ?? '';
        const events = lines.filter((line) => line.startsWith('data:')).map((line) => JSON.parse(line.slice('data:'.length)));
        after = events.at(-1)?.seq ?? after;
        if (events.length) listener.events(events);
      }
    } catch {
      // The next attempt resumes after the last event.
    }
    stream.abort();
    listener.live(false);
  });
}
