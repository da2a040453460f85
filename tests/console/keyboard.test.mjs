import assert from 'node:assert/strict';
import { test } from 'node:test';

import { sees, useConsole } from './support.mjs';

const { gate, open } = useConsole();
const PUSH = { command: 'git push' };
const APPROVE = 'Control+Shift+Enter';
const SEED = Number(process.env.LOCKGATE_TEST_SEED ?? 7);
const REPORTED = 'No, just make a backup first';
/** Rich in the letters that are commands, and in the keys that press a button or move the focus. */
const WORDS = ['a', 'A', 'ja', 'ka', 'ok,', 'just', 'make', 'backup', 'Jakarta', 'ask', 'dad', 'no', 'approve', 'y', 'data.', 'ą', '', '\n', '\t', '\t\t'];
/** How people end a message, here and in chat programs. */
const ENDINGS = ['Enter', 'Space', 'Shift+Enter', 'Control+Enter', 'Meta+Enter', 'Alt+Enter', 'NumpadEnter'];

/** The Lehmer generator, so that a failure can be repeated. */
function picker(seed) {
  let state = seed;
  return (items) => items[(state = (state * 48_271) % 2_147_483_647) % items.length];
}

/** Two cards, of which the page shows both or only the first. */
async function cardsOn(t, page, isAlone) {
  const run = await gate.run();
  t.after(run.end);
  const ids = [(await run.call('Bash', PUSH)).approval_id, (await run.call('Bash', { command: 'rm a' })).approval_id];
  await page.goto(`${gate.url}/#/inbox${isAlone ? `/${ids[0]}` : ''}`);
  await page.getByLabel(`Card ${ids[isAlone ? 0 : 1]}`).waitFor();
  return { run, ids, first: page.getByLabel(`Card ${ids[0]}`) };
}

const statusOf = async (id) => (await gate.api('GET', `approvals/${id}`)).status;

for (const isAlone of [true, false]) {
  test(`no typed sentence approves anything, wherever the focus is ${isAlone ? 'on a card’s own page' : 'in the inbox'}`, async (t) => {
    const [page, pick, approvals] = [await open(t, 'overview'), picker(SEED + Number(isAlone)), []];
    // No answer reaches the server, so that the same cards can be tried again and again. Nor does a sign-out.
    await page.route('**/decision', (route) => {
      if (route.request().postDataJSON().decision !== 'deny') approvals.push(route.request().url());
      return route.fulfill({ status: 409, json: { detail: 'held back' } });
    });
    await page.route('**/console/session', (route) => route.abort());
    const { ids, first } = await cardsOn(t, page, isAlone);
    await page.evaluate(() => addEventListener('click', (event) => event.target.closest('a, .heading button') && (event.preventDefault(), event.stopPropagation()), true));

    async function typeEverywhere() {
      const places = await page.locator('main, main :is(a, button, input, summary, [tabindex]):visible:not(:disabled), aside a[aria-current]').all();
      for (const [index, place] of [null, ...places].entries()) {
        const random = Array.from({ length: 6 }, () => pick(WORDS)).join(' ');
        for (const [text, ending] of [[`d${REPORTED}`, 'Enter'], [random, pick(ENDINGS)], [pick(['', 'a', 'ja']), pick(ENDINGS)]]) {
          await page.keyboard.press('Escape');
          await (place ? place.focus() : page.evaluate(() => document.activeElement.blur()));
          for (const [number, part] of text.split('\t').entries()) {
            if (number) await page.keyboard.press('Tab');
            await page.keyboard.type(part);
          }
          await page.keyboard.press(ending);
          assert.deepEqual(approvals, [], `seed ${SEED}, place ${index}: ${JSON.stringify(text)} and ${ending}`);
        }
      }
      return places.length;
    }
    assert.ok((await typeEverywhere()) >= 6);
    if (!isAlone) {
      await first.focus();
      await gate.api('POST', `approvals/${ids[0]}/decision`, { decision: 'deny' });
      await sees(first, 'Already denied');
      await typeEverywhere();
    }

    // The same watch does see an approval that is meant.
    await page.waitForResponse('**/v1/inbox');
    assert.deepEqual(approvals, []);
    const last = page.getByRole('article').last();
    await last.getByLabel('Message for the agent').fill('');
    await page.keyboard.press('Escape');
    await Promise.all([page.waitForResponse('**/decision'), page.keyboard.press(APPROVE)]);
    assert.equal(approvals.length, 1);
  });
}

test('on a card’s own page, d and a sentence deny it with that sentence', async (t) => {
  const page = await open(t, 'overview');
  await cardsOn(t, page, true);
  await page.keyboard.type(`d${REPORTED}\n`);
  await sees(page, `You denied it. The agent is told: ${REPORTED}`);
});

test('a sentence that was meant for a settled card decides no other', async (t) => {
  const page = await open(t, 'overview');
  const { ids, first } = await cardsOn(t, page, false);
  await page.keyboard.press('j');
  await gate.api('POST', `approvals/${ids[0]}/decision`, { decision: 'deny' });
  await sees(first, 'Already denied');
  await page.keyboard.type(`d${REPORTED}, and do it later\n`);
  await page.waitForResponse('**/v1/inbox');
  assert.equal(await statusOf(ids[1]), 'pending');
});

test('the approving keys work on the Approve button, and not under a message', async (t) => {
  const page = await open(t, 'overview');
  const { ids, first } = await cardsOn(t, page, true);
  await page.keyboard.type('dno');
  await page.keyboard.press(APPROVE);
  await sees(first, 'first clear the message');
  for (const key of ['Backspace', 'Backspace', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await sees(first, 'To approve from the keyboard, press');
  assert.equal(await statusOf(ids[0]), 'pending');
  await page.keyboard.press(APPROVE);
  await sees(first, 'You approved it, and the call may run.');
});
