import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { PHONE, press, scrollsSideways, sees, texts, useConsole } from './support.mjs';

const { gate, open, visit } = useConsole({}, ['serve']);
const MARKUP = '<img src=x onerror=alert(1)>';

/** A run whose every call asks, and offers the rules in its arguments. */
async function runIn(t, workspace) {
  const dir = `${gate.dir}/bundle`;
  mkdirSync(dir, { recursive: true });
  writeFileSync(`${dir}/bundle.toml`, 'name = "offering"\n[[policy]]\nname = "offer"\nmodule = "builtin:rego"\nsettings = "policy.rego"\n');
  writeFileSync(`${dir}/policy.rego`, 'package p\nimport rego.v1\nask contains {"remember": input.arguments.rules}\n');
  gate.cli('bundle', 'push', dir, '--activate');
  const run = await gate.run({ bundle: 'offering', tools: [{ name: 'sh', inputSchema: {} }], workspace, hand_over: true });
  t.after(run.end);
  return { ...run, ask: (rules, more) => run.call('sh', { rules }, more) };
}

const codeOf = async (decision) => (await decision).reason.code;

async function photograph(page, name) {
  if (process.env.LOCKGATE_SCREENSHOTS) await page.screenshot({ path: `${process.env.LOCKGATE_SCREENSHOTS}/${name}.png`, fullPage: true });
}

test('a card shows its exact rules, which hold for the project until they are removed', async (t) => {
  const [run, page] = [await runIn(t, '/shop'), await open(t, 'inbox')];
  const waiting = run.ask(['gh pr view', MARKUP], { wait: 60 });
  const card = page.getByRole('article');
  await sees(card, 'in /shop, for runs that admin creates');
  assert.deepEqual(await texts(card.locator('.offer li')), [MARKUP, 'gh pr view']);
  await photograph(page, 'card-with-rules');
  await press(card, 'Always in this project');
  await sees(card, 'It is remembered in /shop');
  assert.equal(await codeOf(waiting), 'approved');
  const later = await runIn(t, '/shop');
  assert.equal(await codeOf(later.ask(['gh pr view'])), 'remembered');

  await page.getByRole('link', { name: 'Remembered' }).click();
  await sees(page.getByRole('table').first(), MARKUP);
  await press(page.getByRole('row').filter({ hasText: 'gh pr view' }), 'Remove');
  await sees(page, 'The rule is removed');
  assert.equal(await codeOf(later.ask(['gh pr view'])), 'needs_approval');
});

test('on a phone a rule fits and is kept for the run, and typing never remembers it', async (t) => {
  const [run, rule] = [await runIn(t, '/phone'), 'a'.repeat(300)];
  const { approval_id: id } = await run.ask([rule]);
  const page = await open(t, `inbox/${id}`, PHONE);
  const button = page.getByRole('button', { name: 'For the rest of this run' });
  for (const key of ['Enter', 'Space']) await button.press(key);
  assert.equal(await scrollsSideways(page), false);
  assert.equal((await gate.api('GET', `approvals/${id}`)).status, 'pending');
  await photograph(page, 'card-with-rules-narrow');
  await button.tap();
  await sees(page, 'It is remembered for the rest of');
  assert.equal(await codeOf(run.ask([rule])), 'remembered');
  assert.equal(await codeOf((await runIn(t, '/phone')).ask([rule])), 'needs_approval');
});

test('a card that offers no rule has no way to remember it', async (t) => {
  const { approval_id: id } = await (await runIn(t, '/plain')).ask([]);
  const page = await open(t, `inbox/${id}`);
  await press(page, 'Approve', { trial: true });
  assert.equal(await page.getByRole('button', { name: /this (run|project)/ }).count(), 0);
});

test('`lockgate console` signs in, and a suggestion from the user’s answer is accepted', async (t) => {
  const run = await runIn(t, '/suggested');
  const { tool_call_id: call } = await run.ask(['mise run test'], { hand_over: true });
  await gate.api('POST', `runs/${run.id}/calls/${call}/answer`, { decision: 'approve' }, run.token);
  const page = await visit(t, gate.cli('console').trim());
  await page.getByRole('link', { name: 'Remembered' }).click();
  await sees(page, 'mise run test');
  await photograph(page, 'remembered');
  await press(page.getByRole('row').filter({ hasText: 'mise run test' }), 'For the project');
  await sees(page.getByRole('dialog'), 'mise run test');
  await press(page.getByRole('dialog'), 'Remember');
  await sees(page, 'The rule is remembered');
  assert.equal(await codeOf(run.ask(['mise run test'])), 'remembered');

  await page.goto(`${gate.url}/#/runs/${run.id}`);
  await sees(page, 'the agent’s user approved it');
  await photograph(page, 'run-with-answer');
});
