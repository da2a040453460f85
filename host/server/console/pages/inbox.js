// The cards that wait. New ones join at the end, and settled ones stay in place until they are cleared.

/** @import { Api, View } from '../types.js' */
import { at, every, get, request } from '../api.js';
import { fill, h } from '../dom.js';
import { plural } from '../format.js';
import { action, causeOf, notice } from '../view.js';
import { empty, heading, note } from '../widgets.js';
import { Card } from './card.js';

const POLL_MS = 1000;
const POLL_PATIENCE_MS = 10_000;
const CARDS_AT_ONCE = 20;
/** An inbox that is left open is cleared past this, once its tab is hidden. */
const SETTLED_KEPT = 50;

/** The open inbox page, if there is one. @type {((inbox: Api['Inbox']) => unknown) | null} */
let update = null;

/** @param {AbortSignal} signal @param {(cards: number | null) => void} counted Null while the server does not answer. */
export function watchInbox(signal, counted) {
  void every(signal, POLL_MS, async () => {
    /** @type {Api['Inbox'] | null} */
    const latest = await request('v1/inbox', { signal: AbortSignal.timeout(POLL_PATIENCE_MS) }).then((answer) => answer.json()).catch(() => null);
    counted(latest ? latest.pending : null);
    if (latest) update?.(latest);
  });
}

/** @param {KeyboardEvent} event @param {Card[]} cards */
function onKey(event, cards) {
  const current = cards.findIndex((card) => card.element.contains(document.activeElement));
  if (event.key === 'Escape') return cards[current]?.element.focus();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) return;
  const waits = (/** @type {Card} */ card) => !card.isSettled;
  const goTo = (/** @type {Card | undefined} */ card) => {
    card?.element.focus({ preventScroll: true });
    card?.element.scrollIntoView({ block: 'start' });
  };
  if (event.key === 'j') goTo(cards.slice(current + 1).find(waits));
  else if (event.key === 'k') goTo(cards.slice(0, Math.max(current, 0)).findLast(waits));
  else if (event.key === 'a') cards[current]?.focusApprove();
  else if (event.key === 'd') cards[current]?.focusDeny();
  else return;
  event.preventDefault();
}

function keys() {
  const key = (/** @type {string} */ name) => h('kbd', {}, name);
  return h('p', { class: 'keys muted' },
    key('j'), ' ', key('k'), ' pick a card · ', key('a'), ' then ', key('Enter'), ' approves · ', key('d'), ', a message, ', key('Enter'), ' denies');
}

/** With a card's id in the address, it shows that one alone. @param {View} view */
export async function inbox({ path: [only], signal, can, reload }) {
  /** @type {Map<string, Card>} */
  const cards = new Map();
  const [list, rest, clear] = [h('div', { class: 'stack' }), h('div'), action('Clear settled', reload)];
  let [room, clockAhead] = [CARDS_AT_ONCE, 0];
  const more = action('Show more', () => (room += CARDS_AT_ONCE));
  const tick = () => cards.forEach((card) => card.tick(Date.now() + clockAhead));

  /** @param {string} id */
  async function add(id) {
    const card = new Card(await get(at`v1/approvals/${id}/briefing`));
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
  addEventListener('keydown', (event) => onKey(event, [...cards.values()]), { signal });
  const about = can('approver', 'auditor') ? 'Calls that wait for a person, oldest first.' : 'Calls that wait for you.';
  return h('div', { class: 'inbox stack' },
    only ? heading('One card', h('a', { href: '#/inbox' }, 'The whole inbox')) : heading('Inbox', about, clear),
    keys(), list, rest, more);
}
