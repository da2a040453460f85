// One card: why it asks, who may answer, and the answer.

/** @import { Api } from '../types.js' */
import { at, get, send } from '../api.js';
import { fill, h } from '../dom.js';
import { duration, plural, sentence } from '../format.js';
import { causeOf, notice } from '../view.js';
import { badge, code, muted, prose, runLink } from '../widgets.js';
import { callOf } from './call.js';
import { reach, ruleText } from './remembered.js';

const SOON_MS = 60_000;
/** No text is typed with these keys, and no chat program sends a message with them. */
export const APPROVE_KEYS = [/Mac|iP/.test(navigator.platform) ? '⌘' : 'Ctrl', 'Shift', 'Enter'];

/** @param {KeyboardEvent} event */
export const isApproval = (event) => event.key === 'Enter' && event.shiftKey && (event.ctrlKey || event.metaKey) && !event.repeat && !event.isComposing;

/** @param {Api['Ask']} ask */
function why({ reason, native, bundle, policy }) {
  const warning = native?.warning;
  return [
    h('p', { class: 'reason' }, prose(sentence(warning ? reason.message.replace(warning, '').trim() : reason.message)), ' ',
      muted(native ? 'permissions' : `${bundle} / ${policy}`, ` · ${reason.code}`)),
    warning && notice('bad', h('strong', {}, 'Rule of Two. '), prose(sentence(warning))),
  ];
}

/** @param {Api['Briefing']} briefing */
function whoMayDecide({ card, waiting_for: groups }) {
  const voters = card.votes.map(({ by }) => by).join(', ');
  if (card.reserved_for === 'external') return 'Only a signed callback can decide.';
  const missing = card.approvals_missing ?? 1;
  const needsOneOfAny = missing === 1 && !groups.length && !voters;
  if (needsOneOfAny) return card.reserved_for ? `Only ${card.reserved_for} can decide.` : 'Any approver can decide.';
  const lacksOwner = card.reserved_for && card.votes.every(({ by }) => by !== card.reserved_for);
  return [
    voters && `Approved by ${voters}. `,
    `Needs ${voters ? plural(missing, 'more person', 'more people') : plural(missing, 'person', 'different people')}.`,
    lacksOwner && ` One must be ${card.reserved_for}.`,
    groups.length > 0 && ` It waits for someone from ${groups.join(' or ')}.`,
  ];
}

/** @param {Api['Card']} card */
function ending({ status, decided_by: by, votes }) {
  if (status === 'expired') return 'Nobody decided in time, so the call was denied.';
  if (status === 'closed') return 'Its run ended or was interrupted, so the call was denied.';
  const people = status === 'approved' ? [...new Set([...votes.map((vote) => vote.by), by])] : [by];
  return `Already ${status} by ${people.join(', ')}.`;
}

/** @param {Api['Card']} card @param {string} person @param {Api['Vote']} decision */
function isRecorded({ status, decided_by: by, votes }, person, decision) {
  if (decision === 'deny') return status === 'denied' && by === person;
  return (status === 'approved' && by === person) || votes.some((vote) => vote.by === person);
}

/** @param {Api['CardDecided']} decided */
function outcome({ status, call, remembered: [rule] = [] }) {
  const kept = rule && [' It is remembered ', reach(rule.project, rule.run_id), '.'];
  if (status === 'denied') return notice('plain', 'You denied it. The agent is told: ', call.reason.message);
  if (call.verdict === 'allow') return notice('good', 'You approved it, and the call may run.', kept);
  if (call.verdict === 'deny') return notice('warn', 'You approved it, but the gate now denies the call: ', prose(call.reason.message), kept);
  return notice('warn', 'You approved it, but the call needs another card.', kept);
}

