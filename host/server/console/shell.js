// The frame around every page, and the way from an address to its page.

/** @import { Api, Page, View } from './types.js' */
import { get, send, session } from './api.js';
import { fill, h } from './dom.js';
import { agents } from './pages/agents.js';
import { audit } from './pages/audit.js';
import { connections } from './pages/connections.js';
import { inbox, watchInbox } from './pages/inbox.js';
import { indexes } from './pages/indexes.js';
import { overview } from './pages/overview.js';
import { playground } from './pages/playground.js';
import { policies } from './pages/policies.js';
import { remembered } from './pages/remembered.js';
import { runs } from './pages/runs.js';
import { action, later, notice } from './view.js';
import { empty, muted, select } from './widgets.js';

/** Each page's name, its label, and the roles that it is offered to besides owners. @type {[string, string, Page, Api['Role'][] | null][]} */
const PAGES = [
  ['inbox', 'Inbox', inbox, null],
  ['overview', 'Overview', overview, ['publisher', 'approver', 'auditor']],
  ['runs', 'Runs', runs, ['approver', 'auditor']],
  ['remembered', 'Remembered', remembered, ['approver', 'auditor']],
  ['policies', 'Policies', policies, ['publisher', 'auditor']],
  ['playground', 'Playground', playground, ['publisher', 'auditor']],
  ['agents', 'Agents and loops', agents, ['publisher', 'auditor', 'client']],
  ['connections', 'Connections', connections, ['publisher', 'approver', 'auditor', 'client']],
  ['indexes', 'Indexes', indexes, ['publisher', 'auditor', 'client']],
  ['audit', 'Audit', audit, ['approver', 'auditor']],
];

/** A part that could climb out of an API path names nothing. */
function readAddress() {
  const [path, query] = location.hash.replace(/^#\/?/, '').split(/\?(.*)/);
  const [name, ...rest] = path.replaceAll('%3A', ':').split('/').filter(Boolean);
  return { name: rest.every((part) => /^[\w-][\w.:-]*$/.test(part)) ? (name ?? 'inbox') : '', rest, query: new URLSearchParams(query) };
}

/** @param {Api['Me']} me */
async function tenantChoice(me) {
  const { tenants } = me.admin ? await get('v1/tenants') : { tenants: [] };
  if (tenants.length < 2) return muted(me.tenant);
  const choice = select('tenant', tenants.map((/** @type {string} */ name) => [name, name]), me.tenant);
  choice.ariaLabel = 'Tenant';
  choice.addEventListener('change', () => {
    session.enter(choice.value);
    history.replaceState(null, '', '#/');
    location.reload();
  });
  return choice;
}

async function signOut() {
  await send('DELETE', 'console/session');
  session.end();
  location.replace(location.pathname);
}

/** @param {Api['Me']} me @param {AbortSignal} signedIn */
export function shell(me, signedIn) {
  /** @type {View['can']} */
  const can = (...roles) => me.roles.some((role) => role === 'owner' || roles.includes(role));
  const waiting = h('span', { class: 'count', hidden: true });
  const offered = PAGES.filter(([, , , roles]) => !roles || can(...roles));
  const links = offered.map(([name, label]) => h('a', { href: `#/${name}` }, label, name === 'inbox' && waiting));
  const [main, trouble] = [h('main', { tabindex: -1 }), h('div', { class: 'offline' })];
  let [leaving, title] = [new AbortController(), ''];
  const retitle = () => (document.title = `${waiting.hidden ? '' : `(${waiting.textContent}) `}${title}Lockgate`);

  function open() {
    leaving.abort();
    leaving = new AbortController();
    document.querySelector('dialog')?.close();
    const { name, rest, query } = readAddress();
    const [, label, page] = PAGES.find(([each]) => each === name) ?? [];
    links.forEach((link, index) => (link.ariaCurrent = offered[index][0] === name ? 'page' : null));
    document.querySelector('aside [aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
    const view = { signal: AbortSignal.any([signedIn, leaving.signal]), path: rest, query, me, can, reload: open };
    fill(main, later(() => (page ? page(view) : empty('There is no such page'))));
    title = label ? `${label} · ` : '';
    retitle();
  }

  addEventListener('hashchange', () => {
    open();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, { signal: signedIn });
  watchInbox(signedIn, (cards) => {
    fill(trouble, cards === null && notice('warn', 'The server does not answer. What you see may be out of date.'));
    if (cards === null) return;
    fill(waiting, cards > 999 ? '999+' : cards);
    waiting.hidden = cards === 0;
    retitle();
  });
  // Once the frame is on the page.
  queueMicrotask(open);
  return h('div', { class: 'shell' },
    h('aside', {},
      h('a', { class: 'brand', href: '#/' }, h('img', { src: 'console/icon.svg', alt: '' }), 'Lockgate'),
      h('nav', { 'aria-label': 'Pages' }, links),
      h('div', { class: 'account' }, h('div', {}, h('strong', {}, me.name), later(() => tenantChoice(me))), action('Sign out', signOut, 'quiet'))),
    main,
    trouble);
}
