/** @import { Api, View } from '../types.js' */
import { at, get } from '../api.js';
import { h } from '../dom.js';
import { sentence } from '../format.js';
import { notice } from '../view.js';
import { badge, code, empty, hash, heading, muted, panel, table } from '../widgets.js';
import { policy } from './policy.js';

const TONES = { loading: 'plain', writing: 'good', standby: 'plain', failing: 'bad' };
const UNUSABLE = { revoked: 'Revoked', unsigned: 'No trusted signature' };

/** @param {Api['WatcherStatus'][]} watchers */
export function loadFailures(watchers) {
  return watchers.filter(({ state }) => state === 'failing').map(({ source, host, detail }) =>
    notice('bad', h('strong', {}, code(source), ` does not load on ${host}. `), 'New runs keep the last good version.', h('pre', {}, detail)));
}

/** @param {Api['BundleName']} name */
function stateOf({ digest, unusable }) {
  if (!digest) return muted('pushed, but not activated');
  return unusable ? [badge('bad', UNUSABLE[unusable]), ' ', muted('new runs are refused')] : badge('good', 'Active');
}

/** @param {View} view */
export async function policies(view) {
  /** @type {Api['BundleList']} */
  const { bundles, watchers } = await get('v1/bundles');
  if (view.path.length) return policy(view, loadFailures(watchers.filter(({ name }) => name === view.path[0])));
  const link = (/** @type {string} */ name) => h('a', { href: at`#/policies/${name}` }, h('strong', {}, name));
  return [
    heading('Policies', 'A name points to the bundle that new runs get. No change touches a run that exists.'),
    loadFailures(watchers),
    panel(null, bundles.length
      ? table(['Name', 'Version', 'State'], bundles.map((each) => [link(each.name), each.digest ? hash(each.digest) : muted('none'), stateOf(each)]))
      : empty('No policies yet', 'Ship one with ', code('lockgate bundle push DIR --activate'), '.')),
    watchers.length > 0 && panel('Watched sources', table(['Source', 'Server', 'Name', 'State'], watchers.map((each) => [
      code(each.source),
      each.host,
      each.name ? link(each.name) : muted('not known'),
      [badge(TONES[each.state], sentence(each.state)), each.state !== 'failing' && [' ', muted(each.detail)]],
    ]))),
  ];
}
