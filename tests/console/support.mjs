// The built server, and a real browser that may reach only loopback.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before } from 'node:test';
import { fileURLToPath } from 'node:url';

export const require = createRequire(`${process.env.NODE_PATH}/`);
export const ADMIN = 'admin-token-for-tests';
export const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const BIN = process.env.LOCKGATE_BIN;
const PATIENCE_MS = 30_000;

export function launch() {
  const args = ['--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'];
  return require('playwright-core').chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

export class Gate {
  dir = mkdtempSync(join(tmpdir(), 'lockgate-console-'));
  log = '';

  constructor(env = {}, args = ['serve', '--bundle', 'builtin:coding']) {
    this.env = { LOCKGATE_ADMIN_TOKEN: ADMIN, LOCKGATE_DATA: this.dir, LOCKGATE_CACHE_DIR: join(dirname(BIN), '../tmp/compiled'), ...env };
    this.args = args;
  }

  /** A second start takes the same port. */
  async start(ready = /listening on (http:[^"\s]+)/) {
    const env = { LOCKGATE_LISTEN: this.url?.slice('http://'.length) ?? '127.0.0.1:0', ...this.env };
    this.child = spawn(BIN, this.args, { cwd: ROOT, env });
    this.log = '';
    this.url = await new Promise((resolve, reject) => {
      for (const input of [this.child.stdout, this.child.stderr]) {
        createInterface({ input }).on('line', (line) => {
          this.log += `${line}\n`;
          if (ready.test(this.log)) resolve(this.log.match(ready)[1]);
        });
      }
      this.child.on('exit', () => reject(new Error(this.log)));
    });
    return this;
  }

  async kill() {
    if (this.child.kill('SIGKILL')) await once(this.child, 'exit');
  }

  async remove() {
    await this.kill();
    rmSync(this.dir, { recursive: true });
  }

  /** Comes back, as a client would, after a 503. */
  async api(method, path, body, token = ADMIN) {
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    const response = await fetch(`${this.url}/v1/${path}`, { method, body: text, headers: { authorization: `Bearer ${token}` } });
    if (response.status === 503) return this.api(method, path, body, token);
    assert.ok(response.ok, `${method} ${path}: ${response.ok || (await response.text())}`);
    return response.json();
  }

  cli(...args) {
    return execFileSync(BIN, args, { cwd: ROOT, env: { ...this.env, LOCKGATE_URL: this.url, LOCKGATE_TOKEN: ADMIN }, encoding: 'utf8', stdio: 'pipe' });
  }

  async member(name, member) {
    await this.api('PUT', `members/${name}`, member);
    return this.api('POST', 'tokens', { member: name });
  }

  async run(options = {}) {
    const { id, token } = await this.api('POST', 'runs', { bundle: 'coding', tools: 'builtin:coding', workspace: '/w', ...options });
    const call = (tool, given, { wait = 0, ...more } = {}) => {
      const rest = JSON.stringify({ tool_call_id: crypto.randomUUID(), tool, ...more }).slice(1);
      return this.api('POST', `runs/${id}/calls?wait=${wait}`, `{"arguments":${typeof given === 'string' ? given : JSON.stringify(given)},${rest}`, token);
    };
    return { id, token, call, end: () => this.api('POST', `runs/${id}/end`) };
  }
}

/** A server of the test's own, on loopback. */
export async function listen(t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return { server, port: server.address().port, url: `http://127.0.0.1:${server.address().port}` };
}

/** One server and one browser for a file's tests. */
export function useConsole(...options) {
  const gate = new Gate(...options);
  let browser;
  before(async () => ([browser] = await Promise.all([launch(), gate.start()])));
  after(() => Promise.all([browser.close(), gate.remove()]));

  /** A new browser profile. Its test fails on an uncaught error, a breach of the content policy, or a request elsewhere. */
  async function visit(t, url, { alsoTo = [], ...device } = {}) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...device });
    context.setDefaultTimeout(PATIENCE_MS);
    const [page, faults] = [await context.newPage(), []];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => [url, ...alsoTo].some((each) => new URL(each).origin === new URL(request.url()).origin) || faults.push(request.url()));
    t.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    await page.goto(url);
    return page;
  }

  async function open(t, address = '', { token = ADMIN, ...device } = {}) {
    const page = await visit(t, `${gate.url}/#/${address}`, device);
    await signIn(page, token);
    await press(page, 'Sign out', { trial: true });
    return page;
  }

  return { gate, visit, open };
}

export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await press(page, 'Sign in');
}

export const press = (within, name, options) => within.getByRole('button', { name, exact: true }).click(options);

/** Waits until the text is on the page. */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

export const texts = async (locator) => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());

export const scrollsSideways = (page) => page.evaluate(() => document.documentElement.scrollWidth > document.documentElement.clientWidth);
