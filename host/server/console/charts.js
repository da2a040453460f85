// Charts over time. Each stretches to its box, so its labels are ordinary text beside it.

import { fill, h, svg } from './dom.js';
import { disclosure } from './view.js';
import { table } from './widgets.js';

/** @typedef {{name: string, tone: string, values: (number | null)[]}} Series */
/** @typedef {{title: string, labels: string[], series: Series[], format: (value: number) => string}} Chart */

/** An even number just above, so that half of it is whole too. @param {number} value */
function roundedUp(value) {
  const unit = Math.max(1, 10 ** Math.floor(Math.log10(value / 2)) / 5);
  return Math.max(1, Math.ceil(value / 2 / unit)) * 2 * unit;
}

/** @param {Chart} chart @param {number} top @param {Element[]} marks Drawn in a box of one unit a step, and 100 high. */
function frame({ title, labels, series, format }, top, marks) {
  /** @param {number | null} value */
  const shown = (value) => (value === null ? 'none' : format(value));
  const legend = h('div', { class: 'legend' });
  /** @param {number} [step] */
  const read = (step) => fill(legend,
    series.map(({ name, tone, values }) => h('span', {}, h('i', { class: tone }), name, step !== undefined && ` ${shown(values[step])}`)),
    step !== undefined && h('span', { class: 'muted' }, labels[step]));
  read();
  const steps = labels.map((_, x) => svg('rect', { class: 'step', x, y: 0, width: 1, height: 100, onpointerenter: () => read(x) }));
  const grid = [0, 50, 100].map((y) => svg('line', { class: 'grid', x1: 0, x2: labels.length, y1: y, y2: y }));
  const box = { viewBox: `0 0 ${labels.length} 100`, preserveAspectRatio: 'none', role: 'img', 'aria-label': title, onpointerleave: () => read() };
  return [
    legend,
    h('div', { class: 'chart' },
      h('div', { class: 'scale' }, [top, top / 2, 0].map((value) => h('span', {}, format(value)))),
      svg('svg', box, grid, marks, steps),
      h('div', { class: 'times' }, [0, Math.floor(labels.length / 2), labels.length - 1].map((step) => h('span', {}, labels[step])))),
    disclosure('As a table', () =>
      table(['From', ...series.map(({ name }) => name)], labels.map((label, step) => [label, ...series.map(({ values }) => shown(values[step]))]))),
  ];
}

/** @param {Chart} chart */
export function stackedBars(chart) {
  const heights = chart.labels.map(() => 0);
  const top = roundedUp(Math.max(...heights.map((_, step) => chart.series.reduce((sum, { values }) => sum + (values[step] ?? 0), 0))));
  return frame(chart, top, chart.series.flatMap(({ tone, values }) => values.map((value, step) => {
    const height = (100 * (value ?? 0)) / top;
    heights[step] += height;
    return svg('rect', { class: tone, x: step + 0.12, width: 0.76, y: 100 - heights[step], height });
  })));
}

/** @param {Chart} chart */
export function lines(chart) {
  const top = roundedUp(Math.max(...chart.series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  return frame(chart, top, chart.series.map(({ tone, values }) => {
    // A step with no call breaks the line, and `h0` draws a lone point.
    const moves = values.map((value, step) =>
      value === null ? '' : `${(values[step - 1] ?? null) === null ? 'M' : 'L'}${step + 0.5} ${100 - (100 * value) / top}h0`);
    return svg('path', { class: `line ${tone}`, d: moves.join('') });
  }));
}
