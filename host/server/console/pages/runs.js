/** @import { Api, Child, View } from '../types.js' */
import { get, withQuery } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { show } from '../view.js';
import { badge, code, empty, field, heading, muted, pagedTable, panel, row, runLink, select, shortHash, stateBadge, time } from '../widgets.js';
import { run } from './run.js';

const TYPING_MS = 200;
/** @type {[string, string][]} */
const STATUSES = [['', 'Any'], ['active', 'Active'], ['awaiting_approval', 'Waiting for a person'], ['ended', 'Ended']];

/** @param {Api['ListedRun']} run */
function cells({ id, status, bundles, agent, invoker, created_by: creator, used, budget, ...rest }) {
  return [
    runLink(id),
    row(stateBadge(status), rest.autonomous && badge('plain', 'autonomous'), rest.confined && badge('plain', 'confined'), rest.trust_tier === 'read_only' && badge('plain', 'read only')),
    bundles.map(({ name, digest }) => row(name, muted(shortHash(digest)))),
    [invoker ?? creator, agent && muted(` · ${agent}`)],
    [count(used.calls ?? 0), typeof budget.max_calls === 'number' && muted(` of ${count(budget.max_calls)}`)],
    time(rest.created_at_ms),
  ];
}

/** @param {{search?: string, policy?: string | null, status?: string}} filter @param {Child} none */
export function runTable(filter, none) {
  return pagedTable(['Run', 'Status', 'Policy', 'For', 'Calls', 'Created'], none, async (/** @type {number | undefined} */ before) => {
    /** @type {Api['RunList']} */
    const { runs: found, next } = await get(withQuery('v1/runs', { ...filter, before }));
    return { rows: found.map(cells), next };
  });
}

/** @param {View} view */
export async function runs(view) {
  if (view.path.length) return run(view);
  const policy = view.query.get('policy');
  const search = h('input', { type: 'search', value: view.query.get('search'), placeholder: 'An id, a hash, a bundle, a member, an agent or an attribute' });
  const [status, results] = [select('status', STATUSES, view.query.get('status')), panel(null)];
  async function find() {
    if (view.signal.aborted) return;
    const filter = { search: search.value, policy, status: status.value };
    history.replaceState(null, '', withQuery('#/runs', filter));
    await show(results, () => runTable(filter, filter.search || filter.status || policy
      ? empty('No run matches', 'Try fewer words, or another status.')
      : empty('No runs yet', 'An agent’s harness creates one with ', code('POST /v1/runs'), '.')));
  }
  let typing = 0;
  search.addEventListener('input', () => {
    clearTimeout(typing);
    typing = setTimeout(find, TYPING_MS);
  });
  status.addEventListener('change', find);
  await find();
  return [heading('Runs', policy ? ['Those that froze ', shortHash(policy), '. ', h('a', { href: '#/runs' }, 'Show all')] : 'Newest first.'), h('div', { class: 'fields' }, field('Search', search, 'grow'), field('Status', status)), results];
}