export class Card {
  #footer = h('footer', { class: 'stack' });
  #timer = h('span', { class: 'timer' });
  #message = h('input', { 'aria-label': 'Message for the agent', placeholder: 'Message for the agent, if you deny', maxlength: 1000 });
  #approve = h('button', {
    type: 'button',
    class: 'approve',
    'aria-keyshortcuts': 'Control+Shift+Enter Meta+Shift+Enter',
    onclick: () => this.#decide('approve'),
    onkeydown: (event) => this.#refusePlainKeys(event),
    onkeyup: (event) => this.#refusePlainKeys(event),
  }, 'Approve');
  #hint = h('p', { class: 'muted', role: 'status', hidden: true });
  #deny = h('button', { class: 'deny' }, 'Deny');
  #said = h('div', { class: 'stack' });
  // Never made anew: if the box lost its focus, the rest of a message would be taken for keys.
  #form = h('form', { class: 'decide', onsubmit: (event) => (event.preventDefault(), this.#decide('deny')) }, this.#message, this.#deny, this.#approve);
  #offer = h('div', { class: 'offer stack' });
  #isDeciding = false;
  /** This person's latest answer, if the server did not confirm it. @type {{decision: Api['Vote'], remember?: Api['RuleScope'], problem: string} | null} */
  #unconfirmed = null;
  #briefing;
  #me;
  isSettled = false;

  /** @param {Api['Briefing']} briefing @param {string} me */
  constructor(briefing, me) {
    this.#me = me;
    const { card, agent, on_behalf_of: person } = (this.#briefing = briefing);
    this.element = h('article', { class: 'card panel stack', tabindex: -1, 'aria-label': `Card ${card.id}` },
      h('header', {},
        h('h2', {}, code(card.tool ?? 'A tool')),
        muted(agent ? `${agent}, for ${person}` : `for ${person}`, ' · ', runLink(card.run_id)),
        this.#timer),
      card.asks.map(why),
      callOf(briefing),
      card.quotation && h('figure', {}, h('figcaption', {}, 'The agent says (unchecked)'), h('blockquote', {}, card.quotation)),
      this.#footer);
    fill(this.#offer, this.#choices(card));
    fill(this.#footer, this.#said, this.#form, this.#offer, this.#hint);
    this.#show(briefing);
  }

  /** The exact rules, and then the ways to have them remembered. @param {Api['Card']} card */
  #choices({ remember: rules = [], project, run_id: run }) {
    /** Like Approve, it takes no key that could be part of a text. @param {string} label @param {Api['RuleScope']} scope */
    const choice = (label, scope) => {
      const onkey = (/** @type {KeyboardEvent} */ event) => {
        this.#refusePlainKeys(event);
        if (event.type !== 'keydown' || !isApproval(event)) return;
        event.stopPropagation();
        this.approveByKeys(null, scope);
      };
      return h('button', { type: 'button', onclick: () => this.#decide('approve', scope), onkeydown: onkey, onkeyup: onkey }, label);
    };
    return rules.length > 0 && [
      h('p', { class: 'muted' }, 'Or approve it, and stop asking about:'),
      h('ul', {}, rules.map((rule) => h('li', {}, ruleText(rule)))),
      h('div', { class: 'row' },
        choice('For the rest of this run', 'run'),
        project && [choice('Always in this project', 'project'), muted(reach(project, run))]),
    ];
  }

  /** Whether it still needs this person. */
  get isTheirs() {
    return !this.isSettled && !this.#briefing.cannot_approve;
  }

  get votes() {
    return this.#briefing.card.votes.length;
  }

  /** Someone who has written a message means to deny, and on a link these keys open it. @param {EventTarget | null} target @param {Api['RuleScope']} [remember] */
  approveByKeys(target, remember) {
    if (this.#message.value.trim()) this.#showHint('To approve, first clear the message.');
    else if (!(target instanceof HTMLAnchorElement) && !this.#approve.disabled) void this.#decide('approve', remember);
  }

  /** Whether the message box took the focus. */
  focusDeny() {
    this.#message.focus();
    return document.activeElement === this.#message;
  }

  /** Space and Enter press a button, and both come in any text that is typed in the wrong place. @param {KeyboardEvent} event */
  #refusePlainKeys(event) {
    if (event.key !== ' ' && event.key !== 'Enter') return;
    event.preventDefault();
    if (event.type === 'keydown' && !isApproval(event)) this.#showHint(`To approve from the keyboard, press ${APPROVE_KEYS.join('+')}.`);
  }

  /** @param {string} text */
  #showHint(text) {
    this.#hint.hidden = this.isSettled;
    fill(this.#hint, text);
  }

  /** @param {number} now By the server's clock. */
  tick(now) {
    const left = Math.max(0, this.#briefing.card.expires_at_ms - now);
    fill(this.#timer, !this.isSettled && badge(left < SOON_MS ? 'bad' : 'plain', `${duration(left)} left`));
  }

  async refresh() {
    const briefing = await this.#read();
    if (!this.#isDeciding && !this.isSettled) this.#show(briefing);
  }

  /** @returns {Promise<Api['Briefing']>} */
  #read() {
    return get(at`v1/approvals/${this.#briefing.card.id}/briefing`);
  }

  /** @param {Api['Briefing']} briefing */
  #show(briefing) {
    const { card, cannot_approve: noApproval, cannot_deny: noDenial } = (this.#briefing = briefing);
    const sent = this.#unconfirmed;
    const wasRecorded = sent && isRecorded(card, this.#me, sent.decision);
    if (card.status !== 'pending') {
      const fate = sent && (wasRecorded ? ' Your answer was recorded.' : ' Your answer was not recorded.');
      const doubt = wasRecorded && sent.remember && ` Its rules may not have been remembered. ${sent.problem}`;
      return this.#settle(notice(sent && (!wasRecorded || doubt) ? 'warn' : 'plain', ending(card), fate, doubt));
    }
    this.#approve.disabled = Boolean(noApproval);
    this.#form.hidden = Boolean(noDenial);
    this.#offer.hidden = Boolean(noApproval) || !card.remember?.length;
    fill(this.#said,
      sent && (wasRecorded ? notice('plain', 'Your answer was recorded.') : notice('bad', sent.problem)),
      h('p', { class: 'muted' }, whoMayDecide(briefing), noApproval && [' You cannot approve: ', prose(noApproval), '.']));
  }

  /** It keeps its height, so that no other card slides under the pointer. @param {Node} said */
  #settle(said) {
    const isTyping = document.activeElement === this.#message && !this.#isDeciding;
    if (!isTyping && this.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.#footer.style.minHeight = `${this.#footer.offsetHeight}px`;
    this.isSettled = this.#message.readOnly = this.#deny.disabled = this.#approve.disabled = true;
    this.#form.hidden = !isTyping;
    this.#hint.hidden = this.#offer.hidden = true;
    this.element.classList.add('settled');
    fill(this.#said, said);
    fill(this.#timer);
  }

  /** @param {Api['Vote']} decision @param {Api['RuleScope']} [remember] */
  async #decide(decision, remember) {
    if (this.#isDeciding || this.isSettled) return;
    this.#isDeciding = true;
    this.#unconfirmed = null;
    const message = (decision === 'deny' && this.#message.value.trim()) || null;
    /** @type {Api['CardDecided'] | void} */
    const decided = await send('POST', at`v1/approvals/${this.#briefing.card.id}/decision`, { decision, message, remember }).catch((error) => {
      // Only the card can tell whether it counted: a reply can be lost, and a second try is then refused.
      this.#unconfirmed = { decision, remember, problem: causeOf(error) };
    });
    if (decided && decided.status !== 'pending') this.#settle(outcome(decided));
    else this.#show(await this.#read().catch(() => this.#briefing));
    this.#isDeciding = false;
  }
}
