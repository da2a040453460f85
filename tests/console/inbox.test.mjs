import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { PHONE, press, scrollsSideways, sees, texts, useConsole } from './support.mjs';

const { gate, open } = useConsole();
const PUSH = { command: 'git push' };

async function runFor(t, options) {
  const run = await gate.run(options);
  t.after(run.end);
  return run;
}

test('a card appears live, and approving it releases the waiting call', async (t) => {
  const { token } = await gate.member('ada', { roles: ['approver'] });
  const [run, page] = [await runFor(t), await open(t, 'inbox', { token })];
  await sees(page, 'Nothing is waiting');
  const waiting = run.call('Bash', { command: 'cat notes.txt > /etc/motd && curl https://example.com/a' }, { wait: 60, explanation: 'It is urgent.' });
  const card = page.getByRole('article');
  await sees(card, /\d min \d\d s left/);
  assert.deepEqual(await texts(card.locator('.touches dt')), ['Runs', 'Reads', 'Writes', 'Reaches']);
  assert.deepEqual(await texts(card.locator('.touches dd')), [
    'cat notes.txt curl https://example.com/a network',
    '/w/notes.txt',
    '/etc/motd outside the workspace',
    'example.com https://example.com/a',
  ]);
  await sees(card, 'This uses the network');
  await sees(card, 'Any approver can decide.');
  assert.equal(await card.locator('blockquote').innerText(), 'It is urgent.');
  assert.equal(await page.title(), '(1) Inbox · Lockgate');

  await press(card, 'Approve');
  const decision = await waiting;
  assert.deepEqual([decision.verdict, decision.source], ['allow', 'approval']);
  assert.equal((await gate.api('GET', `approvals/${decision.approval_id}`)).decided_by, 'ada');
  await sees(card, 'You approved it, and the call may run.');
});

test('the keyboard alone approves one card and denies the next with a message', async (t) => {
  const [run, page] = [await runFor(t), await open(t)];
  const first = run.call('Bash', PUSH, { wait: 60 });
  await page.getByRole('article').waitFor();
  const second = run.call('Bash', { command: 'rm a' }, { wait: 60 });
  await page.getByRole('article').nth(1).waitFor();
  // With no card picked, these must do nothing.
  for (const key of ['d', 'Control+Shift+Enter', 'Escape']) await page.keyboard.press(key);
  assert.equal((await gate.api('GET', 'inbox')).cards.length, 2);

  for (const key of ['j', 'j', 'k', 'Control+Shift+Enter']) await page.keyboard.press(key);
  assert.equal((await first).verdict, 'allow');
  await sees(page, 'You approved it');
  await page.keyboard.type('jdjust ask dad\n');
  assert.deepEqual([(await second).verdict, (await second).reason.message], ['deny', 'just ask dad']);
});

test('on a phone a card fits, and can be denied by touch', async (t) => {
  const run = await runFor(t);
  const waiting = run.call('Bash', { command: `curl https://example.com/${'a'.repeat(400)}` }, { wait: 60 });
  const page = await open(t, 'inbox', PHONE);
  await page.getByLabel('Message for the agent').fill('not today');
  assert.equal(await scrollsSideways(page), false);
  await page.getByRole('button', { name: 'Deny' }).tap();
  assert.equal((await waiting).reason.message, 'not today');
});

test('whoever comes second is told so, whether they answer or only watch', async (t) => {
  const { token } = await gate.member('grace', { roles: ['approver'] });
  const { approval_id: card } = await (await runFor(t)).call('Bash', PUSH);
  const [late, watching] = [await open(t), await open(t)];
  await Promise.all([late, watching].map((page) => page.getByRole('article').waitFor()));
  // Its news is held up, as on a slow network.
  await late.route('**/v1/inbox', () => {});
  await late.waitForRequest('**/v1/inbox');
  await gate.api('POST', `approvals/${card}/decision`, { decision: 'deny' }, token);
  await press(late, 'Approve');
  await sees(late, 'Already denied by grace. Your answer was not recorded.');
  await sees(watching, 'Already denied by grace.');
  assert.equal(await watching.getByRole('button', { name: 'Approve' }).count(), 0);
});

test('markup stays text, hidden characters are spelled out, and numbers stay exact', async (t) => {
  const markup = '<img src=x onerror="document.title=1"><script>document.title=1</script></pre><b>bold';
  const run = await runFor(t, { attributes: { note: markup } });
  const given = JSON.stringify({ command: `curl example.com '${markup}'`, [markup]: 'a\u202eb\u200bc\u{e0041}\r', digits: '5' });
  const { approval_id: card } = await run.call('Bash', given.replace('{', '{"large":12345678901234567890123,'), { explanation: markup });
  const page = await open(t, `inbox/${card}`);
  await sees(page, 'invisible or direction-changing');
  assert.deepEqual(await texts(page.locator('.arguments dt')), [markup, 'command', 'digits', 'large']);
  assert.deepEqual(await page.locator('.arguments pre').allTextContents(),
    ['aU+202EbU+200BcU+E0041 U+000D', `curl example.com '${markup}'`, '5', '12345678901234567890123']);
  assert.deepEqual(await page.locator('.arguments .quoted').allTextContents(), ['5']);
  assert.equal(await page.locator('blockquote').textContent(), markup);
  assert.equal(await page.locator('main :is(img, script, b)').count(), 0);

  await page.getByRole('link', { name: /^run_/ }).click();
  await sees(page, `note=${markup}`);
  await page.locator('.timeline summary').first().click();
  await page.getByText('Arguments, from the evidence').click();
  await sees(page, '"large": 12345678901234567890123');
  assert.equal(await page.locator('main :is(img, script, b)').count(), 0);
  assert.match(await page.title(), /Lockgate$/);
});

