import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';

import { listen, press, sees, texts, useConsole } from './support.mjs';

const { gate, open } = useConsole({ LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES: 'true', LOCKGATE_BROKER_TOOLS_AGE_SECONDS: '0' });
const example = (name) => readFileSync(new URL(`../../examples/loops/${name}.yaml`, import.meta.url), 'utf8');

test('the overview counts verdicts, and ranks denials and asks', async (t) => {
  const run = await gate.run();
  for (const command of ['ls', 'ls', 'ls', 'ls', 'git push', 'cat .env', 'git push -f', 'git push -f']) await run.call('Bash', { command });
  const page = await open(t, 'overview?span=day');
  await sees(page, 'Commonest denials');
  assert.deepEqual((await texts(page.locator('.figure'))).slice(0, 3), ['Allowed 4', 'Asked 1', 'Denied 3']);
  assert.deepEqual(await texts(page.locator('.ranking li')), ['forced_push Bash · policy 2', 'secret Bash · policy 1', 'push Bash · policy 1']);
  assert.match((await texts(page.locator('.figure')))[3], /^Median latency [\d.]+ ms$/);
  const drawn = (tone) => page.locator(`svg rect.${tone}`).evaluateAll((bars) => bars.reduce((sum, bar) => sum + bar.height.baseVal.value, 0));
  assert.ok(Math.abs((await drawn('good')) / (await drawn('warn')) - 4) < 0.01);
});

test('a loop is refused in its review, split, and published', async (t) => {
  const page = await open(t, 'agents/publish');
  await page.getByLabel('A file of definitions').fill(example('support-one-agent'));
  await press(page, 'Review');
  await sees(page.getByRole('alert'), 'breaks the Rule of Two');
  await sees(page, '3 of 3 marks');
  assert.equal(await page.getByRole('button', { name: 'Publish' }).count(), 0);

  await page.getByLabel('A file of definitions').fill(example('support'));
  await press(page, 'Review');
  await press(page, 'Publish');
  await sees(page, 'What each of its agents could hold');
  const researcher = page.locator('section', { hasText: 'researcher' });
  assert.deepEqual(await texts(researcher.locator('.mark.accent strong')), ['Outside content', 'Your data']);
  await sees(researcher, /web.*only.*docs\.example\.com/i);
  await sees(page.locator('section', { hasText: 'mailer' }), 'asks an approver');
});

test('an index is trusted only after a warning, and the audit log shows the change', async (t) => {
  const page = await open(t, 'indexes');
  await page.getByLabel('Name').fill('handbook');
  await press(page, 'Add');
  await gate.api('POST', 'definitions', { roles: { reader: { permissions: ['search_indexes'] } }, agents: { finder: { role: 'reader', tools: ['search'], indexes: ['handbook'] } } });
  await press(page, 'Mark trusted');
  await sees(page.getByRole('dialog'), 'no longer count as outside content');
  await sees(page.getByRole('dialog'), 'It is listed by the agent finder.');
  assert.equal((await gate.api('GET', 'indexes')).items[0].trusted, false);
  await press(page, 'Trust it');
  await sees(page, 'handbook is now trusted');

  await page.goto(`${gate.url}/#/agents/agent/finder`);
  await sees(page, '1 of 3 marks');
  await page.getByRole('link', { name: 'Audit' }).click();
  await page.locator('tbody tr').first().getByText('Changed index').click();
  await page.getByRole('row', { name: 'trusted false true', exact: true }).waitFor();
});

test('a connection’s drift is shown, and a refresh takes the new tools', async (t) => {
  const tools = [{ name: 'look', description: '<i>Looks.</i>', inputSchema: { type: 'object' } }];
  const { url } = await listen(t, async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const result = { initialize: { protocolVersion: '2025-11-25', capabilities: {}, serverInfo: { name: 'shop', version: '1' } }, 'tools/list': { tools } }[method];
    response.setHeader('content-type', 'application/json');
    return response.end(JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'no such method' } }) }));
  });
  await gate.api('PUT', 'connections/shop', { url });
  const run = await gate.run({ tools: null, connections: ['shop'] });
  tools.push({ name: 'wipe', inputSchema: { type: 'object' } });
  assert.equal((await run.call('shop__look', {})).source, 'capability');

  const page = await open(t, 'connections');
  await sees(page.getByRole('alert'), 'wipe');
  await press(page, 'Refresh tools');
  await press(page.getByRole('dialog'), 'Refresh');
  await sees(page, 'Last change');
  assert.equal(await page.getByText('Drifted').count(), 0);
  await page.getByText('Its tools', { exact: true }).click();
  await sees(page, '<i>Looks.</i>');
  await press(page, 'Disable');
  await press(page.getByRole('dialog'), 'Disable');
  await sees(page, 'Disabled');

  await gate.member('leaver', { roles: ['client'] });
  await gate.api('PUT', 'connections/own', { url, owner: 'leaver' });
  await gate.api('DELETE', 'members/leaver');
  await page.reload();
  await sees(page, 'Owner removed');
});

test('an auditor finds runs by a hash, and exports an archive that verifies', async (t) => {
  const run = await gate.run();
  await run.call('Bash', { command: 'ls' });
  const { policy_digest: digest } = await gate.api('GET', `runs/${run.id}`);
  const page = await open(t, 'audit', { token: (await gate.member('checker', { roles: ['auditor'] })).token });
  const key = gate.cli('audit', 'key').trim();
  await sees(page, key);
  await page.getByLabel('Policy hash').fill(digest);
  await press(page, 'Search');
  await sees(page, 'a version of coding');
  await page.locator(`a[title=${run.id}]`).waitFor();
  await page.getByLabel('Policy hash').fill('0'.repeat(64));
  await press(page, 'Search');
  await sees(page, 'No run froze that hash');

  const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Export')]);
  const file = await download.path();
  assert.ok(readFileSync(file, 'utf8').includes(run.id));
  gate.cli('audit', 'verify', file, '--key', key);
  gate.cli('audit', 'replay', file);
});
