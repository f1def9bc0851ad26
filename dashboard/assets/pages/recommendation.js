import { get, post } from '../lib/api.js';
import { fileTiles } from '../lib/charts.js';
import { h, path } from '../lib/dom.js';
import { bytes, count, duration, money, none, percent, plural, when } from '../lib/format.js';
import { action, showJob } from '../lib/forms.js';
import { column, grid, number, wide } from '../lib/grid.js';
import { badge, card, columns, empty, facts, heading, ifExists, jobLink, load, meter, notice, sql, stat, stats, tableLink } from '../lib/ui.js';
import { progress } from './jobs.js';
import { payback } from './recommendations.js';

const busy = (r) => ['applying', 'reverting'].includes(r.status);
const saving = (tone) => (share) => (share == null ? none : meter(share, percent(share), tone));

export function recommendation(id) {
  return ifExists(get(path`/recommendations/${id}`), 'recommendation', load(() => get(path`/recommendations/${id}`), (r) => [
    heading(r.title, [badge(r.status), ' ', tableLink(r.table)], decisions(r)),
    h('p', r.summary),
    ['failed', 'stale'].includes(r.status) && notice('bad', r.history.at(-1)?.note ?? r.status),
    busy(r) && r.job > 0 && notice('accent', load(() => get(path`/jobs/${r.job}`), (j) => h('.row', jobLink(j.id), badge(j.activity ?? j.state), progress(j)), 1000)),
    stats(
      stat('Predicted saving', percent(r.predicted_scan_reduction),
        r.predicted_high > r.predicted_low ? `of scanned bytes; likely ${percent(r.predicted_low)} to ${percent(r.predicted_high)}` : 'of scanned bytes', 'accent'),
      stat('Saves a day', bytes(r.saved_bytes_per_day), `going by ${plural(r.evidence.queries, 'logged scan')}`),
      stat('Cost', bytes(r.cost_bytes), 'to rewrite or build from, once'),
      stat('Payback', payback(r), 'until the saving equals the cost')),
    r.status === 'proposed' && load(() => get('/usage/savings', { table: r.table }), (list) => inMoney(list.find((s) => s.id === r.id))),
    r.status === 'applied' && card('Predicted and measured', load(() => get(path`/recommendations/${id}/impact`), impact)),
    r.status !== 'applied' && r.impact && card('Predicted and measured', impact(r.impact)),
    r.rehearsal && card('Rehearsed', rehearsal(r)),
    r.statement && card('The statement to run', h('pre', r.statement)),
    picture(r.evidence.picture),
    shapes(r.evidence.shapes),
    columns(alternatives(r.evidence.alternatives), basis(r)),
  ], (r) => busy(r) && 1000));
}

function inMoney(s) {
  if (s?.net_per_month == null) return null;
  const amount = (n) => n != null && money(n, s.currency);
  return card('In money', facts(
    ['Net saving a month', h('b', amount(s.net_per_month))], ['Queries cost less by', amount(s.gross_per_month)], ['Upkeep a month', amount(s.upkeep_per_month)],
    ['Storage a month', amount(s.storage_per_month)], ['To apply, spread over a year', amount(s.one_off)]));
}

function decisions(r) {
  const decide = (label, verb, about, style, ...fields) => action(label, {
    role: 'approver', style, about, title: `${label}: ${r.title}`,
    fields: [...fields, { name: 'note', label: 'Note', help: 'Kept with your name in the history.' }],
    run: (values) => post(path`/recommendations/${r.id}/${verb}`, values).then((now) => `The advice is ${now.status}.`),
  });
  const open = ['proposed', 'failed'].includes(r.status);
  const { kind, columns: keys = [] } = r.action?.layout ?? {};
  const declare = r.kind === 'layout' && kind === 'linear' && !keys.some((key) => key.bits) && {
    name: 'declare_sort_order', type: 'check', label: 'Also declare it as the table’s sort order',
    help: 'The table’s writers will then sort too, which slows them.',
  };
  const effect = r.statement ? 'This only records the decision: you run the statement yourself.'
    : `This queues a job on ${r.table} that works through about ${bytes(r.cost_bytes)}. The table’s rows do not change.`;
  return [
    r.status === 'proposed' && ['layout', 'index', 'rollup'].includes(r.kind) && r.cost_bytes > 0 && action('Rehearse', {
      role: 'approver', title: `Rehearse: ${r.title}`,
      about: 'This makes the change to a copy of a part of the table, replays logged queries on it, and removes the copies. The table is only read.',
      run: () => post(path`/recommendations/${r.id}/rehearse`).then((reply) => showJob(reply.job)),
    }),
    open && decide('Reject', 'reject', 'The table is left as it is.', ''),
    ['applied', 'failed'].includes(r.status) && decide('Revert', 'revert', 'This queues a job that takes the change back. The table’s rows do not change.', 'danger'),
    open && decide('Approve', 'approve', effect, 'primary', declare),
  ];
}