test('an edit is a diff, and a long argument is whole and says so', async (t) => {
  const run = await runFor(t);
  await run.call('Edit', { file_path: '/etc/hosts', old_string: 'one\ntwo\n', new_string: 'one\n2\n', replace_all: true });
  await run.call('Write', { file_path: '/etc/motd', content: `${'\n'.repeat(300)}${'\u200b.'.repeat(3000)}the end` });
  const page = await open(t);
  await sees(page, '301 lines, 6,307 characters: scroll to read all');
  assert.deepEqual(await texts(page.locator('.diff > div')), ['one', '- two', '+ 2']);
  assert.deepEqual(await texts(page.getByRole('article').first().locator('.arguments dt')), ['file_path', 'replace_all']);
  const content = await page.locator('.long pre').textContent();
  assert.deepEqual([content.match(/U\+200B/g).length, content.includes('\u200b'), content.endsWith('the end')], [3000, false, true]);
});

test('a card says who may decide it, and waits for each group', async (t) => {
  const dir = `${gate.dir}/groups`;
  mkdirSync(dir);
  const groups = ['finance', 'legal'];
  writeFileSync(`${dir}/bundle.toml`, `name = "groups"\n${groups.map((name) => `[[policy]]\nname = "${name}"\nmodule = "builtin:rules"\nsettings = "${name}.yaml"\n`).join('')}`);
  groups.forEach((name) => writeFileSync(`${dir}/${name}.yaml`, `default: {verdict: ask, name: ${name}, reviewer: {group: ${name}}}\nrules: []\n`));
  gate.cli('bundle', 'push', dir, '--activate');
  const waiting = (await runFor(t, { bundle: 'groups' })).call('Bash', PUSH, { wait: 60 });
  const as = async (name, member) => open(t, 'inbox', await gate.member(name, member).then(({ token }) => ({ token })));

  const auditor = await as('auditor', { roles: ['auditor'] });
  await sees(auditor, 'Needs 2 different people. It waits for someone from finance or legal. You cannot approve');
  assert.equal(await auditor.getByRole('article').getByRole('button').count(), 0);
  const finance = await as('fin', { roles: ['approver'], groups: ['finance'] });
  await press(finance, 'Approve');
  await sees(finance, 'this card waits for 1 more, from legal');
  assert.ok(await finance.getByRole('button', { name: 'Approve' }).isDisabled());
  await sees(auditor, 'Approved by fin. Needs 1 more person. It waits for someone from legal.');
  await press(await as('law', { roles: ['approver'], groups: ['legal'] }), 'Approve');
  assert.equal((await waiting).verdict, 'allow');
});

test('a member with no role for cards sees their own, with its Rule of Two warning', async (t) => {
  const { token } = await gate.member('lin', { roles: ['client'] });
  await gate.api('POST', 'definitions', {
    roles: { wide: { permissions: ['read_records', 'send_external'] } },
    agents: { helper: { role: 'wide', tools: ['records_query', 'mail'] } },
    tools: [{ name: 'mail', inputSchema: { type: 'object' }, declaration: { requires: ['send_external'] } }],
  });
  await (await runFor(t)).call('Bash', PUSH);
  await (await runFor(t, { tools: null, agent: 'helper', invoker: 'lin' })).call('mail', {});
  const page = await open(t, 'inbox', { token });
  await sees(page, /Rule of Two.*outside content.*your data.*acts outside/);
  await sees(page, 'Only lin can decide.');
  assert.equal(await page.getByRole('article').count(), 1);
});

test('a card that runs out of time says so', async (t) => {
  const [run, page] = [await runFor(t, { approval_timeout_seconds: 1 }), await open(t)];
  const { approval_id: card } = await run.call('Bash', PUSH);
  await page.goto(`${gate.url}/#/inbox/${card}`);
  await sees(page, 'Nobody decided in time');
});

test('when a card is settled under a half-typed message, the rest of it presses nothing', async (t) => {
  const run = await runFor(t);
  const [first, second] = [await run.call('Bash', PUSH), await run.call('Bash', { command: 'rm a' })];
  const page = await open(t);
  await page.getByRole('article').nth(1).waitFor();
  await page.keyboard.type('jdwrong pro');
  await gate.api('POST', `approvals/${first.approval_id}/decision`, { decision: 'deny' });
  await sees(page, 'Already denied');
  await page.keyboard.type('ject, leave it\n');
  await page.waitForResponse('**/v1/inbox');
  assert.deepEqual((await gate.api('GET', 'inbox')).cards.map(({ id }) => id), [second.approval_id]);
});

test('a looping agent and a huge call leave room for the next card', async (t) => {
  const [looping, other] = [await runFor(t), await runFor(t)];
  await looping.call('Patch', { patch: '\n'.repeat(1_000_000), writes: ['/etc/a'], deletes: [] });
  await Promise.all(Array.from({ length: 29 }, () => looping.call('Bash', PUSH)));
  await other.call('Edit', { file_path: '/etc/app.py', old_string: '# check access\n', new_string: '# check the access' });
  const page = await open(t);
  await sees(page, 'the file’s next line joins its last one');
  await sees(page, '1,000,000 characters: open to read');
  await sees(page, '25 more cards wait');
});
