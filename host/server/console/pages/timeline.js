// A run's ledger, live and newest first, with each call's events on one line.

/** @import { Api, Child, LedgerEvent, RowRead, View } from '../types.js' */
import { at, follow, get, request } from '../api.js';
import { fill, h } from '../dom.js';
import { clock, sentence, words } from '../format.js';
import { action, disclosure } from '../view.js';
import { badge, code, hash, muted, pairs, panel, row, stateBadge, time } from '../widgets.js';

const EVENTS_AT_ONCE = 300;
/** Past this, each new line pushes the oldest out. */
const LINES_MAX = 1000;

/** @type {Record<Api['Source'], string>} */
const STAGES = {
  run: '1 run',
  budget: '1 budget',
  capability: '2 frozen set',
  binding: '2 binding',
  schema: '3 schema',
  trust_tier: '4 trust tier',
  permission: '4 permission',
  policy: '5 policy',
  policy_error: '5 policy error',
  autonomy: '6 autonomy',
  judge: '6 judge',
  approval: '6 approval',
};

/** @param {LedgerEvent} event */
function inWords({ type, by, thread, decision, late, on, outcome, latency_ms: ms, stop_reason: stop, confined, failed, unvouched }) {
  const details = [decision, failed && 'an error', unvouched && '(nobody vouches for it)', late && 'too late', on !== undefined && (on ? 'on' : 'off'), outcome, ms !== undefined && `in ${ms} ms`, stop && `(${stop})`, thread && `in ${thread}`, by && `by ${by}`, confined && '(confined)'];
  return [sentence(words(type.replace('.', ' '))), ' ', muted(details.filter(Boolean).join(' '))];
}

/** @param {LedgerEvent} event */
const isScreening = ({ type }) => type === 'tool.screened';

/** @param {LedgerEvent[]} events */
const policiesOf = (events) => (events.findLast((event) => event.modules)?.modules ?? []).map((each) =>
  row(stateBadge(each.verdict), `${each.bundle} / ${each.policy}`, muted(each.code), hash(each.digest)));

/** What people said, which need not be the verdict: an approved call goes through the gate again. @param {LedgerEvent[]} events @param {LedgerEvent} decided */
function peopleOf(events, decided) {
  const approvals = events.filter(({ type, decision }) => type === 'approval.voted' || (type === 'approval.decided' && decision === 'approve'));
  const approvers = [...new Set(approvals.map(({ by }) => by))].join(', ');
  const denier = events.find(({ type, decision }) => type === 'approval.decided' && decision === 'deny')?.by;
  const answer = events.find(({ type }) => type === 'approval.answered')?.decision;
  if (answer) return ` · the agent’s user ${answer === 'approve' ? 'approved' : 'denied'} it`;
  if (decided.verdict === 'allow') return approvers && ` · by ${approvers}`;
  if (decided.verdict === 'deny') return [denier && ` · by ${denier}`, approvers && ` · though ${approvers} approved`];
  return approvers && ` · ${approvers} approved so far`;
}

/** @param {LedgerEvent[]} events */
function summaryOf(events) {
  const [first] = events;
  if (!first.tool_call_id) return h('span', { class: 'aside' }, inWords(first));
  const asked = events.find(({ type }) => type === 'tool.requested');
  const decided = events.findLast((event) => event.verdict && !isScreening(event));
  const screened = events.find(isScreening);
  const last = events.findLast(({ type }) => ['tool.brokered', 'tool.withheld', 'thread.paused'].includes(type));
  return [
    h('span', { class: 'tool' }, asked && !asked.tool && (asked.tool_pattern ?? '*') === '*' ? muted('an unknown tool') : code(asked?.tool ?? asked?.tool_pattern ?? first.tool_call_id)),
    h('span', { class: 'verdicts' },
      decided?.original_verdict && [stateBadge(decided.original_verdict), ' → '],
      decided?.verdict ? stateBadge(decided.verdict) : muted('not yet decided')),
    h('span', {},
      decided?.source && [`stage ${STAGES[decided.source] ?? decided.source} · `, muted(decided.code, peopleOf(events, decided))],
      last && last.seq > (decided?.seq ?? 0) && [' · ', inWords(last)],
      screened?.verdict && [` · ${screened.failed ? 'error' : 'result'} `, stateBadge(screened.verdict), ' ', muted(screened.codes?.join(', '))],
      events.some(({ type }) => type === 'counters.given_back') && ' · counters given back',
      decided?.trusted === false && [' ', badge('plain', '[untrusted]')]),
  ];
}

/** The lookups of the call's last pass through the gate. @param {{evaluations: {answers: {row_reads?: RowRead[]}[]}[]}} evidence */
function rowsRead({ evaluations }) {
  const reads = evaluations.at(-1)?.answers.flatMap((answer) => answer.row_reads ?? []) ?? [];
  return reads.map(({ table, key, row: found }) => row(table, code(key), typeof found === 'string' ? muted(words(found)) : hash(found.found)));
}

