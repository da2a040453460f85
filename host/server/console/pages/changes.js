// What another version of a bundle would change: in its files, in past calls, and in live ones.

/** @import { Api, View } from '../types.js' */
import { at, get, getIfAny, send } from '../api.js';
import { h } from '../dom.js';
import { count, plural } from '../format.js';
import { action, confirmed, form, notice, show } from '../view.js';
import { badge, code, field, hash, muted, note, pairs, panel, row, runLink, select, shortHash, stateBadge, table, time, unifiedDiff } from '../widgets.js';

const DAY_MS = 86_400_000;
/** @type {[string, string][]} */
const PERIODS = [['1', 'The last day'], ['7', 'The last 7 days'], ['30', 'The last 30 days'], ['', 'All time']];

/** @param {Api['Standing']} standing */
function answer({ verdict, code: reason, reviewers = [], approvers = {}, falls_back_to_allow: fallsBack }) {
  const people = reviewers.map((who) => (approvers[who] ? `${who} × ${approvers[who]}` : who));
  return row(stateBadge(verdict), muted([reason !== 'allowed' && reason, ...people, fallsBack && 'allow if autonomous'].filter(Boolean).join(' · ')));
}

/** @param {Api['ResultStanding']} standing */
const screening = ({ verdict, codes }) => row(stateBadge(verdict), muted(codes.join(' · ')));

/** @param {Api['ChangeExample'][]} all */
const examplesOf = (all) => all.map((example) => row(runLink(example.run), hash(example.arguments ?? '')));

/** @param {string[]} policies Those that are removed or renamed. */
function countersDropped(policies) {
  return policies.map((policy) => notice('warn', h('p', {}, 'Any counters that ', code(policy), ' keeps are reset, so its limits start over. If it is renamed, keep them with ',
    code(`counters = "${policy}"`), ' under its new name in bundle.toml.')));
}

/** What a person must know before they move a name. @param {string | undefined} to @param {string | null | undefined} from */
export async function lossesOfMove(to, from) {
  /** @type {Api['BundleDifference'] | null} */
  const found = to && from ? await get(at`v1/bundles/${to}/diff?against=${from}`) : null;
  return countersDropped(found?.counters_dropped ?? []);
}

/** @param {string} digest @param {string} against */
export async function difference(digest, against) {
  /** @type {Api['BundleDifference']} */
  const { policies, tests, counters_dropped: dropped, tables_added: added, tables_removed: removed } = await get(at`v1/bundles/${digest}/diff?against=${against}`);
  return [
    countersDropped(dropped),
    added.map((name) => h('p', {}, 'The table ', code(name), ' is now declared.')),
    removed.map((name) => h('p', {}, 'The table ', code(name), ' is no longer declared.')),
    policies.map(({ name, change, old_module: before, new_module: after, settings }) => [
      h('p', {}, 'The policy ', code(name), ` is ${change}.`),
      before !== after && pairs([['Old module', before && hash(before)], ['New module', after && hash(after)]]),
      settings.length > 0 && unifiedDiff(settings),
    ]),
    tests.length > 0 && [h('p', {}, 'The tests are changed.'), unifiedDiff(tests)],
  ];
}

/** @param {Api['BacktestReport']} report */
function backtestReport({ calls, runs, changed, more_permissive: looser, without_evidence: missing, complete, groups, counters_dropped: dropped, results, result_groups: resultGroups, not_known: notKnown }) {
  const summary = `${plural(calls, 'call')}${results ? ` and ${plural(results, 'result')}` : ''} in ${plural(runs, 'run')} evaluated again${missing ? `, and ${count(missing)} more had no evidence` : ''}.`;
  return [
    !complete && notice('warn', 'Time ran out, so this covers only the oldest calls. Pick a shorter time, or use ', code('lockgate bundle backtest'), '.'),
    calls
      ? notice(looser ? 'warn' : 'plain', `${summary} ${plural(changed, 'verdict')} would change, ${count(looser)} to more permissive.`)
      : notice('warn', 'There was no call to evaluate, so this says nothing of the candidate.'),
    notKnown.table > 0 && notice('warn', `Not known, for want of a table that is missing or too old: ${count(notKnown.table)} more.`),
    notKnown.history > 0 && notice('warn', `Not known, for want of history that was not kept: ${count(notKnown.history)} more.`),
    notKnown.result > 0 && notice('warn', `Not known: ${plural(notKnown.result, 'result')} that would be screened, and that no run kept.`),
    dropped.map(({ policy, calls: using }) => notice('warn', h('p', {}, `That leaves out ${plural(using, 'call')} that used counters of `, code(policy), ', which would be reset. Its limits would start over.'))),
    groups.length > 0 && table(['Tool', 'Now', 'Candidate', 'Calls', 'Examples'], groups.map((group) => [
      row(code(group.tool), group.more_permissive && badge('warn', 'more permissive')),
      answer(group.from),
      answer(group.to),
      count(group.count),
      examplesOf(group.examples),
    ])),
    resultGroups.length > 0 && table(['Result of', 'Now', 'Candidate', 'Results', 'Examples'], resultGroups.map(({ tool, change, count: number, examples }) => [
      row(code(tool), change.more_permissive && badge('warn', 'more permissive')),
      screening(change.from),
      screening(change.to),
      count(number),
      examplesOf(examples),
    ])),
  ];
}

