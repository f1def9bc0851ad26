import { get, post, put, remove } from '../lib/api.js';
import { h, path } from '../lib/dom.js';
import { bytes, count } from '../lib/format.js';
import { action, showJob } from '../lib/forms.js';
import { actions, column, grid, number, wide } from '../lib/grid.js';
import { bodyFields } from '../lib/schema.js';
import { badge, card, load, meter } from '../lib/ui.js';

const coverage = (covered, missing) => meter(covered / (covered + missing || 1), `${count(covered)} of ${count(covered + missing)} files`, missing ? 'warn' : 'good');
const follow = (change) => showJob(change.job);

export function indexes(table) {
  const route = path`/tables/${table}/indexes`;
  const add = action('Add index', {
    about: 'Name the columns for each kind of index.',
    fields: () => bodyFields('post', '/tables/{table}/indexes', { first: ['bloom', 'bitmap', 'text'] }),
    run: (values) => post(route, values).then(follow),
  });
  const drop = (x) => action('Drop', {
    style: 'danger', title: `Drop the ${x.kind} index on ${x.column}?`, about: 'Queries give the same answers, and read more files.',
    run: () => post(`${route}/drop`, { [x.kind]: [x.column] }).then(() => `Dropped the ${x.kind} index on ${x.column}.`),
  });
  return card(['Indexes', add], load(() => get(route), (list) => grid(list, [
    wide('Column', 'column'), column('Kind', 'kind'), { title: 'Covers', cell: (x) => coverage(x.files, x.missing) }, number('Size', 'bytes', bytes), actions(drop),
  ], { none: 'This table has no index.' }), 10000));
}

// gateway says whether queries that come through the gateway use the table's indexes and rollups.
export function gateway(table) {
  const route = path`/tables/${table}/gateway`;
  const labels = { index: 'Skip files by index', rollup: 'Answer from rollups', 'top-n': 'Skip files for ORDER BY with LIMIT' };
  return load(() => get(route), ({ rewrites }) => card(['Through the gateway', action('Change', {
    verb: 'Save', title: `Rewrite queries on ${table}`,
    fields: Object.entries(labels).map(([name, label]) => ({ name, label, type: 'check' })),
    values: Object.fromEntries((rewrites ?? []).map((kind) => [kind, true])),
    run: (values) => put(route, { rewrites: Object.keys(values) }).then(() => 'Saved.'),
  })], h('p.muted', rewrites?.map((kind) => `${labels[kind]}. `).join('') || 'Queries on this table pass through unchanged.')));
}

function view(route) {
  return load(() => get(route), (v) => (v.status === 'created' ? h('small', `view ${v.view}`) : h('details',
    h('summary', h('span.muted', `view ${v.view} `), badge(v.status)), h('small', `${v.note}. To create it, run in Trino:`), h('pre', v.sql))));
}

export function rollups(table) {
  const route = path`/tables/${table}/rollups`;
  const add = action('Add rollup', {
    fields: () => bodyFields('post', '/tables/{table}/rollups', { first: ['name', 'by', 'measures', 'joins'] }),
    run: (values) => post(route, values).then(follow),
  });
  const buttons = (r) => [
    action('Refresh', { title: `Refresh the rollup ${r.name}?`, run: () => post(route + path`/${r.name}/refresh`).then(follow) }),
    action('Drop', { style: 'danger', title: `Drop the rollup ${r.name}?`, about: `${r.table} is dropped with it, and its view if it has one.`, run: () => remove(route + path`/${r.name}`).then(() => `Dropped the rollup ${r.name}.`) }),
  ];
  return card(['Rollups', add], load(() => get(route), (list) => grid(list, [
    { title: 'Rollup', wide: true, cell: (r) => [r.name, r.problem ? h('small', r.problem) : view(route + path`/${r.name}/view`)] },
    column('State', 'state', badge), { title: 'Covers', cell: (r) => coverage(r.covered, r.uncovered) }, number('Size', 'bytes', bytes), actions(buttons),
  ], { none: 'This table has no rollup.' }), 10000));
}