/** Keeps each number as it was written. Where a browser cannot, it shows the whole evidence instead. @param {string} run @param {string} call */
async function argumentsOf(run, call) {
  const text = await (await request(at`v1/runs/${run}/calls/${call}/evidence`)).text();
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  if (!rawJSON) return h('pre', {}, text);
  const exact = (/** @type {string} */ _, /** @type {unknown} */ value, { source } = { source: '' }) => (typeof value === 'number' ? rawJSON(source) : value);
  const evidence = JSON.parse(text, exact);
  return pairs([
    ['Tool', code(evidence.tool)],
    ['Arguments', h('div', { class: 'long', tabindex: 0 }, h('pre', {}, JSON.stringify(evidence.arguments, null, 2)))],
    ['The gate’s last reason', evidence.evaluations.at(-1)?.reason.message],
    ['Approver’s message', evidence.approver_message],
    ['Rows read', rowsRead(JSON.parse(text))],
    ['Why its result is withheld', evidence.result?.reason?.message],
    ['Result, before any redaction', evidence.result?.text && disclosure('Show', () => h('div', { class: 'long', tabindex: 0 }, h('pre', {}, evidence.result.text)))],
  ]);
}

/** @param {LedgerEvent[]} events @param {string} run @param {View} view */
function detailsOf(events, run, { can }) {
  const call = events[0].tool_call_id;
  const card = events.findLast((event) => event.approval_id)?.approval_id;
  return [
    pairs([
      ['Call', call && code(call)],
      ['Card', card && h('a', { href: at`#/inbox/${card}` }, code(card))],
      ['Remembered rules', (events.findLast((event) => event.remembered)?.remembered ?? []).map((id) => h('div', {}, code(id)))],
      ['Policies', policiesOf(events.filter((event) => !isScreening(event)))],
      ['Policies on its result', policiesOf(events.filter(isScreening))],
      ['Events', events.map((event) =>
        disclosure([`${event.seq} `, inWords(event), ' ', muted(time(event.at_ms))], () => h('pre', {}, JSON.stringify(event, null, 2))))],
    ]),
    call && can('auditor') && disclosure('Arguments, from the evidence', () => argumentsOf(run, call)),
  ];
}

class Line {
  /** @type {LedgerEvent[]} */
  events = [];
  #summary = h('summary');
  #body = h('div', { class: 'stack' });
  #details = h('details', { ontoggle: () => this.#draw() }, this.#summary, this.#body);
  element = h('li', {}, this.#details);
  #describe;

  /** @param {(events: LedgerEvent[]) => Child} describe */
  constructor(describe) {
    this.#describe = describe;
  }

  /** @param {LedgerEvent} event */
  add(event) {
    this.events = [...this.events.filter(({ seq }) => seq !== event.seq), event].toSorted((one, other) => one.seq - other.seq);
    fill(this.#summary, h('time', { class: 'muted' }, clock(this.events[0].at_ms)), summaryOf(this.events));
    this.#draw();
  }

  #draw() {
    fill(this.#body, this.#details.open && this.#describe(this.events));
  }
}

/** @param {Api['Run']} run @param {View} view @param {(seq: number) => void} grew */
export function timeline(run, view, grew) {
  /** @type {Map<string | number, Line>} */
  const lines = new Map();
  const [list, state] = [h('ol', { class: 'timeline' }), h('span', { role: 'status' })];
  /** The last event that is not shown. */
  let hiddenUpTo = Math.max(0, run.seq - EVENTS_AT_ONCE);
  let room = LINES_MAX;

  /** @param {LedgerEvent} event @param {'prepend' | 'append'} side */
  function add(event, side) {
    const key = event.tool_call_id ?? event.seq;
    const line = lines.get(key) ?? new Line((events) => detailsOf(events, run.id, view));
    if (!lines.has(key) || side === 'append') list[side](line.element);
    lines.set(key, line);
    line.add(event);
    earlier.hidden = hiddenUpTo === 0;
  }

  function trim() {
    const oldestFirst = [...lines].toSorted(([, one], [, other]) => one.events[0].seq - other.events[0].seq);
    for (const [key, line] of oldestFirst.slice(0, -room)) {
      hiddenUpTo = Math.max(hiddenUpTo, ...line.events.map(({ seq }) => seq));
      line.element.remove();
      lines.delete(key);
    }
  }

  const earlier = action('Show earlier', async () => {
    const after = Math.max(0, hiddenUpTo - EVENTS_AT_ONCE);
    /** @type {{events: LedgerEvent[]}} */
    const { events } = await get(at`v1/runs/${run.id}/events?after=${after}&limit=${hiddenUpTo - after}`);
    [hiddenUpTo, room] = [after, room + EVENTS_AT_ONCE];
    events.toReversed().forEach((event) => add(event, 'append'));
  });
  earlier.hidden = true;
  void follow(run.id, hiddenUpTo, view.signal, {
    events(events) {
      events.forEach((event) => add(event, 'prepend'));
      if (lines.size > room) trim();
      grew(events[events.length - 1].seq);
    },
    live: (isLive) => fill(state, isLive ? badge('good', 'Live') : badge('warn', 'Reconnecting')),
  });
  return panel(['Timeline ', state], list, earlier);
}