function impact(i) {
  if (i.verdict === 'waiting') return empty(i.note || 'Too few comparable queries have run since it was applied.');
  const pair = (format, before, after) => (s) => `${format(s[before])} → ${format(s[after])}`;
  return [
    stats(
      stat('Predicted', percent(i.predicted_scan_reduction), 'fewer bytes, by the simulation', 'accent'),
      stat('Measured', percent(i.measured_scan_reduction), `fewer bytes, as ${i.source || 'the query log'} reported`, i.verdict === 'regressed' ? 'bad' : 'good'),
      stat('Latency', percent(Math.abs(i.measured_latency_reduction)), i.measured_latency_reduction < 0 ? 'higher' : 'lower'),
      stat('Saved so far', bytes(i.saved_bytes), `in ${plural(i.queries_after, 'query', 'queries')}`)),
    h('p.muted', badge(i.verdict), ` The shapes that have run again account for ${percent(i.coverage)} of the earlier bytes. `, i.note),
    grid(i.shapes, [
      wide('Query shape', (s) => s.sql || s.fingerprint, sql),
      { title: 'Queries', number: true, cell: pair(count, 'queries_before', 'queries_after') },
      { title: 'Bytes a query', number: true, cell: pair(bytes, 'bytes_before', 'bytes_after') },
      { title: 'Time', number: true, cell: pair(duration, 'millis_before', 'millis_after') },
      column('Predicted', 'predicted_reduction', saving()),
      { title: 'Measured', cell: (s) => [saving('good')(s.measured_reduction), s.shared && h('small', 'its own part')] },
    ], { size: 10 }),
  ];
}

function rehearsal({ rehearsal: run, evidence }) {
  const queryOf = (s) => evidence.shapes?.find((e) => e.fingerprint === s.fingerprint)?.sql || s.fingerprint;
  const pair = (title, figure, format) => run.shapes.some((s) => s.before[figure])
    && { title, number: true, cell: (s) => `${format(s.before[figure] ?? 0)} → ${format(s.after[figure] ?? 0)}` };
  return [
    !run.answers_agree && notice('bad', 'Some queries answered differently from the new files.'),
    stats(
      stat('Predicted', percent(run.predicted_reduction), 'fewer bytes, by the simulation', 'accent'),
      stat('Rehearsed', percent(run.reduction), `fewer bytes, measured by ${run.source}`, run.reduction > 0 ? 'good' : 'bad'),
      stat('Copied', bytes(run.bytes), `${percent(run.share)} of the table, for ${plural(run.queries, 'query', 'queries')}`)),
    run.notes && h('ul.muted', run.notes.map((note) => h('li', note))),
    grid(run.shapes, [
      wide('Query shape', queryOf, sql),
      pair('Bytes a query', 'bytes', bytes), pair('Requests', 'requests', (n) => count(Math.round(n))),
      pair('CPU', 'cpu_millis', duration), pair('Time', 'millis', duration),
      column('Predicted', 'predicted_reduction', saving()),
      column('Rehearsed', 'reduction', saving('good')),
      run.shapes.some((s) => s.answers) && column('Answers', 'answers'),
    ].filter(Boolean), { size: 10 }),
  ];
}

function picture(p) {
  return p?.before && p.after && card('What a typical query reads',
    h('pre', `WHERE ${p.filter}`),
    columns(fileTiles('Before', p.before), fileTiles('After', p.after)));
}

function shapes(list) {
  return list && card('Who gains and who loses', grid(list, [
    wide('Query shape', (s) => s.sql || s.filter || s.fingerprint, sql),
    { title: 'Run by', cell: (s) => [s.user ?? none, s.source && h('small', s.source)] },
    number('Queries', 'queries'),
    number('Reads before', 'bytes_before', bytes),
    number('Reads after', 'bytes_after', bytes),
    column('Saving', 'reduction', saving()),
  ], { size: 10 }));
}

function alternatives(list) {
  return list && card('Alternatives considered', grid(list, [
    { title: 'Layout', wide: true, cell: (a) => [a.layout, ' ', a.chosen && badge('chosen')] },
    column('Saving', 'reduction', saving()),
  ]));
}

function basis({ evidence: e, history, job }) {
  return card('Evidence and history',
    facts(
      ['Queries', e.from && [`${count(e.queries)}, from `, when(e.from), ' to ', when(e.to)]],
      ['Held out', e.held_out && `${count(e.held_out)} later queries, used only to score it`],
      ['Sample', e.sample_rows && plural(e.sample_rows, 'row')],
      ['Average query', e.bytes_before > 0 && `${bytes(e.bytes_before)} → ${bytes(e.bytes_after)}`],
      ['At the store', e.store_bytes_before > 0 && `${bytes(e.store_bytes_before)} → ${bytes(e.store_bytes_after)}, as simulated`],
      ['Carried out by', job && jobLink(job)]),
    e.notes && h('ul.muted', e.notes.map((note) => h('li', note))),
    grid(history, [
      column('Status', 'status', badge), column('When', 'at', when), column('By', 'by', (by) => by ?? 'Sastrugi'), wide('Note', 'note'),
    ]));
}
