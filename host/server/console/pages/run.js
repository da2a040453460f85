// One run: what it froze, what it has used, and its timeline.

/** @import { Api, Child, View } from '../types.js' */
import { at, download, every, get, send } from '../api.js';
import { fill, h } from '../dom.js';
import { count, span, words } from '../format.js';
import { action, confirmed, disclosure } from '../view.js';
import { code, hash, heading, muted, note, pairs, panel, row, stateBadge, time, tag } from '../widgets.js';
import { timeline } from './timeline.js';

const REFRESH_MS = 1000;

/** @param {string} label @param {number | undefined} used @param {number | null | undefined} cap @returns {[Child, Child]} */
function meter(label, used = 0, cap = null) {
  if (typeof cap !== 'number') return [label, [count(used), muted(', no cap')]];
  const tone = used >= cap ? 'bad' : used >= 0.8 * cap ? 'warn' : 'accent';
  return [label, [`${count(used)} of ${count(cap)}`, h('progress', { class: tone, value: cap ? used : 1, max: cap || 1, 'aria-hidden': 'true' })]];
}

/** @param {Api['Run']} run */
function budgetOf({ used, budget, created_at_ms: start, threads }) {
  const wall = budget.max_wall_seconds;
  return pairs([
    meter('Calls', used.calls, budget.max_calls),
    meter('Tokens', used.tokens, budget.max_tokens),
    meter('Cost', used.cost, budget.max_cost),
    ['Time', typeof wall === 'number' && [span(wall), muted(' from ', time(start))]],
    ['Threads', threads.map(({ name, status }) => row(code(name), muted(status)))],
  ]);
}

/** @param {Api['Run']} run @param {View} view */
function frozenOf(run, { can }) {
  const { agent, bundles } = run;
  /** @param {Api['BundleRef']} bundle */
  const named = ({ name, digest }) => (can('publisher', 'auditor') ? h('a', { href: at`#/policies/${name}?version=${digest}` }, name) : name);
  const toolNames = async () => row((await get(at`v1/runs/${run.id}/tools`)).tools.map((/** @type {{name: string}} */ { name }) => tag(name)));
  return pairs([
    ['Policy hash', hash(run.policy_digest)],
    ['Bundles', bundles.map((bundle) => h('div', {}, named(bundle), bundles.length > 1 && [' ', hash(bundle.digest)]))],
    ['Tools', [hash(run.tools_digest), disclosure('Their names', toolNames)]],
    ['Agent', agent && [agent.bounds.agent, muted(` · role ${agent.bounds.role} · ${agent.kind} run`)]],
    ['Loop', agent?.published && [`${agent.published.name}, version ${agent.published.version} `, hash(agent.published.digest)]],
    ['Connections', run.bindings.map((binding) => row(binding.connection, muted(`generation ${binding.generation}, snapshot ${binding.snapshot}`)))],
    ['Capabilities', run.capabilities.map(({ name, version, digest }) => h('div', {}, `${name}, version ${version} `, hash(digest)))],
    ['Mode', `${words(run.trust_tier)} tier, ${run.autonomous ? 'autonomous' : `a card waits ${span(run.approval_timeout_seconds)}`}`],
    ['Commands', run.confined && 'confined by the operating system'],
    ['Evidence', !run.evidence && 'not kept'],
    ['Profile', run.profile],
    ['Workspace', run.workspace && code(run.workspace)],
    ['Attributes', Object.entries(run.attributes).map(([name, value]) => h('div', {}, code(`${name}=${value}`)))],
    ['Limits', disclosure('On arguments, schemas and policies', () => h('pre', {}, JSON.stringify(run.limits, null, 2)))],
  ]);
}

/** @param {View} view */
export async function run(view) {
  const path = at`v1/runs/${view.path[0]}`;
  /** @type {Api['Run']} */
  const first = await get(path);
  const [status, budget] = [h('span'), h('div')];
  const end = action('End run', async () => {
    if (await confirmed('End this run?', note('Its cards close, and each of its later calls is denied. This cannot be undone.'), 'End run')) {
      update(await send('POST', `${path}/end`));
    }
  }, 'deny');
  /** @param {Api['Run']} latest */
  function update(latest) {
    fill(status, stateBadge(latest.status));
    fill(budget, budgetOf(latest));
    end.hidden = latest.status === 'ended' || !view.can('client');
  }
  update(first);
  let [shown, newest] = [first.seq, first.seq];
  void every(view.signal, REFRESH_MS, () => newest > shown && get(path).then((latest) => ((shown = latest.seq), update(latest)), () => {}));

  const made = ['Created ', time(first.created_at_ms), ` by ${first.created_by}`, first.invoker && ` for ${first.invoker}`];
  const save = view.can('approver', 'auditor') && action('Export', () => download(at`v1/audit/export?run=${first.id}`, `${first.id}.jsonl`));
  return [
    heading([hash(first.id), ' ', status], made, save, end),
    h('div', { class: 'columns uneven' }, panel('Frozen at creation', frozenOf(first, view)), panel('Budget used', budget)),
    timeline(first, view, (seq) => (newest = seq)),
  ];
}
