// The publish review: what each agent could ever hold.

/** @import { Api } from '../types.js' */
import { h } from '../dom.js';
import { sentence } from '../format.js';
import { notice } from '../view.js';
import { badge, code, muted, note, pairs, panel, prose, row, table, tag } from '../widgets.js';

/** @type {Record<Api['Mark'], string>} */
export const MARKS = { outside_content: 'Outside content', your_data: 'Your data', acts_outside: 'Acts outside' };

/** @param {Api['Answerer']} who */
function asked(who) {
  return typeof who === 'object' ? `asks the webhook ${who.external}` : who === 'user' ? 'asks its user' : 'asks an approver';
}

/** @param {Api['PermissionReview']} review */
function permission({ permission: name, words, limit, asks }) {
  const limits = [...(limit.hosts ?? []), ...(limit.paths ?? []), ...(limit.connections ?? [])];
  return h('li', {}, row(words, limits.length > 0 && [muted('only'), limits.map((each) => code(each))], asks && badge('warn', asked(asks)), tag(name)));
}

/** @param {Api['AgentReview']} agent */
function agentPanel({ name, role, permissions, marks, unusable_tools: unusable }) {
  const mark = (/** @type {[string, string]} */ [key, label]) => {
    const from = marks.find((each) => each.mark === key)?.from;
    return h('div', { class: from ? `mark ${marks.length === 3 ? 'bad' : 'accent'}` : 'mark' },
      h('strong', {}, label),
      from ? from.map((why) => h('p', {}, prose(sentence(why)))) : h('p', {}, 'Not held'));
  };
  return panel([name, ' ', muted(`role ${role}`), ' ', badge(marks.length === 3 ? 'bad' : 'good', `${marks.length} of 3 marks`)],
    h('div', { class: 'marks' }, Object.entries(MARKS).map(mark)),
    pairs([
      ['It may', permissions.length ? h('ul', {}, permissions.map(permission)) : note('do nothing that needs a permission')],
      ['It cannot use', unusable.length > 0 && row(unusable.map(tag))],
    ]));
}

/** @param {Api['Review']} review */
export function reviewOf({ agents, indexes, problems, warnings }) {
  return [
    problems.map((problem) => notice('bad', h('p', { class: 'lines' }, prose(problem)))),
    warnings.map((warning) => notice('warn', prose(warning))),
    agents.map(agentPanel),
    indexes.length > 0 && panel('Indexes', table(['Index', 'Trusted', 'Public', 'Searching it adds'], indexes.map((index) => [
      index.name,
      index.trusted ? 'yes' : 'no',
      index.public ? 'yes' : 'no',
      index.marks.map((each) => MARKS[each]).join(', ') || muted('no mark'),
    ]))),
  ];
}
