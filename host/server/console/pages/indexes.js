/** @import { Api, View } from '../types.js' */
import { at, get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { action, confirmed, form, later, toast } from '../view.js';
import { badge, code, empty, field, heading, muted, note, panel, select, table } from '../widgets.js';
import { MARKS } from './review.js';

/** @type {[string, string][]} */
const SOURCES = [['upload', 'Uploaded files'], ['crawl', 'A crawl'], ['crawl with login', 'A crawl with a login'], ['connection', 'A connection']];

/** @param {string} index */
async function whoListsIt(index) {
  /** @type {[Api['Named_Loop'][], Api['Named_StoredAgent'][]]} */
  const [names, agents] = await Promise.all([getAll('v1/loops'), getAll('v1/agents')]);
  /** @type {Api['PublishedLoop'][]} */
  const loops = await Promise.all(names.map(({ name }) => get(at`v1/loops/${name}`)));
  const users = [
    ...loops.filter(({ review }) => review.indexes.some(({ name }) => name === index)).map(({ name }) => `the loop ${name}`),
    ...agents.filter(({ agent }) => agent.indexes?.includes(index)).map(({ name }) => `the agent ${name}`),
  ];
  return note(users.length ? `It is listed by ${users.join(', ')}.` : 'No loop or agent lists it yet.');
}

/** @param {Api['Named_Index']} index @param {View} view */
async function changeTrust({ name, source, login, trusted }, { reload }) {
  const effects = trusted
    ? ['Searching it brings outside content in again, at once, in live runs too.',
      'A loop’s run that then holds all three marks is refused this index, and whatever acts outside.',
      'To trust it again, each loop must be published again.']
    : ['Searching it will no longer count as outside content, and its answers will be marked trusted.',
      'An agent could then search it, touch your data and act outside, with no warning. Whoever can get text into it can steer that agent.',
      'It counts from each loop’s next publish, and in members’ new runs. The audit log records it under your name.'];
  const yes = trusted ? 'Stop trusting' : 'Trust it';
  const about = [h('ul', { class: 'bullets' }, effects.map((effect) => h('li', {}, effect))), later(() => whoListsIt(name))];
  if (!(await confirmed(trusted ? `Stop trusting ${name}?` : `Trust ${name}?`, about, yes))) return;
  // Another owner may have changed it since this page was drawn.
  await send('PATCH', at`v1/indexes/${name}`, { trusted: !trusted, expect: { source, login, trusted } }).finally(reload);
  toast('good', `${name} is ${trusted ? 'no longer' : 'now'} trusted.`);
}

/** @param {View} view */
export async function indexes(view) {
  /** @type {Api['Named_Index'][]} */
  const all = await getAll('v1/indexes');
  async function add(/** @type {Record<string, string>} */ { name, source }) {
    await send('PATCH', at`v1/indexes/${name}`, { source: source.split(' ')[0], login: source.endsWith('login'), expect: null });
    view.reload();
  }
  const cells = (/** @type {Api['Named_Index']} */ index) => [
    code(index.name),
    SOURCES.find(([key]) => key === (index.source === 'crawl' && index.login ? 'crawl with login' : index.source))?.[1],
    index.trusted ? badge('good', 'Trusted') : badge('plain', 'Untrusted'),
    [!index.trusted && MARKS.outside_content, !index.public && MARKS.your_data].filter(Boolean).join(', ') || muted('no mark'),
    view.can() && action(index.trusted ? 'Stop trusting' : 'Mark trusted', () => changeTrust(index, view)),
  ];
  const name = h('input', { name: 'name', required: true, pattern: '[A-Za-z0-9][\\w.\\-]*', title: 'Letters, digits, dots, dashes and underscores', autocapitalize: 'none' });
  return [
    heading('Indexes', 'Sets of documents that agents search. Your platform keeps them, and Lockgate keeps their marks.'),
    panel(null, all.length
      ? table(['Index', 'Source', 'Trust', 'Searching it adds', ''], all.map(cells))
      : empty('No index is marked', 'One that is not listed here counts as private and untrusted.')),
    view.can() && panel('Add an index', form('Add', add, field('Name', name, 'grow'), field('Source', select('source', SOURCES)))),
  ];
}