/** @param {string} name @param {string} digest @param {View} view */
export function backtest(name, digest, { can }) {
  if (!can('auditor')) return note('A backtest reads evidence, which takes the role of an owner or an auditor.');
  const results = h('div', { class: 'stack' });
  const start = (/** @type {Record<string, string>} */ { days }) => show(results, async () =>
    backtestReport(await send('POST', at`v1/bundles/${name}/backtest`, { digest, from_ms: days ? Date.now() - Number(days) * DAY_MS : null })));
  return [form('Run backtest', start, field('On the calls of', select('days', PERIODS, '7'))), results];
}

/** It asks the server first, since someone else may have started one after this page was drawn. @param {string} name @param {string} digest */
export async function startShadow(name, digest) {
  const path = at`v1/bundles/${name}/shadow`;
  /** @type {Api['ShadowReport'] | null} */
  const earlier = await getIfAny(path);
  if (earlier?.running && earlier.candidate.digest === digest) return;
  const loss = earlier && [hash(earlier.candidate.digest), note(`It is ${earlier.running ? 'running' : 'stopped'}, and its record of ${plural(earlier.compared, 'call')} is dropped.`)];
  if (!loss || (await confirmed(`Replace the shadow of ${name}?`, loss, 'Replace'))) await send('PUT', path, { digest });
}

/** @param {string} name @param {string} digest The candidate that the page shows. */
async function stopShadow(name, digest) {
  const path = at`v1/bundles/${name}/shadow`;
  /** @type {Api['ShadowReport']} */
  const { candidate } = await get(path);
  if (candidate.digest !== digest) throw new Error('another candidate has been started meanwhile, so nothing was stopped');
  await send('DELETE', path);
}

/** @param {string} name @param {View} view */
export async function shadow(name, { can, reload }) {
  /** @type {Api['ShadowReport'] | null} */
  const report = await getIfAny(at`v1/bundles/${name}/shadow`);
  if (!report) return null;
  const { candidate, compared, disagreed, skipped, disagreements, running: isRunning, results_compared: results, not_known: notKnown } = report;
  /** @type {Map<string, Api['Disagreement'][]>} */
  const groups = new Map();
  for (const each of disagreements) {
    const key = JSON.stringify([each.tool, each.active, each.candidate, each.result]);
    groups.set(key, [...(groups.get(key) ?? []), each]);
  }
  return panel(['Shadow ', isRunning ? badge('accent', 'Running') : badge('plain', 'Stopped')],
    h('p', {}, h('a', { href: at`#/policies/${name}?version=${candidate.digest}` }, shortHash(candidate.digest)), ', from ', time(report.started_at_ms),
      `: ${plural(compared, 'call')}${results ? ` and ${plural(results, 'result')}` : ''} compared, ${count(disagreed)} disagreed, ${count(skipped)} skipped under load.`),
    notKnown ? notice('warn', `Not known, for want of a table, or of history or results that the runs do not keep: ${count(notKnown)} more.`) : null,
    disagreed > disagreements.length && note(`These are the first ${count(disagreements.length)}.`),
    groups.size > 0 && table(['Tool', 'Active', 'Candidate', 'Calls', 'Latest'], [...groups.values()].map((group) => {
      const last = group[group.length - 1];
      const sides = last.result ? [screening(last.result.from), screening(last.result.to)] : [answer(last.active), answer(last.candidate)];
      return [[last.result && 'the result of ', code(last.tool ?? 'an unknown tool')], ...sides, count(group.length), runLink(last.run_id)];
    })),
    isRunning && can('publisher') && action('Stop the shadow', () => stopShadow(name, candidate.digest).finally(reload)));
}
