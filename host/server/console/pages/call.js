// A call as its approver sees it: what it touches, its edits, every argument, and where values came from.

/** @import { Api, Child, Facts } from '../types.js' */
import { h } from '../dom.js';
import { count, plural } from '../format.js';
import { hasUnseen } from '../text.js';
import { disclosure, notice } from '../view.js';
import { badge, code, diff, muted, pairs, unifiedDiff } from '../widgets.js';

const ACCESS = { read: 'Reads', write: 'Writes', delete: 'Deletes', unknown: 'May use' };
const SIGNS = { kept: ' ', removed: '-', added: '+' };
/** @type {Record<string, string>} */
const EFFECTS = {
  run: 'runs code',
  run_input: 'runs its input',
  network: 'network',
  environment: 'shows the environment',
  privilege: 'as another user',
  change: 'changes state',
  unknown: 'not known',
  delete: 'deletes',
};
/** @type {Record<Api['ValueOrigin'], [string, string]>} */
const ORIGINS = {
  intent: ['good', 'From the user'],
  trusted: ['good', 'Trusted field'],
  untrusted: ['bad', 'Untrusted'],
  nowhere: ['warn', 'No source'],
};
const ORIGINS_SHOWN = 12;
/** A longer text scrolls, and says how long it is. */
const LINES_SHOWN = 24;
const CHARACTERS_SHOWN = 1500;
/** Drawing more than this unasked would hold up the whole inbox. */
const CHARACTERS_DRAWN = 100_000;
const PARTS_DRAWN = 1000;

/** @param {Facts['commands'][number]} command */
function commandLine({ words, variables, effects }) {
  const all = [...variables.map(({ name, value }) => `${name}=${value}`), ...words];
  return h('div', { class: 'row' },
    h('span', { class: 'words' }, all.map((part) => code(part || '""'))),
    effects.filter((effect) => effect in EFFECTS).map((effect) => badge('warn', EFFECTS[effect])));
}

/** @param {Facts['paths'][number]} fact */
function pathLine(fact) {
  return h('div', { class: 'row' },
    code(fact.path),
    fact.recursive && muted('and all beneath it'),
    fact.through?.length ? muted('by way of ', fact.through.map((link) => code(link))) : null,
    fact.secret && badge('bad', 'secret'),
    fact.protected && badge('bad', 'protected'),
    !fact.workspace && badge('warn', 'outside the workspace'));
}

/** @param {Facts} facts @param {string | null | undefined} directory */
function touches(facts, directory) {
  const parts = facts.commands.reduce((sum, each) => sum + 1 + each.words.length + each.variables.length, facts.paths.length + facts.urls.length);
  if (parts > PARTS_DRAWN || JSON.stringify(facts).length > CHARACTERS_DRAWN) return notice('warn', 'It touches too much to list here.');
  /** @type {[Child, Child][]} */
  const paths = Object.entries(ACCESS).map(([access, label]) => [label, facts.paths.filter((fact) => fact.access === access).map(pathLine)]);
  return h('div', { class: 'touches in-order' }, pairs([
    ['Runs', facts.commands.filter((command) => command.words.length || command.variables.length).map(commandLine)],
    ['In', directory && code(directory)],
    ...paths,
    ['Reaches', facts.urls.map(({ host, url }) => h('div', { class: 'row' }, h('strong', {}, code(host)), muted(url)))],
  ]));
}

/** @param {string} text @param {Child} content */
function bounded(text, content) {
  const lines = text.split('\n').length;
  if (lines <= LINES_SHOWN && text.length <= CHARACTERS_SHOWN) return content;
  return [h('div', { class: 'long', tabindex: 0 }, content), badge('warn', `${plural(lines, 'line')}, ${count(text.length)} characters: scroll to read all`)];
}

/** @param {Api['Argument']} argument @returns {[Child, Child]} */
function argument({ name, text, is_string: isString }) {
  if (text.length > CHARACTERS_DRAWN) {
    return [code(name), disclosure(badge('warn', `${count(text.length)} characters: open to read`), () => bounded(text, h('pre', {}, text)))];
  }
  const isPatch = isString && name === 'patch' && text.split('\n').length <= PARTS_DRAWN;
  // Quoted, where the bare text could pass for another type or hide its ends.
  const isQuoted = isString && /^$|^\s|[ \t]$|^(true|false|null)$|^[-\d[{"]/.test(text);
  const content = isPatch ? unifiedDiff(text.split('\n')) : h('pre', { class: isQuoted ? 'quoted' : isString ? '' : 'json' }, text);
  return [code(name), bounded(text, content)];
}

/** @param {Api['TextEdit']} edit */
function edit({ lines }) {
  const [before, after] = ['added', 'removed'].map((other) => lines.findLast(({ change }) => change !== other)?.text.endsWith('\n'));
  const shown = lines.map(({ change, text }) => ({ sign: SIGNS[change], text: text.replace(/\n$/, '') }));
  return [
    bounded(lines.map(({ text }) => text).join(''), diff(shown)),
    before === true && after === false && notice('warn', 'The new text drops the final line end, so the file’s next line joins its last one.'),
    before === false && after === true && notice('warn', 'The new text adds a final line end, so the rest of that line starts a new one.'),
  ];
}

/** @param {Api['Provenance']} told */
function originLine({ value, origin, summary }) {
  const [tone, label] = ORIGINS[origin];
  return h('li', {}, badge(tone, label), ' ', code(value), ' ', summary);
}

/** Where each value that a policy asked about came from. The server puts the least trustworthy first. @param {Api['Provenance'][]} all */
export function origins(all) {
  const list = (/** @type {Api['Provenance'][]} */ some) => h('ul', { class: 'origins in-order', 'aria-label': 'Origins' }, some.map(originLine));
  const rest = all.slice(ORIGINS_SHOWN);
  return all.length > 0 && [list(all.slice(0, ORIGINS_SHOWN)), rest.length > 0 && disclosure(plural(rest.length, 'more value'), () => list(rest))];
}

/** @param {Api['Briefing']} briefing */
export function callOf({ arguments: all, edits, facts: given, directory, card }) {
  if (!all) return notice('plain', 'This call’s arguments are no longer kept.');
  const facts = /** @type {Facts | null} */ (/** @type {unknown} */ (given));
  const [inEdits, rest] = [true, false].map((wanted) => all.filter((each) => each.is_in_edits === wanted));
  return [
    all.some(({ name, text }) => hasUnseen(name + text.replaceAll('\r\n', ''))) &&
      notice('warn', 'The arguments hold invisible or direction-changing characters. Each is spelled out where it stands.'),
    facts?.opaque && notice('warn', `This may do more than is shown: ${facts.opaque}`),
    all.length ? h('div', { class: facts ? 'arguments in-order' : 'arguments' }, pairs(rest.map(argument))) : muted('It has no arguments.'),
    edits.map(edit),
    inEdits.length > 0 && disclosure('The edit as it was sent', () => h('div', { class: 'arguments in-order' }, pairs(inEdits.map(argument)))),
    origins(card.origins ?? []),
    facts && touches(facts, directory),
  ];
}
