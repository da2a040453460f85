// The rules that answer asks in an approver's stead, and suggestions for more.

/** @import { Api, View } from '../types.js' */
import { at, get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { count, plural } from '../format.js';
import { action, confirmed, later, toast } from '../view.js';
import { code, empty, heading, muted, note, panel, row, runLink, table, time } from '../widgets.js';

/** Spaces are kept, since the rule is matched exactly. @param {string} text */
export const ruleText = (text) => h('code', { class: 'rule' }, text);

/** Where a rule holds: in the project, or with none in the run. @param {Api['Project'] | null | undefined} project @param {string} run */
export function reach(project, run) {
  return project ? ['in ', code(project.workspace), `, for runs that ${project.created_by} creates`] : ['for the rest of ', runLink(run)];
}

/** @param {Api['Suggestion'] | Api['RememberedRule']} rule */
const described = ({ text, tool, bundle, policy }) => [ruleText(text), h('div', {}, muted(`${tool} · ${bundle} / ${policy}`))];

/** @param {Api['Suggestion']} suggestion @param {Api['RuleScope']} scope @param {View} view */
async function accept(suggestion, scope, { reload }) {
  const where = reach(scope === 'project' ? suggestion.project : null, suggestion.run_id);
  if (!(await confirmed('Remember this rule?', [h('div', {}, described(suggestion)), note('Nobody will be asked about it again ', where, '.')], 'Remember'))) return;
  // A later approval in another run must not move a rule that is for this one.
  const run = scope === 'run' ? suggestion.run_id : null;
  await send('POST', 'v1/suggestions/accept', { suggestions: [suggestion.id], scope, run }).finally(reload);
  toast('good', 'The rule is remembered.');
}

/** @param {Api['RememberedRule']} rule @param {View} view */
async function remove({ id }, { reload }) {
  await send('DELETE', at`v1/remembered/${id}`).finally(reload);
  toast('good', 'The rule is removed, and its ask will come back.');
}

/** @param {View} view */
async function suggestions(view) {
  /** @type {Api['Suggestions']} */
  const { suggestions: found, answers, complete } = await get('v1/suggestions');
  if (!found.length) return empty('Nothing to suggest', 'An approved ask appears here if its policy offers a rule, and nobody has denied that.');
  const cells = (/** @type {Api['Suggestion']} */ each) => [
    described(each),
    reach(each.project, each.run_id),
    [count(each.approvals), muted(', last ', time(each.last_approved_at_ms))],
    view.can('approver') && row(
      action('For its run', () => accept(each, 'run', view)),
      each.project && action('For the project', () => accept(each, 'project', view))),
  ];
  return [table(['Rule', 'Asked', 'Approvals', ''], found.map(cells)), !complete && note(`These are the commonest of the latest ${plural(answers, 'answer')}.`)];
}

/** @param {View} view */
export async function remembered(view) {
  /** @type {Api['RememberedRule'][]} */
  const rules = await getAll('v1/remembered');
  const cells = (/** @type {Api['RememberedRule']} */ rule) => [
    [described(rule), muted(rule.id)],
    reach(rule.project, rule.run_id),
    [`${rule.by} `, muted(time(rule.at_ms))],
    view.can('approver') && action('Remove', () => remove(rule, view)),
  ];
  return [
    heading('Remembered', 'Rules that answer an ask, so that nobody is interrupted. None lifts a denial.'),
    panel('Rules', rules.length
      ? table(['Rule', 'Holds', 'Added by', ''], rules.toSorted((one, other) => other.at_ms - one.at_ms).map(cells))
      : empty('No rules are remembered', 'Approve a card for its run or its project, or accept a suggestion.')),
    panel('Suggestions', later(() => suggestions(view))),
  ];
}
