import assert from 'node:assert/strict';
import { test } from 'node:test';

import { press, sees, texts, useConsole } from './support.mjs';

const { gate, open } = useConsole();
const READ = { file_path: '/w/a' };
const linesOf = async (page) => (await texts(page.locator('.timeline > li > details > summary'))).map((line) => line.slice('00:00:00 '.length));

test('a timeline goes on across a crash of the server, with no gap and no repeat', async (t) => {
  const run = await gate.run({ budget: { max_calls: 10 } });
  await run.call('Read', READ);
  const page = await open(t, `runs/${run.id}`);
  await sees(page, 'Live');
  const { approval_id: card } = await run.call('Bash', { command: 'git push' });
  await sees(page.locator('.timeline'), 'Bash');

  await gate.kill();
  await sees(page, 'Reconnecting');
  await sees(page, 'The server does not answer');
  // It is kept from resuming until more has happened.
  await page.context().setOffline(true);
  await gate.start();
  await gate.api('POST', `approvals/${card}/decision`, { decision: 'approve' });
  await run.call('Read', {});
  await page.context().setOffline(false);
  await sees(page, 'Live');
  const { approval_id: unknown } = await run.call('Teleport', {});
  await sees(page, '4 of 10');
  assert.deepEqual(await linesOf(page), [
    'an unknown tool Ask stage 5 policy · not_listed',
    'Read Deny stage 3 schema · invalid_arguments',
    'Bash Ask → Allow stage 6 approval · approved · by admin',
    'Read Allow stage 5 policy · allowed',
    'Run created by admin',
  ]);
  await gate.api('POST', `approvals/${unknown}/decision`, { decision: 'deny' });
  const { policy_digest: policy, tools_digest: tools } = await gate.api('GET', `runs/${run.id}`);
  await Promise.all([sees(page, policy), sees(page, tools)]);
});

test('a timeline marks an untrusted answer, and shows a fallback’s two verdicts', async (t) => {
  gate.cli('bundle', 'push', 'examples/loops', '--activate');
  gate.cli('loops', 'publish', 'examples/loops/support.yaml');
  const agent = await gate.run({ bundle: 'loops', tools: null, loop: 'support', agent: 'researcher' });
  await agent.call('web_fetch', { url: 'https://docs.example.com/' });
  const page = await open(t, `runs/${agent.id}`);
  await sees(page, '[untrusted]');

  const alone = await gate.run({ autonomous: true });
  await alone.call('Bash', { command: 'git push' });
  await page.goto(`${gate.url}/#/runs/${alone.id}`);
  await sees(page, 'stage 6 autonomy');
  assert.match((await linesOf(page))[0], /^Bash Ask → Deny/);
  await press(page, 'End run');
  await press(page.getByRole('dialog'), 'End run');
  await sees(page.getByRole('heading', { level: 1 }), 'Ended');
});

test('a long timeline starts at its end, and reads back to its start', async (t) => {
  const run = await gate.run();
  await Promise.all(Array.from({ length: 200 }, () => run.call('Read', READ)));
  await gate.api('POST', `runs/${run.id}/end`);
  const page = await open(t, `runs/${run.id}`);
  await sees(page, 'Run ended');
  assert.equal((await linesOf(page)).length, 151);
  await press(page, 'Show earlier');
  await sees(page, 'Run created');
  assert.deepEqual((await linesOf(page)).slice(1, -1), Array(200).fill('Read Allow stage 5 policy · allowed'));
});

test('among 10,000 runs, a list reads a page at a time and a search finds the oldest', async (t) => {
  const needle = await gate.run({ attributes: { ticket: 'Needle-100%' } });
  await needle.call('Bash', { command: 'git push' });
  await Promise.all(Array.from({ length: 50 }, async () => {
    for (let made = 0; made < 200; made++) await gate.run({ attributes: { ticket: 'Needle-1000' } });
  }));
  const page = await open(t, 'runs');
  const rows = page.locator('tbody tr');
  const showsOnlyIt = () => page.locator(`tbody tr:only-child a[title=${needle.id}]`).waitFor();
  await rows.first().waitFor();
  assert.equal(await rows.count(), 50);
  await press(page, 'Show more');
  await rows.nth(99).waitFor();
  assert.equal(new Set(await texts(rows.getByRole('link'))).size, 100);

  await page.getByLabel('Search').fill('coding ticket=needle-100%');
  await showsOnlyIt();
  await page.getByLabel('Status').selectOption('ended');
  await sees(page, 'No run matches');
  await page.getByLabel('Search').fill('');
  await page.getByLabel('Status').selectOption('awaiting_approval');
  await showsOnlyIt();
  await page.reload();
  await showsOnlyIt();
});
