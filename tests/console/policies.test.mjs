import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { Gate, press, sees, signIn, texts, useConsole, ADMIN } from './support.mjs';

const { gate, open, visit } = useConsole({}, ['serve']);
const EXAMPLE = new URL('../../examples/airline-rules/', import.meta.url);
const { tools } = JSON.parse(readFileSync(new URL('tools.json', EXAMPLE)));

/** The airline's rules under a name, with their own limit. */
function write(dir, name, limit) {
  cpSync(EXAMPLE, dir, { recursive: true });
  rmSync(`${dir}/tests.yaml`);
  const edit = (file, from, to) => writeFileSync(`${dir}/${file}`, readFileSync(`${dir}/${file}`, 'utf8').replace(from, to));
  edit('bundle.toml', /^name = .*/, `name = "${name}"`);
  edit('rules.yaml', /(above|at_most): 50/g, `$1: ${limit}`);
}

function push(name, limit, ...flags) {
  write(`${gate.dir}/bundle`, name, limit);
  return gate.cli('bundle', 'push', `${gate.dir}/bundle`, ...flags).match(/sha256:\w{64}/)[0];
}

const activeOf = async (name) => (await gate.api('GET', `bundles/${name}/reference`)).digest;

test('rolling back moves the name, and leaves the runs that exist', async (t) => {
  const [first, second] = [push('desk', 50, '--activate'), push('desk', 100, '--activate')];
  const older = await gate.run({ bundle: 'desk', tools });
  const page = await open(t, 'policies');
  await page.getByRole('link', { name: 'desk' }).click();
  await sees(page.locator('.diff .added'), 'above: 100');
  assert.match((await texts(page.locator('tbody tr')))[0], new RegExp(`^${second.slice(7, 19)} Active .* nobody 1$`));

  await press(page, 'Roll back');
  await press(page.getByRole('dialog'), 'Cancel');
  assert.equal(await activeOf('desk'), second);
  await press(page, 'Roll back');
  await press(page.getByRole('dialog'), 'Roll back');
  await sees(page, 'Rolled back to');
  const newer = await gate.run({ bundle: 'desk', tools });
  const verdicts = await Promise.all([older, newer].map(async (run) => (await run.call('send_certificate', { amount: 75 })).verdict));
  assert.deepEqual([await activeOf('desk'), verdicts], [first, ['allow', 'require_approval']]);
});

test('a move from a stale page is refused', async (t) => {
  push('stale', 50, '--activate');
  push('stale', 60, '--activate');
  const page = await open(t, 'policies/stale');
  await press(page, 'Roll back');
  const latest = push('stale', 70, '--activate');
  await press(page.getByRole('dialog'), 'Roll back');
  await sees(page.getByRole('alert'), latest);
  assert.equal(await activeOf('stale'), latest);
});

test('a candidate is backtested, run in shadow and activated', async (t) => {
  push('next', 50, '--activate');
  const [candidate, run] = [push('next', 100), await gate.run({ bundle: 'next', tools })];
  for (const amount of [10, 75, 80]) await run.call('send_certificate', { amount });
  const page = await open(t, `policies/next?version=${candidate}`);
  await press(page, 'Run backtest');
  await sees(page, '3 calls in 1 run evaluated again. 2 verdicts would change, 2 to more permissive.');
  await sees(page, '{"amount":75}');

  await press(page, 'Run in shadow');
  await sees(page, '0 calls compared');
  await run.call('send_certificate', { amount: 90 });
  while (!(await gate.api('GET', 'bundles/next/shadow')).compared);
  await page.reload();
  await sees(page, '1 call compared, 1 disagreed');
  await press(page, 'Activate');
  await press(page.getByRole('dialog'), 'Activate');
  await sees(page, 'New runs of next now get');
  assert.equal(await activeOf('next'), candidate);
});

test('the playground shows each stage’s and module’s answer, and records nothing', async (t) => {
  const digest = gate.cli('bundle', 'push', 'examples/airline-rules').match(/sha256:\w{64}/)[0];
  const before = await gate.api('GET', 'runs');
  const page = await open(t, `playground?bundle=${digest}`);
  async function attempt(given, expected) {
    await page.getByLabel('Arguments').fill(given);
    await press(page, 'Try it');
    await sees(page, expected);
    return texts(page.locator('.steps li'));
  }
  await page.getByLabel('Tool', { exact: true }).fill('send_certificate');
  await page.keyboard.press('Tab');
  assert.deepEqual(await attempt('{"amount": 75}', 'large_certificate'), [
    '1 Budget Passed', '2 Frozen set Passed', '3 Schema Passed', '4 Trust tier Passed',
    '5 Policy limits Ask a certificate over 50 needs approval large_certificate',
    '6 Review Ask a certificate over 50 needs approval large_certificate',
  ]);
  assert.equal((await attempt('{"amount": "x"}', 'invalid_arguments'))[4], '5 Policy not reached');
  await attempt('{"amount": 1, "amount": 2}', /duplicate|twice|repeat/i);
  await attempt('{', 'The arguments are not JSON');
  assert.deepEqual(await gate.api('GET', 'runs'), before);
});

test('a watched directory that stops loading is shown with its cause', async (t) => {
  const own = new Gate();
  const dir = `${own.dir}/watched`;
  write(dir, 'watched', 50);
  own.args = ['serve', '--bundle', dir];
  await own.start();
  t.after(() => own.remove());
  writeFileSync(`${dir}/rules.yaml`, 'default: <b>maybe</b>\nrules: []\n');
  while ((await own.api('GET', 'bundles')).watchers[0].state !== 'failing');
  const page = await visit(t, `${own.url}/#/policies/watched`);
  await signIn(page, ADMIN);
  await sees(page.getByRole('alert'), 'does not load');
  await sees(page.getByRole('alert'), 'rules.yaml:1: ');
});

test('renaming a policy warns of its counters, in the changes and before activating', async (t) => {
  push('renamed', 50, '--activate');
  const manifest = `${gate.dir}/bundle/bundle.toml`;
  writeFileSync(manifest, readFileSync(manifest, 'utf8').replace('name = "limits"', 'name = "caps"'));
  const candidate = gate.cli('bundle', 'push', `${gate.dir}/bundle`).match(/sha256:\w{64}/)[0];
  const page = await open(t, `policies/renamed?version=${candidate}`);
  await sees(page, 'Any counters that limits keeps are reset');
  await press(page, 'Activate');
  await sees(page.getByRole('dialog'), 'counters = "limits"');
});

test('a stale page neither stops nor silently replaces someone else’s shadow', async (t) => {
  push('shared', 50, '--activate');
  const [first, theirs, mine] = [60, 70, 80].map((limit) => push('shared', limit));
  await gate.api('PUT', 'bundles/shared/shadow', { digest: first });
  const page = await open(t, `policies/shared?version=${mine}`);
  await press(page, 'Stop the shadow', { trial: true });
  await gate.api('PUT', 'bundles/shared/shadow', { digest: theirs });
  await press(page, 'Stop the shadow');
  await sees(page.getByRole('alert'), 'nothing was stopped');
  await press(page, 'Run in shadow');
  await sees(page.getByRole('dialog'), theirs);
  await press(page.getByRole('dialog'), 'Cancel');
  const { candidate, running } = await gate.api('GET', 'bundles/shared/shadow');
  assert.deepEqual([candidate.digest, running], [theirs, true]);
});
