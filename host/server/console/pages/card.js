// One card: why it asks, who may answer, and the answer.

/** @import { Api } from '../types.js' */
import { Problem, at, get, send } from '../api.js';
import { fill, h } from '../dom.js';
import { duration, sentence } from '../format.js';
import { causeOf, notice } from '../view.js';
import { badge, code, muted, prose, runLink } from '../widgets.js';
import { callOf } from './call.js';

const SOON_MS = 60_000;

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
  if (card.reserved_for) return `Only ${card.reserved_for} can decide.`;
  if (!groups.length) return 'Any approver can decide.';
  return `${voters && `Approved by ${voters}. `}Needs an approver from ${groups.join(', and one from ')}.`;
}

/** @param {Api['Card']} card */
function ending({ status, decided_by: by }) {
  if (status === 'expired') return 'Nobody decided in time, so the call was denied.';
  if (status === 'closed') return 'Its run ended or was interrupted, so the call was denied.';
  return `Already ${status} by ${by}.`;
}

/** @param {Api['CardDecided']} decided */
function outcome({ status, call }) {
  if (status === 'denied') return notice('plain', 'You denied it. The agent is told: ', call.reason.message);
  if (call.verdict === 'allow') return notice('good', 'You approved it, and the call may run.');
  if (call.verdict === 'deny') return notice('warn', 'You approved it, but the gate now denies the call: ', prose(call.reason.message));
  return notice('warn', 'You approved it, but the call needs another card.');
}

export class Card {
  #footer = h('footer', { class: 'stack' });
  #timer = h('span', { class: 'timer' });
  #message = h('input', { 'aria-label': 'Message for the agent', placeholder: 'Message for the agent, if you deny', maxlength: 1000 });
  #approve = h('button', { type: 'button', class: 'approve', onclick: () => this.#decide('approve') }, 'Approve');
  #deny = h('button', { class: 'deny' }, 'Deny');
  #said = h('div', { class: 'stack' });
  // Never made anew: if the box lost its focus, the rest of a message would be taken for keys.
  #form = h('form', { class: 'decide', onsubmit: (event) => (event.preventDefault(), this.#decide('deny')) }, this.#message, this.#deny, this.#approve);
  #isDeciding = false;
  #briefing;
  isSettled = false;

  /** @param {Api['Briefing']} briefing */
  constructor(briefing) {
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
    fill(this.#footer, this.#said, this.#form);
    this.#show(briefing);
  }

  /** Whether it still needs this person. */
  get isTheirs() {
    return !this.isSettled && !this.#briefing.cannot_approve;
  }

  get votes() {
    return this.#briefing.card.votes.length;
  }

  focusApprove() {
    this.#approve.focus();
  }

  focusDeny() {
    this.#message.focus();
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

  /** @param {Api['Briefing']} briefing @param {string} [problem] */
  #show(briefing, problem) {
    const { card, cannot_approve: noApproval, cannot_deny: noDenial } = (this.#briefing = briefing);
    if (card.status !== 'pending') {
      return this.#settle(notice(problem ? 'warn' : 'plain', ending(card), problem && ' Your answer was not recorded.'));
    }
    this.#approve.disabled = Boolean(noApproval);
    this.#form.hidden = Boolean(noDenial);
    fill(this.#said,
      problem && notice('bad', problem),
      h('p', { class: 'muted' }, whoMayDecide(briefing), noApproval && [' You cannot approve: ', prose(noApproval), '.']));
  }

  /** It keeps its height, so that no other card slides under the pointer. @param {Node} said */
  #settle(said) {
    const isTyping = document.activeElement === this.#message && !this.#isDeciding;
    if (!isTyping && this.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.#footer.style.minHeight = `${this.#footer.offsetHeight}px`;
    this.isSettled = this.#message.readOnly = this.#deny.disabled = this.#approve.disabled = true;
    this.#form.hidden = !isTyping;
    this.element.classList.add('settled');
    fill(this.#said, said);
    fill(this.#timer);
  }

  /** @param {Api['Vote']} decision */
  async #decide(decision) {
    if (this.#isDeciding || this.isSettled) return;
    this.#isDeciding = true;
    try {
      const message = (decision === 'deny' && this.#message.value.trim()) || null;
      /** @type {Api['CardDecided']} */
      const decided = await send('POST', at`v1/approvals/${this.#briefing.card.id}/decision`, { decision, message });
      if (decided.status === 'pending') this.#show(await this.#read());
      else this.#settle(outcome(decided));
    } catch (error) {
      // With no answer, the vote may have been recorded all the same: the next refresh will tell.
      const isRefused = error instanceof Problem && error.status >= 400 && error.status < 500;
      this.#show(isRefused ? await this.#read().catch(() => this.#briefing) : this.#briefing, causeOf(error));
    }
    this.#isDeciding = false;
  }
}
