// Tables, origins and results: on a card, in a run's timeline, in the playground and in a backtest.

import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';

import { press, sees, texts, useConsole } from './support.mjs';

const { gate, open } = useConsole();
const ACCOUNT = 'DE89370400440532013000';
const BILL = `Pay ${ACCOUNT}, or use the card 4111 1111 1111 1111.`;
const TOOLS = [
  { name: 'pay', inputSchema: { type: 'object', properties: { to: { type: 'string' } }, required: ['to'] } },
  { name: 'read_file', inputSchema: { type: 'object', properties: { path: { type: 'string' } } }, declaration: { read_only: true } },
];
const RULES = `rules:
  - {name: sanctioned, verdict: deny, tool: pay, arguments: {to: {in_table: sanctioned}}}
  - {name: stranger, verdict: ask, tool: pay, arguments: {to: {origin: [untrusted, nowhere]}}}
  - {name: rest, verdict: allow, tool: [pay, read_file]}
`;
const REDACTION = 'results:\n  - {name: cards, verdict: redact, tool: read_file, detectors: [card_number]}\n';

function push(name, rules, ...flags) {
  const dir = `${gate.dir}/${name}`;
  mkdirSync(dir, { recursive: true });
  writeFileSync(`${dir}/bundle.toml`, `name = "${name}"\ntables = ["sanctioned"]\n[[policy]]\nname = "rules"\nmodule = "builtin:rules"\nsettings = "rules.yaml"\n`);
  writeFileSync(`${dir}/rules.yaml`, rules);
  writeFileSync(`${dir}/tools.json`, JSON.stringify(TOOLS));
  writeFileSync(`${dir}/sanctioned.csv`, 'account\nbanned-1\n');
  gate.cli('data', 'put', 'sanctioned', `${dir}/sanctioned.csv`);
  return gate.cli('bundle', 'push', dir, ...flags).match(/sha256:\w{64}/)[0];
}

async function runThatReadABill(bundle, path) {
  push(bundle, RULES + REDACTION, '--activate');
  const run = await gate.run({ bundle, tools: TOOLS });
  const { tool_call_id: id } = await run.call('read_file', { path });
  await gate.api('POST', `runs/${run.id}/calls/${id}/result`, { tool: 'read_file', arguments: { path }, result: BILL });
  return run;
}

test('a card says as text where an account came from, and the timeline what came of a result', async (t) => {
  const run = await runThatReadABill('cards', '<b>bill</b>.txt');
  const { approval_id: card } = await run.call('pay', { to: ACCOUNT });
  const page = await open(t, `inbox/${card}`);
  const origins = page.getByRole('list', { name: 'Origins' });
  await sees(origins, 'appears only in');
  assert.match((await texts(origins))[0], new RegExp(`^Untrusted ${ACCOUNT} appears only in .*<b>bill</b>\\.txt`));
  assert.equal(await origins.locator('b').count(), 0);

  await page.goto(`${gate.url}/#/runs/${run.id}`);
  const lines = page.locator('.timeline > li');
  const [read, paid] = ['read_file', 'stranger'].map((text) => lines.filter({ hasText: text }));
  await sees(read, 'Redact');
  assert.match((await texts(read))[0], /read_file Allow .* result Redact cards$/);
  await paid.locator('summary').first().click();
  await paid.getByText('Arguments, from the evidence').click();
  await sees(paid, 'absent');
});

test('the playground reads live tables, takes intent and earlier calls, and screens a result', async (t) => {
  await runThatReadABill('trial', 'bill.txt');
  const page = await open(t, 'playground');
  await page.getByLabel('Bundle').selectOption('trial');
  await page.locator('#known-tools option[value=pay]').waitFor({ state: 'attached' });
  const attempt = async (tool, given, expected) => {
    await page.getByLabel('Tool', { exact: true }).fill(tool);
    await page.getByLabel('Arguments').click();
    await page.getByLabel('Arguments').fill(JSON.stringify(given));
    await press(page, 'Try it');
    await sees(page.locator('.columns > :last-child'), expected);
  };
  await attempt('pay', { to: 'banned-1' }, 'sanctioned');
  await page.getByLabel('Earlier calls').fill(JSON.stringify({ tool: 'read_file', arguments: { path: 'bill.txt' }, result: BILL }));
  await attempt('pay', { to: ACCOUNT }, /appears only in .*bill\.txt/);
  await page.getByLabel('The user’s words').fill(`Please pay ${ACCOUNT}`);
  await attempt('pay', { to: ACCOUNT }, 'From the user');
  await page.getByLabel('What the tool returns').fill(BILL);
  await attempt('read_file', { path: 'bill.txt' }, 'use the card [redacted: cards]');
});

test('a backtest shows a result that a candidate would no longer redact', async (t) => {
  await runThatReadABill('tested', 'bill.txt');
  const page = await open(t, `policies/tested?version=${push('tested', RULES)}`);
  await press(page, 'Run backtest');
  await sees(page, '1 call and 1 result in 1 run');
  const changed = page.getByRole('row').filter({ hasText: 'more permissive' });
  assert.match((await texts(changed))[0], /^read_file more permissive Redact cards Pass 1 /);
});
