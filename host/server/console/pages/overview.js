/** @import { Api, View } from '../types.js' */
import { at, every, get } from '../api.js';
import { lines, stackedBars } from '../charts.js';
import { fill, h } from '../dom.js';
import { clock, count, day, latency, words } from '../format.js';
import { code, empty, heading, muted, note, panel } from '../widgets.js';

const SPANS = ['hour', 'day', 'week', 'month'];
const REFRESH_MS = 10_000;
/** @type {['allow' | 'require_approval' | 'deny', string, string][]} */
const VERDICTS = [['allow', 'Allowed', 'good'], ['require_approval', 'Asked', 'warn'], ['deny', 'Denied', 'bad']];

/** @param {string} title @param {string} tone @param {Api['CommonReason'][]} reasons */
function commonest(title, tone, reasons) {
  return panel(title, reasons.length
    ? h('ol', { class: 'ranking' }, reasons.map((reason) => h('li', {},
      h('span', {}, code(reason.code), ' ', muted(`${reason.tool ?? 'an unknown tool'} · ${words(reason.source)}`)),
      h('strong', {}, count(reason.count)),
      h('progress', { class: tone, value: reason.count, max: reasons[0].count, 'aria-hidden': 'true' }))))
    : note('None in this time.'));
}

/** @param {Api['Overview']} overview @param {string} span */
function charts({ steps, denials, asks, latency: overall }, span) {
  if (!overall) return empty(`No calls in the last ${span}`, 'Verdicts and latency are charted here once agents make calls.');
  const label = (/** @type {number} */ ms) => [['week', 'month'].includes(span) && day(ms).slice(5), span !== 'month' && clock(ms).slice(0, 5)];
  const labels = steps.map((step) => label(step.start_ms).filter(Boolean).join(' '));
  const series = VERDICTS.map(([verdict, name, tone]) => ({ name, tone, values: steps.map((step) => step[verdict]) }));
  /** @param {string} name @param {string} value @param {string} [tone] */
  const figure = (name, value, tone) => h('div', { class: 'panel figure' }, muted(name), h('strong', { class: tone }, value));
  return [
    h('div', { class: 'figures' },
      series.map(({ name, tone, values }) => figure(name, count(values.reduce((sum, value) => sum + value)), tone)),
      figure('Median latency', latency(overall.median_us)),
      figure('99th percentile', latency(overall.p99_us))),
    panel('Verdicts', stackedBars({ title: 'Verdicts over time', labels, series, format: count })),
    h('div', { class: 'columns' }, commonest('Commonest denials', 'bad', denials), commonest('Commonest asks', 'warn', asks)),
    panel('Latency, from the first stage to the disk', lines({
      title: 'Latency over time',
      labels,
      format: latency,
      series: [
        { name: 'Median', tone: 'accent', values: steps.map((step) => step.latency?.median_us ?? null) },
        { name: '99th percentile', tone: 'faint', values: steps.map((step) => step.latency?.p99_us ?? null) },
      ],
    })),
  ];
}

/** @param {View} view */
export async function overview({ query, signal }) {
  const span = SPANS.find((each) => each === query.get('span')) ?? SPANS[0];
  const body = h('div', { class: 'stack' });
  const draw = async () => fill(body, charts(await get(at`v1/overview?span=${span}`), span));
  await draw();
  // The shell says so if the server has gone.
  const redraw = () => document.hidden || body.querySelector('details[open], svg:hover') || draw().catch(() => {});
  setTimeout(() => every(signal, REFRESH_MS, redraw), REFRESH_MS);
  const choices = SPANS.map((each) => h('a', { href: at`#/overview?span=${each}`, 'aria-current': each === span && 'true' }, each));
  return [heading('Overview', 'The first answer to each call.', h('nav', { class: 'tabs', 'aria-label': 'Time shown' }, choices)), body];
}
