// Every page, empty and full, wide and narrow, light and dark. LOCKGATE_SCREENSHOTS names a directory for pictures.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { ADMIN, Gate, PHONE, press, scrollsSideways, sees, signIn, useConsole } from './support.mjs';

const { gate, visit } = useConsole({}, ['serve']);
const PAGES = ['inbox', 'overview', 'runs', 'remembered', 'policies', 'playground', 'agents', 'agents/publish', 'connections', 'indexes', 'audit'];

async function look(page, name) {
  await page.waitForFunction(() => document.querySelector('h1') && !document.querySelector('[aria-busy]:not(button)'));
  const refusals = await page.locator('[role=alert]:not(.card *)').allInnerTexts();
  assert.deepEqual([refusals, await scrollsSideways(page)], [[], false], name);
  assert.doesNotMatch(await page.locator('body').innerText(), /undefined|NaN|\[object|\bnull\b/, name);
  for (const colorScheme of process.env.LOCKGATE_SCREENSHOTS ? ['light', 'dark'] : []) {
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => scrollTo(0, 0));
    await page.screenshot({ path: `${process.env.LOCKGATE_SCREENSHOTS}/${name}-${colorScheme}.png`, fullPage: true });
  }
}

async function lookAtAll(t, url, token, state, pages) {
  for (const [width, device] of [['wide', {}], ['narrow', PHONE]]) {
    const page = await visit(t, url, device);
    if (state === 'empty') await look(page, `${width}-sign-in`);
    await signIn(page, token);
    await sees(page, 'Sign out');
    for (const [name, address, prepare] of pages) {
      await page.goto(`${url}/#/${address}`);
      await page.reload();
      await prepare?.(page);
      await look(page, `${width}-${state}-${name}`);
    }
  }
}

const plain = PAGES.map((address) => [address.replace('/', '-'), address]);

test('each page of a new server', (t) => lookAtAll(t, gate.url, ADMIN, 'empty', plain));

test('each page of `demo --serve`', async (t) => {
  const demo = await new Gate({}, ['demo', '--serve']).start(/(http:\S+)\/#link=[^]*Ctrl-C/);
  t.after(() => demo.remove());
  const page = await visit(t, demo.log.match(/http:\S+/)[0]);
  await sees(page, 'Rule of Two');
  await press(page.getByRole('article').first(), 'Approve', { trial: true });

  const [, token] = demo.log.match(/the token is (\w+)/);
  const api = (path) => demo.api('GET', path, undefined, token);
  const { runs } = await api('runs?search=fix-checkout');
  const busiest = runs.toSorted((one, other) => other.used.calls - one.used.calls)[0];
  const { shadow } = await api('bundles/airline');
  await lookAtAll(t, demo.url, token, 'full', [
    ...plain.filter(([name]) => name !== 'playground'),
    ['playground', 'playground', (page) => press(page, 'Try it').then(() => sees(page, 'Frozen set'))],
    ['run', `runs/${busiest.id}`, (page) => page.locator('.timeline summary').nth(1).click()],
    ['policy', `policies/airline?version=${shadow}`, (page) => press(page, 'Run backtest').then(() => sees(page, 'evaluated again'))],
    ['loop', 'agents/loop/support'],
    ['agent', 'agents/agent/assistant'],
    ['trusting', 'indexes', (page) => page.getByRole('button', { name: 'Mark trusted' }).first().click()],
  ]);

  const callsSoFar = async () => (await api('overview?span=day')).steps.reduce((sum, step) => sum + step.allow + step.deny + step.require_approval, 0);
  for (const before = await callsSoFar(); (await callsSoFar()) === before; ) await page.waitForTimeout(500);
});
