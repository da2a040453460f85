// What a page says, and what it sends, when things have moved on since it was drawn.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import { press, sees, texts, useConsole } from './support.mjs';

const { gate, open } = useConsole({}, ['serve', '--bundle', 'examples/refunds']);
const { tools } = JSON.parse(readFileSync(new URL('../../examples/refunds/tools.json', import.meta.url)));
const ada = async () => ({ token: (await gate.member('ada', { roles: ['approver'], groups: ['finance'] })).token });
const refunds = () => gate.run({ bundle: 'refunds', tools });
const marksOf = async (index) => {
  const { source, login, trusted } = (await gate.api('GET', 'indexes')).items.find(({ name }) => name === index);
  return [source, login, trusted];
};

test('the timeline does not lay a policy’s denial on whoever approved the call', async (t) => {
  const [run, { token }, cards] = [await refunds(), await ada(), []];
  for (const amount of [300, 301, 302]) cards.push((await run.call('refund', { customer: 'a', amount })).approval_id);
  for (const [index, decision] of ['approve', 'approve', 'deny'].entries()) await gate.api('POST', `approvals/${cards[index]}/decision`, { decision }, token);
  const page = await open(t, `runs/${run.id}`);
  await sees(page, 'approval_denied');
  const lines = await texts(page.locator('.timeline > li > details > summary'));
  assert.deepEqual(lines.slice(0, 3).map((line) => line.slice(line.indexOf('·') + 2)), [
    'approval_denied · by ada',
    'daily_limit · though ada approved',
    'approved · by ada',
  ]);
});

test('after a lost reply, a card says what was really recorded', async (t) => {
  const [run, page] = [await refunds(), await open(t, 'overview', await ada())];
  let [tries, reaches, triesWhileDown] = [0, true, 0];
  await page.route('**/briefing', (route) => (tries && tries <= triesWhileDown ? route.abort() : route.continue()));
  await page.route('**/decision', async (route) => {
    if (++tries > 1) return route.continue();
    if (reaches) await route.fetch();
    return route.abort();
  });
  for (const [customer, answers, arrives, expected] of [
    ['b', ['Approve'], true, 'Already approved by ada. Your answer was recorded.'],
    ['c', ['Deny', 'Deny'], true, 'Already denied by ada. Your answer was recorded.'],
    ['d', ['Approve', 'Deny'], true, 'Already approved by ada. Your answer was not recorded.'],
    ['e', ['Approve'], false, 'The server did not answer, so it may or may not have done that'],
  ]) {
    const { approval_id: card } = await run.call('refund', { customer, amount: 300 });
    await page.goto(`${gate.url}/#/inbox/${card}`);
    await page.getByLabel(`Card ${card}`).waitFor();
    // With two answers, the network stays down until the second is sent.
    [tries, reaches, triesWhileDown] = [0, arrives, answers.length - 1];
    if (answers.length > 1) {
      await press(page, answers[0]);
      await sees(page, 'may or may not');
      await page.waitForResponse('**/v1/inbox');
    }
    await press(page, answers.at(-1));
    await sees(page, expected);
  }
});

test('an open Indexes page overwrites no other owner’s change', async (t) => {
  await gate.api('PUT', 'indexes/wiki', { source: 'crawl' });
  const page = await open(t, 'indexes');
  await press(page, 'Mark trusted');
  await gate.api('PUT', 'indexes/wiki', { source: 'crawl', login: true });
  await press(page, 'Trust it');
  await sees(page.getByRole('alert'), 'changed meanwhile');
  await sees(page.getByRole('table'), 'A crawl with a login');
  assert.deepEqual(await marksOf('wiki'), ['crawl', true, false]);

  await gate.api('PUT', 'indexes/mail', { source: 'connection', trusted: true });
  await page.getByLabel('Name').fill('mail');
  await press(page, 'Add');
  await sees(page.getByRole('alert'), 'already');
  assert.deepEqual(await marksOf('mail'), ['connection', false, true]);
});

test('a loop’s page does not show trust that was withdrawn, even once the index is trusted again', async (t) => {
  await gate.api('PUT', 'indexes/handbook', { trusted: true });
  await gate.api('POST', 'definitions', {
    loop: { name: 'desk', capabilities: ['search_indexes', 'send_external'] },
    roles: { wide: { permissions: ['search_indexes', 'send_external'] } },
    agents: { finder: { role: 'wide', tools: ['search'], indexes: ['handbook'] } },
  });
  const page = await open(t, 'agents/loop/desk');
  await sees(page, '2 of 3 marks');
  for (const trusted of [false, true]) {
    await gate.api('PUT', 'indexes/handbook', { trusted });
    await page.reload();
    await sees(page, '3 of 3 marks');
    await sees(page, 'has been withdrawn');
    assert.deepEqual(await texts(page.locator('tbody tr')), ['handbook no no Outside content, Your data']);
  }
});

test('a review shows the other agents that a file changes, and is all that can be published', async (t) => {
  const withRole = (agent) => ({ agents: { [agent]: { role: 'helper', tools: [] } } });
  await gate.api('POST', 'definitions', { roles: { helper: { permissions: ['notify'] } }, ...withRole('clerk') });
  const page = await open(t, 'agents/publish');
  await page.getByLabel('A file of definitions').fill(JSON.stringify({ roles: { helper: { permissions: ['send_external'] } }, ...withRole('mailer') }));
  await press(page, 'Review');
  await sees(page, /replaces the tenant's role helper: it gains send_external/);
  await sees(page.locator('section', { hasText: 'clerk' }).locator('.mark.accent'), 'Acts outside');

  await gate.api('POST', 'definitions', withRole('intern'));
  await press(page, 'Publish');
  await sees(page.getByRole('alert'), 'review it again');
  assert.deepEqual((await gate.api('GET', 'roles')).items[0].permissions, { notify: {} });
  await press(page, 'Review');
  await sees(page, 'intern is not in this file');
  await press(page, 'Publish');
  await sees(page, 'Its roles and agents are stored.');
});

test('a version that is unsigned or revoked is not shown as active', async (t) => {
  const { digest } = await gate.api('GET', 'bundles/refunds/reference');
  const page = await open(t, 'policies');
  async function shows(state) {
    for (const address of ['policies/refunds', 'policies']) {
      await page.goto(`${gate.url}/#/${address}`);
      await page.reload();
      const badges = page.locator('table').first().locator('.badge');
      await badges.first().waitFor();
      assert.deepEqual(await texts(badges), [state], address);
    }
  }
  await shows('Active');
  await gate.api('PUT', 'settings', { trusted_keys: [gate.cli('bundle', 'keygen', `${gate.dir}/key`).trim()] });
  await shows('No trusted signature');
  await gate.api('POST', 'revocations', { digest });
  await shows('Revoked');
});
