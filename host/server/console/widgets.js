// The parts that pages are made of.

/** @import { Child } from './types.js' */
import { at } from './api.js';
import { h } from './dom.js';
import { clock, day } from './format.js';
import { action } from './view.js';

/** @type {Record<string, [string, string]>} */
const ANSWERS = {
  allow: ['good', 'Allow'],
  deny: ['bad', 'Deny'],
  require_approval: ['warn', 'Ask'],
  error: ['bad', 'Error'],
  pass: ['good', 'Pass'],
  redact: ['warn', 'Redact'],
  withhold: ['bad', 'Withhold'],
  active: ['good', 'Active'],
  awaiting_approval: ['warn', 'Waiting'],
  ended: ['plain', 'Ended'],
};

/** @param {string} tone @param {Child[]} children */
export const badge = (tone, ...children) => h('span', { class: `badge ${tone}` }, children);

/** A verdict on a call or on a result, or a run's status. @param {string} word */
export function stateBadge(word) {
  const [tone, label] = ANSWERS[word] ?? ['plain', word];
  return badge(tone, label);
}

/** @param {Child[]} children */
export const code = (...children) => h('code', {}, children);
/** A name out of a list. @param {string} name */
export const tag = (name) => h('code', { class: 'tag' }, name);
/** @param {Child[]} children */
export const muted = (...children) => h('span', { class: 'muted' }, children);
/** @param {Child[]} children */
export const row = (...children) => h('div', { class: 'row' }, children);
/** @param {Child[]} children */
export const note = (...children) => h('p', { class: 'muted' }, children);

/** Backticks are how the server's sentences mark a name. @param {string} text */
export function prose(text) {
  const parts = text.split(/`([\w.:*-]{1,200})`/);
  return parts.map((part, index) => (index % 2 ? code(part) : part));
}

/** @param {Child} title @param {Child} about @param {Child[]} actions */
export function heading(title, about, ...actions) {
  return h('header', { class: 'heading' },
    h('div', {}, h('h1', {}, title), about && note(about)),
    h('div', { class: 'actions' }, actions));
}

/** @param {Child} title @param {Child[]} children */
export const panel = (title, ...children) => h('section', { class: 'panel stack' }, title && h('h2', {}, title), children);

/** @param {string} title @param {Child[]} help */
export const empty = (title, ...help) => h('div', { class: 'empty' }, h('strong', {}, title), note(help));

/** @param {number} ms */
export const time = (ms) => h('time', { datetime: new Date(ms).toISOString(), title: new Date(ms).toISOString() }, `${day(ms)} ${clock(ms)}`);

/** @param {string} text */
export const hash = (text) => h('code', { class: 'hash' }, text);

/** @param {string} digest */
export const shortHash = (digest) => h('code', { title: digest }, digest.replace('sha256:', '').slice(0, 12));

/** Ids begin with their time, so it is their ends that differ. @param {string} id */
export const runLink = (id) => h('a', { href: at`#/runs/${id}`, title: id }, code(`run_…${id.slice(-8)}`));

/** Leaves out a pair with no value. @param {[Child, Child][]} pairs */
export function pairs(pairs) {
  const given = pairs.filter(([, value]) => (Array.isArray(value) ? value.length : value || value === 0));
  return h('dl', {}, given.map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]));
}

/** On a narrow screen each row becomes a block, and each cell takes its label along. @param {string[]} labels @param {Child[]} cells */
function tableRow(labels, cells) {
  return h('tr', {}, cells.map((cell, index) => h('td', { 'data-label': labels[index] }, h('div', {}, cell))));
}

/** @param {string[]} labels @param {Child[][]} rows */
export function table(labels, rows) {
  return h('table', {},
    h('thead', {}, h('tr', {}, labels.map((label) => h('th', { scope: 'col' }, label)))),
    h('tbody', {}, rows.map((cells) => tableRow(labels, cells))));
}

/**
 * A table that grows by a page at a time.
 * @template C @param {string[]} labels @param {Child} none
 * @param {(cursor: C | undefined) => Promise<{rows: Child[][], next?: C | null}>} read
 */
export async function pagedTable(labels, none, read) {
  let page = await read(undefined);
  if (!page.rows.length) return none;
  const element = table(labels, page.rows);
  const more = action('Show more', async () => {
    page = await read(page.next ?? undefined);
    element.tBodies[0].append(...page.rows.map((cells) => tableRow(labels, cells)));
    more.hidden = !page.next;
  });
  more.hidden = !page.next;
  return [element, more];
}

/** @param {string} label @param {Child} control @param {string} [kind] */
export const field = (label, control, kind) => h('label', { class: kind }, h('span', {}, label), control);

/** @param {string} name @param {[string, string][]} options Each value and its label. @param {string | null} [chosen] */
export function select(name, options, chosen) {
  return h('select', { name }, options.map(([value, label]) => h('option', { value, selected: value === chosen }, label)));
}

/** @param {{sign: string, text: string}[]} lines A sign is `+`, `-`, `@` or a space. */
export function diff(lines) {
  /** @type {Record<string, string>} */
  const kinds = { '+': 'added', '-': 'removed', '@': 'hunk' };
  return h('div', { class: 'diff', tabindex: 0 }, lines.map(({ sign, text }) =>
    h('div', { class: kinds[sign] }, h('span', { class: 'sign' }, sign === '@' ? '' : sign), h('span', {}, text))));
}

/** @param {string[]} lines */
export function unifiedDiff(lines) {
  return diff(lines.map((line) => (/^[-+ ]/.test(line) ? { sign: line[0], text: line.slice(1) } : { sign: '@', text: line })));
}
