/** @import { Api, Tool, View } from '../types.js' */
import { at, get, getIfAny, send } from '../api.js';
import { fill, h } from '../dom.js';
import { sentence, words } from '../format.js';
import { causeOf, form, notice, show } from '../view.js';
import { badge, code, empty, field, heading, muted, note, pairs, panel, prose, row, select, shortHash, stateBadge, tag } from '../widgets.js';
import { origins } from './call.js';

const STAGES = ['budget', 'frozen_set', 'schema', 'trust_tier', 'policy', 'review'];
/** @type {Record<string, unknown>} */
const BLANKS = { number: 0, integer: 0, boolean: false, array: [], object: {} };

/** Its required arguments, blank. @param {Tool} tool */
function skeleton({ inputSchema: schema }) {
  const names = Array.isArray(schema?.required) ? schema.required.map(String) : [];
  return JSON.stringify(Object.fromEntries(names.map((name) => [name, BLANKS[String(schema?.properties?.[name]?.type)] ?? ''])), null, 2);
}

/** It goes on as text, so that a large number or a repeated key reaches the gate as written. @param {string} label @param {string} text */
function checkedJson(label, text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${label} are not JSON. ${causeOf(error)}`, { cause: error });
  }
  return text;
}

/** The array, out of a whole tool set if that was pasted. @param {string} text */
function toolsIn(text) {
  if (text.startsWith('builtin:')) return JSON.stringify(text);
  const given = JSON.parse(checkedJson('The tools', text));
  return Array.isArray(given) ? text : JSON.stringify(given?.tools ?? given);
}

/** @param {Api['Step']} step */
function step({ stage, policy, answer, reason }) {
  return h('li', { class: answer === 'not reached' && 'muted' },
    h('span', { class: 'number' }, STAGES.indexOf(stage) + 1),
    h('div', {},
      row(h('strong', {}, sentence(words(stage))), policy && code(policy), answer === 'passed' ? badge('plain', 'Passed') : answer === 'not reached' ? answer : stateBadge(answer)),
      reason && h('p', {}, prose(reason.message), ' ', tag(reason.code))));
}

/** @param {Api['ScreenedResult']} screened @param {Api['Step'][]} steps */
function screening({ verdict, codes, shown }, steps) {
  return [
    h('h2', {}, 'The result ', stateBadge(verdict), ' ', codes.map(tag)),
    steps.length > 0 ? h('ol', { class: 'steps' }, steps.map(step)) : note('No policy screened it.'),
    typeof shown === 'string' && pairs([['The agent sees', h('div', { class: 'long', tabindex: 0 }, h('pre', {}, shown))]]),
  ];
}

/** @param {Api['Tried']} tried @param {boolean} hasResult */
function answers({ verdict, original_verdict: original, bundle, steps, earlier, origins: told, result, result_steps: resultSteps }, hasResult) {
  const didNotRun = earlier.flatMap((each, index) => (each === 'allow' ? [] : [index + 1]));
  return [
    h('h2', {}, original && [stateBadge(original), ' → '], stateBadge(verdict), ' ', muted(`${bundle.name} at `, shortHash(bundle.digest))),
    didNotRun.map((number) => notice('warn', `Earlier call ${number} was not allowed, so its result does not count.`)),
    h('ol', { class: 'steps' }, steps.map(step)),
    origins(told),
    result ? screening(result, resultSteps) : hasResult && note('The call cannot run, so its result was not screened.'),
  ];
}

/** @param {View} view */
export async function playground({ query }) {
  const about = heading('Playground', 'Try a call on one bundle, with its counters at zero and the tables as they are now. Nothing is recorded, and nothing runs.');
  /** @type {Api['BundleList']} */
  const { bundles } = await get('v1/bundles');
  const wanted = query.get('bundle')?.match(/^sha256:[\da-f]{64}$/)?.[0];
  /** @type {[string, string][]} */
  const options = bundles.filter(({ digest }) => digest).map(({ name }) => [name, name]);
  if (wanted) options.unshift([wanted, `${(await get(at`v1/bundles/${wanted}/reference`)).name} at ${wanted.slice(7, 19)}`]);
  if (!options.length) return [about, empty('No policy to try', 'Ship one with ', code('lockgate bundle push DIR --activate'), '.')];

  const [bundle, known, hint] = [select('bundle', options), h('datalist', { id: 'known-tools' }), h('div', { class: 'whole' })];
  const tool = h('input', { name: 'tool', list: known.id, required: true, autocomplete: 'off', autocapitalize: 'none' });
  const input = h('textarea', { name: 'arguments', rows: 7, spellcheck: 'false' });
  const answer = panel(null, empty('No call yet', 'Each stage’s and each policy’s answer appears here.'));
  /** @type {Tool[]} */
  let tools = [];
  const prefill = () => tools.filter(({ name }) => name === tool.value).forEach((found) => (input.value = skeleton(found)));
  async function loadTools() {
    tools = (await getIfAny(at`v1/bundles/${bundle.value}/tools`))?.tools ?? [];
    fill(known, tools.map(({ name }) => h('option', { value: name })));
    [tool.value, input.value] = [tools[0]?.name ?? '', '{}'];
    prefill();
    return !tools.length && note('This bundle has no tests, and no run to take tools from. Give a tool set below.');
  }
  bundle.addEventListener('change', () => show(hint, loadTools));
  tool.addEventListener('change', prefill);
  await show(hint, loadTools);

  const attempt = (/** @type {Record<string, string>} */ given) => show(answer, async () => {
    const options = { tool: given.tool, trust_tier: given.tier, autonomous: given.mode === 'autonomous', confined: given.commands === 'confined', workspace: given.workspace || null,
      intent: given.intent || null, result: given.result || undefined, failed: given.outcome === 'failed' };
    const members = [JSON.stringify(options).slice(1, -1), `"arguments":${checkedJson('The arguments', given.arguments.trim() || '{}')}`];
    if (given.tools.trim()) members.push(`"tools":${toolsIn(given.tools.trim())}`);
    const earlier = given.earlier.split('\n').filter((line) => line.trim()).map((line) => checkedJson('The earlier calls', line));
    members.push(`"earlier":[${earlier.join(',')}]`);
    return answers(await send('POST', at`v1/bundles/${given.bundle}/try`, `{${members.join(',')}}`), Boolean(options.result) || options.failed);
  });
  return [about, h('div', { class: 'columns' },
    panel(null, form('Try it', attempt,
      field('Bundle', bundle, 'grow'),
      field('Tool', tool, 'grow'),
      known,
      field('Arguments', input, 'whole'),
      field('Tier', select('tier', [['standard', 'Standard'], ['read_only', 'Read only']]), 'grow'),
      field('Mode', select('mode', [['attended', 'Attended'], ['autonomous', 'Autonomous']]), 'grow'),
      field('Commands', select('commands', [['unconfined', 'Not confined'], ['confined', 'Confined']]), 'grow'),
      field('Workspace', h('input', { name: 'workspace', value: '/workspace', autocapitalize: 'none' }), 'grow'),
      field('The user’s words', h('textarea', { name: 'intent', rows: 2 }), 'whole'),
      field('Earlier calls, one a line', h('textarea', { name: 'earlier', rows: 2, spellcheck: 'false', placeholder: '{"tool": "find_order", "arguments": {…}, "result": {…}}' }), 'whole'),
      field('What the tool returns', h('textarea', { name: 'result', rows: 2, spellcheck: 'false', placeholder: 'Text or JSON, to be screened' }), 'whole'),
      field('Outcome', select('outcome', [['succeeded', 'It succeeds'], ['failed', 'It fails']]), 'grow'),
      hint,
      field('Another tool set', h('textarea', { name: 'tools', rows: 2, spellcheck: 'false', placeholder: 'builtin:coding, or JSON' }), 'whole'))),
    answer)];
}
