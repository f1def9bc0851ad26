import { h } from './dom.js';
import { bytes, count, plural, sum } from './format.js';

// chart draws a uPlot, and draws it again when its width or the theme changes, since a canvas follows neither.
function chart(label, data, options) {
  const el = h('.chart', { role: 'img', 'aria-label': label });
  const color = (name) => {
    el.style.color = `var(--${name})`;
    return getComputedStyle(el).color;
  };
  let plot, drawn;
  const draw = () => {
    if (!el.isConnected) {
      observer.disconnect();
      removeEventListener('theme', draw);
      plot?.destroy();
      return;
    }
    const look = `${el.clientWidth} ${color('text')}`;
    if (look === drawn) return;
    drawn = look;
    plot?.destroy();
    const axis = { stroke: color('muted'), font: `12px ${getComputedStyle(el).fontFamily}`, ticks: { show: false }, grid: { stroke: color('line'), width: 1 } };
    const { x, y, ...rest } = options(color);
    plot = new uPlot({
      width: el.clientWidth, height: 230, cursor: { y: false, drag: { x: false }, points: { show: false } },
      axes: [{ ...axis, grid: { show: false }, size: 30, ...x }, { ...axis, size: 72, ...y }], ...rest,
    }, data, el);
  };
  const observer = new ResizeObserver(() => requestAnimationFrame(draw));
  observer.observe(el);
  addEventListener('theme', draw);
  return el;
}

const bars = (color, label, format) => ({
  label, fill: color('accent'), stroke: color('accent'), width: 0, points: { show: false },
  paths: uPlot.paths.bars({ size: [0.72, 56], radius: 0.08 }), value: (_, v) => (v == null ? '' : format(v)),
});
const fromZero = { range: (_, min, max) => [0, (max || 1) * 1.15] };
const binarySteps = Array.from({ length: 63 }, (_, i) => 2 ** i);
const day = 86400;
const dayText = (seconds) => new Date(seconds * 1000).toLocaleDateString('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

// scansChart shows the bytes scanned each day, with a line at each optimisation.
export function scansChart(days, marks) {
  const dayOf = (instant) => Math.floor(new Date(instant) / 1000 / day) * day;
  const byDay = new Map(days.map((d) => [dayOf(d.day), d]));
  const all = [...byDay.keys(), ...marks.map((m) => dayOf(m.at))];
  const last = Math.max(...all, dayOf(Date.now())), first = Math.min(...all, last - 6 * day);
  const xs = Array.from({ length: (last - first) / day + 1 }, (_, i) => first + i * day);
  const label = `Bytes scanned each day: ${bytes(sum(days, (d) => d.bytes))} in ${plural(days.length, 'day')}`;
  return chart(label, [xs, xs.map((x) => byDay.get(x)?.bytes ?? 0)], (color) => ({
    scales: { x: { time: false, range: [first - day / 2, last + day / 2] }, y: fromZero },
    x: { incrs: [1, 2, 7, 14, 28, 56].map((n) => n * day), space: 70, values: (_, ticks) => ticks.map(dayText) },
    y: { incrs: binarySteps, space: 40, values: (_, ticks) => ticks.map(bytes) },
    series: [
      { label: 'Day', value: (_, x) => (x == null ? '' : `${dayText(x)}, ${plural(byDay.get(x)?.scans ?? 0, 'scan')}`) },
      bars(color, 'Scanned', bytes),
    ],
    hooks: { draw: [(plot) => drawMarks(plot, marks, color)] },
  }));
}

function drawMarks({ ctx, bbox, valToPos }, marks, color) {
  const px = devicePixelRatio;
  ctx.save();
  ctx.lineWidth = 1.5 * px;
  ctx.setLineDash([4 * px, 3 * px]);
  for (const mark of marks) {
    // A day's bar is centred on its first instant, so a time of day is half a day to the left.
    const x = valToPos(new Date(mark.at) / 1000 - day / 2, 'x', true);
    ctx.strokeStyle = ctx.fillStyle = color(mark.status === 'reverted' ? 'warn' : 'good');
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    ctx.beginPath();
    ctx.arc(x, bbox.top, 4 * px, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.restore();
}

// histogram shows a count for each of a few named buckets.
export function histogram(what, names, counts) {
  const label = `${what}: ${names.map((name, i) => `${counts[i]} ${name}`).join(', ')}`;
  return chart(label, [names.map((_, i) => i), counts], (color) => ({
    scales: { x: { time: false, range: [-0.5, names.length - 0.5] }, y: fromZero },
    x: { incrs: [1, 2, 3], space: 64, values: (_, ticks) => ticks.map((i) => names[i]) },
    y: { size: 56, space: 40, incrs: Array.from({ length: 10 }, (_, i) => [1, 2, 5].map((n) => n * 10 ** i)).flat() },
    series: [{ label: 'Size', value: (_, i) => names[i] ?? '' }, bars(color, what, count)],
  }));
}

// fileTiles draws a square for each file, filled as far as a query has to read it.
export function fileTiles(title, tiles) {
  const read = sum(tiles.filter((t) => t.touched > 0), (t) => t.files);
  const text = `opens ${count(read)} of ${plural(sum(tiles, (t) => t.files), 'file')}; ` +
    `the row groups it cannot skip hold ${bytes(sum(tiles, (t) => t.bytes * t.touched))} of ${bytes(sum(tiles, (t) => t.bytes))}`;
  return h('.stack',
    h('p', h('b', title), h('small', `It ${text}.`)),
    h(tiles.length > 120 ? '.tiles.many' : '.tiles', { role: 'img', 'aria-label': `${title}: the query ${text}` },
      tiles.map((t) => h('span', t.touched > 0 && h('i', { style: { height: `${Math.max(t.touched, 0.15) * 100}%` } })))));
}
