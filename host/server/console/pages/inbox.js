// The cards that wait. New ones join at the end, and settled ones stay in place until they are cleared.

/** @import { Api, View } from '../types.js' */
import { at, every, get, request } from '../api.js';
import { fill, h } from '../dom.js';
import { plural } from '../format.js';
import { action, causeOf, notice } from '../view.js';
import { empty, heading, note } from '../widgets.js';
import { APPROVE_KEYS, Card, isApproval } from './card.js';

const POLL_MS = 1000;
const POLL_TIMEOUT_MS = 10_000;
const CARDS_AT_ONCE = 20;
/** An inbox that is left open is cleared past this, once its tab is hidden. */
const SETTLED_KEPT = 50;
/** After this long with no letter, a sentence is over. */
const TYPING_PAUSE_MS = 1500;

/** The open inbox page, if there is one. @type {((inbox: Api['Inbox']) => unknown) | null} */
let update = null;

/** @param {AbortSignal} signal @param {(cards: number | null) => void} counted Null while the server does not answer. */
export function watchInbox(signal, counted) {
  void every(signal, POLL_MS, async () => {
    /** @type {Api['Inbox'] | null} */
    const latest = await request('v1/inbox', { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) }).then((answer) => answer.json()).catch(() => null);
    counted(latest ? latest.pending : null);
    if (latest) update?.(latest);
  });
}

/** @param {Card | undefined} card */
function pick(card) {
  card?.element.focus({ preventScroll: true });
  card?.element.scrollIntoView({ block: 'start' });
}

/**
 * No letter approves. Any that is no command starts a sentence, whose other letters are then no commands either.
 * @param {() => Card[]} all @param {boolean} isAlone Whether the page is one card's, which then needs no picking. @param {AbortSignal} signal
 */
function listenForKeys(all, isAlone, signal) {
  let typedAt = -Infinity;
  const stopTyping = () => (typedAt = -Infinity);
  const waits = (/** @type {Card} */ card) => !card.isSettled;
  addEventListener('pointerdown', stopTyping, { signal });
  addEventListener('keydown', (event) => {
    const cards = all();
    const current = cards.findIndex((card) => card.element.contains(document.activeElement));
    const card = cards[isAlone ? 0 : current];
    const isTyping = event.timeStamp - typedAt < TYPING_PAUSE_MS;
    if (event.key === 'Escape') return stopTyping(), card?.element.focus();
    if (isApproval(event)) return isTyping || card?.approveByKeys(event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || event.key.length > 1 || event.target instanceof HTMLInputElement) return;
    if (!isTyping && event.key === 'j') pick(cards.slice(current + 1).find(waits));
    else if (!isTyping && event.key === 'k') pick(cards.slice(0, Math.max(current, 0)).findLast(waits));
    else if (isTyping || event.key !== 'd' || !card?.focusDeny()) {
      // A space by itself scrolls the page.
      if (isTyping || event.key !== ' ') typedAt = event.timeStamp;
      return;
    }
    event.preventDefault();
  }, { signal });
}

function keys() {
  const key = (/** @type {string} */ name) => h('kbd', {}, name);
  return h('p', { class: 'keys muted' },
    key('j'), ' ', key('k'), ' pick a card · ', APPROVE_KEYS.map((name) => [key(name), ' ']), 'approves · ', key('d'), ', a message, ', key('Enter'), ' denies');
}

/** With a card's id in the address, it shows that one alone. @param {View} view */
export async function inbox({ path: [only], signal, me, can, reload }) {
  /** @type {Map<string, Card>} */
  const cards = new Map();
  const [list, rest, clear] = [h('div', { class: 'stack' }), h('div'), action('Clear settled', reload)];
  let [room, clockAhead] = [CARDS_AT_ONCE, 0];
  const more = action('Show more', () => (room += CARDS_AT_ONCE));
  const tick = () => cards.forEach((card) => card.tick(Date.now() + clockAhead));

  /** @param {string} id */
  async function add(id) {
    const card = new Card(await get(at`v1/approvals/${id}/briefing`), me.name);
    cards.set(id, card);
    list.append(card.element);
  }

  /** @param {Api['Inbox']} latest */
  async function catchUp({ cards: listed, pending, now_ms: now }) {
    clockAhead = now - Date.now();
    const votes = new Map(listed.map((entry) => [entry.id, entry.votes]));
    const waiting = () => [...cards].filter(([, card]) => !card.isSettled);
    /** @type {string[]} */
    const problems = [];
    const noted = (/** @type {unknown} */ error) => problems.push(causeOf(error));
    await Promise.all(waiting().map(([id, card]) => (votes.get(id) === card.votes ? null : card.refresh().catch(noted))));
    const unseen = only ? [] : listed.filter(({ id }) => !cards.has(id));
    // Cards that are for others take only so much room, so that they hide none of this person's.
    const hasRoom = () => waiting().filter(([, card]) => card.isTheirs).length < room && waiting().length < 5 * room;
    for (let next; hasRoom() && problems.length < room && (next = unseen.shift()); ) await add(next.id).catch(noted);
    tick();
    clear.hidden = Boolean(only) || waiting().length === cards.size;
    more.hidden = !unseen.length;
    const behind = only ? 0 : pending - waiting().length;
    fill(rest,
      problems.length > 0 && notice('bad', `${plural(problems.length, 'card')} could not be read. ${problems[0]}`),
      behind > 0 && note(`${plural(behind, 'more card waits', 'more cards wait')}. Each run shows its oldest few.`),
      !only && !pending && empty('Nothing is waiting', 'A call that needs a person appears here as soon as it is made.'));
    if (document.hidden && cards.size - waiting().length > SETTLED_KEPT && !signal.aborted) reload();
  }

  if (only) await add(only);
  await catchUp(await get('v1/inbox'));
  if (signal.aborted) return null;
  void every(signal, POLL_MS, tick);
  let isBusy = false;
  update = (latest) => isBusy || ((isBusy = true), catchUp(latest).finally(() => (isBusy = false)));
  signal.addEventListener('abort', () => (update = null));
  listenForKeys(() => [...cards.values()], Boolean(only), signal);
  const about = can('approver', 'auditor') ? 'Calls that wait for a person, oldest first.' : 'Calls that wait for you.';
  return h('div', { class: 'inbox stack' },
    only ? heading('One card', h('a', { href: '#/inbox' }, 'The whole inbox')) : heading('Inbox', about, clear),
    keys(), list, rest, more);
}
