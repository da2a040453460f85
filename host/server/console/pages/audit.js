/** @import { Api, AuditEntry, View } from '../types.js' */
import { at, download, get, getIfAny, request, withQuery } from '../api.js';
import { h } from '../dom.js';
import { count, day, words } from '../format.js';
import { action, disclosure, form, later, show } from '../view.js';
import { code, empty, field, hash, heading, muted, note, pagedTable, pairs, panel, select, table, time } from '../widgets.js';
import { runTable } from './runs.js';

const ENTRIES_IN_A_PAGE = 25;

async function checkpoint() {
  const [text, { key }] = await Promise.all([request('v1/audit/checkpoint').then((answer) => answer.text()), get('v1/audit/key')]);
  const [origin, size, root] = text.split('\n');
  return [
    pairs([['Log', hash(origin)], ['Entries', count(Number(size))], ['Root', hash(root)], ['Key', hash(key)]]),
    disclosure('The signed note', () => h('pre', {}, text)),
    action('Save the checkpoint', () => download('v1/audit/checkpoint', 'checkpoint.txt')),
  ];
}

/** @param {View} view */
function exporting({ can, me }) {
  /** @param {string} date @param {number} days */
  function midnight(date, days) {
    const start = new Date(`${date}T00:00`);
    return date && start.setDate(start.getDate() + days);
  }
  const save = (/** @type {Record<string, string>} */ { from, to, evidence = 'false' }) =>
    download(withQuery('v1/audit/export', { from_ms: midnight(from, 0), to_ms: midnight(to, 1), evidence }), `${me.tenant}-${day(Date.now())}.jsonl`);
  return [
    form('Export', save,
      field('Runs with an event from', h('input', { type: 'date', name: 'from' }), 'grow'),
      field('Through', h('input', { type: 'date', name: 'to' }), 'grow'),
      can('auditor') && field('Evidence', select('evidence', [['true', 'Included'], ['false', 'Left out']]), 'grow')),
    note('With no dates, it holds the whole tenant. A replay needs the evidence. Check it offline, with a key that you already had: ', code('lockgate audit verify FILE --key KEY')),
  ];
}

/** @param {string} given @param {View} view */
async function byHash(given, { can }) {
  const hex = given.trim().toLowerCase().replace(/^sha256:/, '');
  if (!/^[\da-f]{8,64}$/.test(hex)) throw new Error('a policy hash is 64 hex digits; its first 8 will do');
  const digest = `sha256:${hex}`;
  /** @type {Api['BundleRef'] | null} */
  const bundle = hex.length === 64 && can('auditor') ? await getIfAny(at`v1/bundles/${digest}/reference`) : null;
  return [
    bundle && h('p', {}, 'It is ', h('a', { href: at`#/policies/${bundle.name}?version=${digest}` }, `a version of ${bundle.name}`), ', whose history says who activated it, and when.'),
    await runTable({ policy: digest }, empty('No run froze that hash')),
  ];
}

/** @param {AuditEntry} entry */
function changeOf(entry) {
  const [before, after] = [entry.old, entry.new].map((side) => /** @type {Record<string, unknown>} */ (Object(side ?? {})));
  const text = (/** @type {unknown} */ value) => (value === undefined ? muted('none') : hash(JSON.stringify(value)));
  const changed = Object.keys({ ...before, ...after }).filter((key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]));
  const verb = entry.old ? (entry.new ? 'Changed' : 'Removed') : 'Added';
  const isPush = entry.kind === 'push';
  return disclosure([isPush ? `Pushed ${entry.old ? 'again ' : ''}a version of ` : `${verb} ${words(entry.kind)} `, hash(entry.name)], () => [
    changed.length
      ? table(['Field', 'Old', 'New'], changed.map((key) => [key, text(before[key]), text(after[key])]))
      : note(isPush ? 'Nothing about it changed.' : 'Only its secret or its URL changed.'),
    pairs([['Version', isPush && hash(String(after.digest))], ['Entry’s hash', hash(entry.hash)]]),
  ]);
}

function log() {
  return pagedTable(['Entry', 'When', 'By', 'Change'], note('It is empty.'), async (before = Number.MAX_SAFE_INTEGER) => {
    /** @type {{events: AuditEntry[], next: number | null}} */
    const { events, next } = await get(at`v1/audit/log?before=${Number(before)}&limit=${ENTRIES_IN_A_PAGE}`);
    return { rows: events.map((entry) => [entry.seq, time(entry.at_ms), entry.by, changeOf(entry)]), next: next === 1 ? null : next };
  });
}

/** @param {View} view */
export function audit(view) {
  const found = h('div', { class: 'stack' });
  const digest = h('input', { name: 'digest', required: true, placeholder: 'sha256:…', spellcheck: 'false', autocapitalize: 'none' });
  return [
    heading('Audit', 'Every decision and every change is in a signed log, which can be verified offline.'),
    h('div', { class: 'columns' }, panel('Latest checkpoint', later(checkpoint)), panel('Export', exporting(view))),
    panel('Find runs by policy hash', form('Search', (given) => show(found, () => byHash(given.digest, view)), field('Policy hash', digest, 'grow')), found),
    view.can('auditor') && panel('Log of changes', later(log)),
  ];
}
