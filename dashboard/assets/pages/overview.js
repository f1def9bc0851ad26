import { get } from '../lib/api.js';
import { scansChart } from '../lib/charts.js';
import { h, path } from '../lib/dom.js';
import { bytes, count, percent, plural, sum, when } from '../lib/format.js';
import { column, grid, number, wide } from '../lib/grid.js';
import { badge, card, columns, empty, heading, link, load, meter, notice, stat, stats, tableLink, tabs } from '../lib/ui.js';
import { adviceCell, briefs, measured } from './recommendations.js';

export function overview({ tab = '30' }) {
  const fetchAll = () => Promise.all([
    get('/overview', { days: tab }), briefs({ status: 'proposed', limit: 5 }), briefs({ status: 'applied', limit: 5 }),
  ]);
  return [
    heading('Overview', 'What queries read, what Sastrugi has saved, and what is left to gain.'),
    tabs('/', tab, ['7', '7 days'], ['30', '30 days'], ['90', '90 days']),
    load(fetchAll, ([o, open, applied]) => [
      silence(o),
      totals(o),
      scans(o),
      columns(opportunities(open.rows), results(applied.rows)),
      columns(card('Needs attention', load(problems, attention)), mostScanned(o.tables ?? [])),
    ], 60000),
  ];
}

// silence warns of a log that has stopped growing, since every figure here then looks better than it is.
function silence({ last_query: last }) {
  return last && Date.now() - new Date(last) > 2 * 864e5 && notice('warn', 'The newest logged query ran ', when(last), '. See the ', link('/querylog', 'query log'), '.');
}

function totals(o) {
  const days = o.days ?? [];
  return stats(
    stat('Scanned', bytes(sum(days, (d) => d.bytes)), `in ${plural(sum(days, (d) => d.scans), 'table scan')}`),
    stat('Saved so far', bytes(o.saved_bytes), 'measured on the queries since', o.saved_bytes < 0 ? 'bad' : 'good'),
    stat('Spent', bytes(o.spent_bytes), `to apply ${plural(o.ever_applied, 'recommendation')}`),
    stat('Left to gain', `${bytes(o.open_saved_bytes_per_day)} a day`, `from ${plural(o.open, 'open recommendation')}`, 'accent'));
}

// scans is the chart of an overview, with the optimisations that it marks.
export function scans({ days, marks }) {
  marks ??= [];
  return card('Bytes scanned each day', !days?.length
    ? empty('No queries were logged in this time. Run sastrugi doctor for the listener settings that send them from Trino.')
    : [scansChart(days, marks), marks.slice(-3).map((m) =>
      h('small', badge(m.status), ' ', when(m.at), ': ', link(path`/recommendations/${m.id}`, m.title), ` on ${m.table}`))]);
}

function opportunities(open) {
  return card(['Best open opportunities', link('/recommendations', 'See all')], grid(open, [
    { title: 'Advice', wide: true, cell: adviceCell },
    column('Predicted', 'predicted_scan_reduction', (share) => meter(share, percent(share))),
    number('Saves a day', 'saved_bytes_per_day', bytes),
  ], { none: 'No advice awaits a decision.' }));
}

function results(applied) {
  return card(['Applied', link('/recommendations?tab=applied', 'See all')], grid(applied, [
    { title: 'Advice', wide: true, cell: adviceCell },
    number('Predicted', 'predicted_scan_reduction', percent),
    column('Measured', measured, (share) => (share == null ? badge('waiting') : meter(share, percent(share), 'good'))),
  ], { none: 'No advice has been applied yet.' }));
}

async function problems() {
  const [failed, alerts, polls, replicas, regressed, capture] = await Promise.all([
    get('/jobs', { state: 'failed', limit: 5 }), get('/alerts'), get('/catalog-polls'), get('/replicas'),
    briefs({ status: 'applied', verdict: 'regressed' }), get('/capture'),
  ]);
  const lastWeek = (job) => Date.now() - new Date(job.finished_at) < 7 * 864e5;
  return [
    ...polls.filter((p) => p.error).map((p) => ({ status: 'failed', route: '/catalogs', what: `Catalog ${p.catalog}`, why: p.error })),
    ...replicas.filter((r) => r.error || ['missing', 'unknown', 'stopped'].includes(r.status))
      .map((r) => ({ status: r.status, route: '/replication', what: `Replica ${r.target}`, why: r.error ?? r.note })),
    ...capture.counts.filter((c) => c.outcome.startsWith('refused_') && Date.now() - new Date(c.last_at) < 864e5)
      .map((c) => ({ status: 'refused', route: '/querylog', what: 'Query events', why: c.last_detail })),
    ...regressed.rows
      .map((r) => ({ status: 'regressed', route: path`/recommendations/${r.id}`, what: r.title, why: `Queries on ${r.table} read more than before.` })),
    ...failed.filter(lastWeek).map((j) => ({ status: 'failed', route: path`/jobs/${j.id}`, what: `${j.kind} ${j.table ?? ''}`, why: j.error })),
    ...alerts.filter((a) => !a.table).map((a) => ({ status: a.kind, route: '/jobs', what: 'Background work', why: a.message })),
    ...alerts.filter((a) => a.table).map((a) => ({ status: a.kind, route: path`/tables/${a.table}?tab=${a.kind === 'unsound' ? 'soundness' : 'policy'}`, what: a.table, why: a.message })),
  ];
}

function attention(list) {
  return grid(list, [
    { title: 'What', wide: true, cell: (p) => [link(p.route, p.what), h('small', p.why)] },
    { title: '', number: true, cell: (p) => badge(p.status) },
  ], { none: 'Nothing needs attention.', size: 5 });
}

function mostScanned(list) {
  const most = Math.max(...list.map((t) => t.bytes), 1);
  return card('Most scanned tables', grid(list.slice(0, 6), [
    wide('Table', 'table', tableLink),
    number('Scans', 'scans', count),
    column('Scanned', 'bytes', (n) => meter(n / most, bytes(n))),
  ], { none: 'No queries were logged in this time.' }));
}
