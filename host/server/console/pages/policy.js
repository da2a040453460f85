// One name: its versions, its history, and moving it.

/** @import { Api, Child, View } from '../types.js' */
import { at, get, send, withQuery } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { action, confirmed, later, toast } from '../view.js';
import { badge, code, hash, heading, muted, note, pagedTable, pairs, panel, row, shortHash, table, time } from '../widgets.js';
import { backtest, difference, lossesOfMove, shadow, startShadow } from './changes.js';

const MOVES = { activate: 'Activated', rollback: 'Rolled back to', watch: 'Loaded' };

/** @param {Api['Writer'] | null | undefined} writer */
function writtenBy(writer) {
  if (writer?.type === 'watcher') return ['Written by the server on ', writer.host, ', which watches ', code(writer.source), '.'];
  return writer?.type === 'api' ? 'Written through the API.' : 'Nobody writes it now.';
}

/** Where a rollback would go, if that is in this page of the history. @param {Api['BundleHistory']} history */
function wayBack({ digest: active, moves, versions }) {
  const serves = (/** @type {Api['Move']} */ move) => move.digest !== active && versions.some(({ digest, usable }) => usable && digest === move.digest);
  let move = moves.at(0);
  while (move && !serves(move)) move = moves.find(({ number }) => number === move?.back_to);
  return move?.digest;
}

/** Each says what it expects the name to be, so it fails if someone else moved it first. @param {Api['BundleHistory']} history @param {View} view */
function movesOf(history, { reload }) {
  const { name, digest: active, writer } = history;
  const earlier = wayBack(history);
  const takesOver = writer?.type === 'watcher' && note('This takes the name from its watcher, until ', code(`lockgate bundle release ${name}`), '.');
  /** @param {string} route @param {object} body */
  async function move(route, body) {
    /** @type {Api['Moved']} */
    const moved = await send('POST', at`v1/bundles/${name}/${route}`, { ...body, expect: active ?? 'none' });
    const reset = moved.counters_dropped?.length ? ` Any counters of ${moved.counters_dropped.join(', ')} start over.` : '';
    toast('good', `New runs of ${name} now get ${moved.digest.slice(7, 19)}.${reset}`);
    reload();
  }
  return {
    activate: (/** @type {string} */ digest) => action('Activate', async () =>
      await confirmed(`Activate this version of ${name}?`, [hash(digest), await lossesOfMove(digest, active), note('New runs get it. Runs that exist keep what they froze.'), takesOver], 'Activate') &&
        move('activate', { digest, take_over: Boolean(takesOver) }), 'primary'),
    rollBack: () => action('Roll back', async () =>
      await confirmed(`Roll ${name} back?`, [earlier && hash(earlier), later(() => lossesOfMove(earlier, active)), note('New runs get the latest earlier version that can still be used. Runs that exist keep what they froze.'), takesOver], 'Roll back') &&
        move('rollback', {})),
  };
}

/** @param {Api['BundleVersion']} version @param {Api['BundleHistory']} history */
function standing({ digest, usable, revocation }, history) {
  return row(
    usable && digest === history.digest && badge('good', 'Active'),
    digest === history.shadow && badge('accent', 'In shadow'),
    !usable && badge('bad', revocation ? 'Revoked' : 'No trusted signature'),
    !usable && digest === history.digest && muted('the name points here, so new runs are refused'));
}

/** @param {View} view @param {Child} failures */
export async function policy(view, failures) {
  const [name] = view.path;
  /** @type {Api['BundleHistory']} */
  const history = await get(at`v1/bundles/${name}`);
  const { digest: active, versions, moves } = history;
  const wanted = view.query.get('version')?.match(/^sha256:[\da-f]{64}$/)?.[0];
  const chosen = wanted ?? active ?? versions[0].digest;
  const version = versions.find(({ digest }) => digest === chosen);
  const against = chosen === active ? moves.find(({ digest }) => digest !== active)?.digest : active;
  const [move, mayPublish] = [movesOf(history, view), view.can('publisher')];
  const isCandidate = chosen !== active && version?.usable !== false;
  const link = (/** @type {string} */ digest) =>
    h('a', { href: at`#/policies/${name}?version=${digest}`, 'aria-current': digest === chosen && 'true' }, shortHash(digest));
  const tryInShadow = action('Run in shadow', () => startShadow(name, chosen).then(view.reload));

  return [
    heading(name, writtenBy(history.writer), mayPublish && moves[0]?.back_to && move.rollBack()),
    failures,
    panel('Versions', table(['Version', 'State', 'First pushed', 'Signed by', 'Live runs'], versions.map((each) => [
      link(each.digest),
      standing(each, history),
      [time(each.pushed_at_ms), muted(` by ${each.pushed_by}`)],
      each.signed_by.length ? row(each.signed_by.map((key) => h('code', { title: key }, `${key.slice(0, 20)}…`))) : muted('nobody'),
      each.live_runs && view.can('auditor') ? h('a', { href: at`#/runs?policy=${each.digest}` }, count(each.live_runs)) : count(each.live_runs),
    ]))),
    panel(['Version ', shortHash(chosen)],
      pairs([
        ['Hash', hash(chosen)],
        ['Signed by', version?.signed_by.map((key) => h('div', {}, hash(key)))],
        ['Revoked', version?.revocation && [time(version.revocation.at_ms), ` by ${version.revocation.by} `, muted(version.revocation.reason)]],
      ]),
      h('div', { class: 'actions' },
        mayPublish && isCandidate && [move.activate(chosen), active && chosen !== history.shadow && tryInShadow],
        h('a', { class: 'button', href: at`#/playground?bundle=${chosen}` }, 'Try a call')),
      against && [h('h3', {}, chosen === active ? 'Changes since ' : 'Changes from the name’s version, ', shortHash(against)), later(() => difference(chosen, against))],
      active && isCandidate && [h('h3', {}, 'Backtest'), backtest(name, chosen, view)]),
    later(() => shadow(name, view)),
    panel('History', await pagedTable(['Move', 'Version', 'By', 'When'], note('It has never been activated.'), async (/** @type {number | undefined} */ before) => {
      /** @type {Api['BundleHistory']} */
      const page = before ? await get(withQuery(at`v1/bundles/${name}`, { before })) : history;
      return { rows: page.moves.map((each) => [[muted(`${each.number} `), MOVES[each.kind]], link(each.digest), each.by, time(each.at_ms)]), next: page.next };
    })),
  ];
}
