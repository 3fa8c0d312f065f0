// Line charts of points {time, ...values}. A missing value, or a gap in time, breaks the line.

import {h, show, svg} from './dom.js';
import {clock, compact} from './format.js';
import {GAP_MS} from './history.js';

const HEIGHT = 176;
const MARGIN = {top: 10, right: 8, bottom: 24, left: 44};
const LEAST_SPAN_MS = 60_000;

/** The step of an axis with four of them: the least round, whole number that reaches most. */
function axisStep(most) {
  const least = Math.max(most / 4, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].map(n => n * power).find(step => step >= least && Number.isInteger(step));
}

function runs(points, key) {
  const all = [];
  let previous;
  for (const point of points) {
    if (point[key] != null) {
      if (previous?.[key] == null || point.time - previous.time > GAP_MS) all.push([]);
      all.at(-1).push(point);
    }
    previous = point;
  }
  return all;
}

function trace(points, {key, tone}, x, y) {
  const pieces = runs(points, key).map(run => {
    const line = `M${run.map(point => `${x(point.time).toFixed(1)},${y(point[key]).toFixed(1)}`).join('L')}`;
    return {line, area: `${line}V${y(0)}H${x(run[0].time).toFixed(1)}Z`};
  });
  return svg('g', {class: tone},
    svg('path', {class: 'area', d: pieces.map(piece => piece.area).join('')}),
    svg('path', {class: 'line', d: pieces.map(piece => piece.line).join('')}));
}

export function sparkline(points, key, tone) {
  const [width, height, recent] = [132, 22, points.slice(-60)];
  const most = Math.max(1, ...recent.map(point => point[key] ?? 0));
  const end = recent.at(-1)?.time;
  const span = Math.max(end - recent[0]?.time, 1);
  return svg('svg', {class: 'spark', width, height, 'aria-hidden': 'true'},
    trace(recent, {key, tone}, time => width - ((end - time) / span) * width, value => height - 1 - (value / most) * (height - 3)));
}

/** A card with a chart of series [{key, label, tone, format}]. Its legend gives the values under the pointer, or the latest. */
export function chart(title, series) {
  const legend = h('div.legend');
  const plot = h('div.plot', {
    onpointermove: event => draw(points, event.clientX - plot.getBoundingClientRect().left),
    onpointerleave: () => draw(points, null),
  });
  let points = [];
  let pointer = null;

  function draw(latest, at = pointer) {
    [points, pointer] = [latest, at];
    const width = plot.clientWidth;
    if (points.length === 0 || width === 0) return;
    const end = points.at(-1).time;
    const span = Math.max(end - points[0].time, LEAST_SPAN_MS);
    const step = axisStep(Math.max(...series.flatMap(({key}) => points.map(point => point[key] ?? 0))));
    const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
    const x = time => right - ((end - time) / span) * (right - left);
    const y = value => bottom - (value / (4 * step)) * (bottom - MARGIN.top);
    const distance = point => Math.abs(x(point.time) - pointer);
    const shown = pointer == null ? points.at(-1) : points.reduce((a, b) => (distance(b) < distance(a) ? b : a));

    const tick = [15, 30, 60, 120, 300].map(s => s * 1000).find(ms => (ms / span) * (right - left) > 84) ?? span;
    const times = [];
    for (let time = Math.ceil((end - span) / tick) * tick; x(time) < right - 20; time += tick) times.push(time);

    show(legend, pointer != null && h('span.muted', null, clock(shown.time)),
      series.map(s => h('span.key', null, h(`i.${s.tone}`), s.label, h('b', null, s.format(shown[s.key])))));
    show(plot, svg('svg', {width, height: HEIGHT, role: 'img', 'aria-label': title},
      [0, 1, 2, 3, 4].map(i => [
        svg('line', {class: 'grid', x1: left, x2: right, y1: y(i * step), y2: y(i * step)}),
        svg('text', {x: left - 8, y: y(i * step) + 4, 'text-anchor': 'end'}, compact(i * step)),
      ]),
      svg('g', null, times.map(time => svg('text', {x: x(time), y: HEIGHT - 5, 'text-anchor': 'middle'}, clock(time)))),
      series.map(s => trace(points, s, x, y)),
      pointer != null && svg('line', {class: 'cursor', x1: x(shown.time), x2: x(shown.time), y1: MARGIN.top, y2: bottom}),
      series.map(s => shown[s.key] != null && svg('circle', {class: s.tone, cx: x(shown.time), cy: y(shown[s.key]), r: 3}))));
  }

  return {element: h('section.card.chart', null, h('header', null, h('h2', null, title), legend), plot), draw};
}
