import { get, post, remove } from '../lib/api.js';
import { h, path } from '../lib/dom.js';
import { bytes, when, words } from '../lib/format.js';
import { action, showJob } from '../lib/forms.js';
import { actions, column, grid, number, wide } from '../lib/grid.js';
import { bodyFields } from '../lib/schema.js';
import { card, columns, empty, facts, load, notice } from '../lib/ui.js';
import { leftAlone, planText } from './results.js';

export function optimizeAction(table) {
  const route = path`/tables/${table}/optimize`;
  return action('Optimize', {
    role: 'approver', style: 'primary', title: `Optimize ${table}`,
    about: 'With nothing filled in, this merges small files and deletes, and keeps the table’s layout. The rows do not change.',
    fields: () => bodyFields('post', '/tables/{table}/optimize', { first: ['layout', 'where', 'target_size', 'max_bytes'], only: true }),
    async preview(values) {
      const { plan } = await post(route, values, { dry_run: true });
      return [notice('accent', planText(plan)), leftAlone(plan)];
    },
    run: async (values) => showJob((await post(route, values)).job),
  });
}

// policy is what Sastrugi does to a table by itself, and what it is waiting for.
export function policy(table) {
  return load(() => get(path`/tables/${table}/status`), (s) => [
    s.paused && notice('warn', s.paused),
    s.alerts?.map((a) => notice('warn', a.message)),
    columns(
      card('Policy', facts(['Set by', s.source], ['Rewritten today', bytes(s.spent_today)],
        ...Object.entries(s.policy).map(([key, value]) => [words(key), [value].flat().join(', ')]))),
      h('.stack', card('What comes next', next(s.next)), holds(table, s.holds))),
  ], 10000);
}

function next(plan) {
  if (!plan) return empty('Nothing: this table is rewritten only when you ask.');
  return [
    h('p', planText(plan)),
    plan.groups?.length > 0 && grid(plan.groups, [wide('Why', 'reason'), number('Files', 'files'), number('Size', 'bytes', bytes)], { size: 5 }),
    leftAlone(plan),
  ];
}

function holds(table, list) {
  const route = path`/tables/${table}/holds`;
  const add = action('Add hold', {
    role: 'approver', about: 'A hold keeps rewrites off the table, as during a backfill.',
    fields: () => bodyFields('post', '/tables/{table}/holds'), run: (values) => post(route, values).then(() => `Put a hold on ${table}.`),
  });
  const release = ({ name }) => action('Release', { role: 'approver', title: `Release the hold ${name}?`, run: () => remove(route, { name }).then(() => `Released the hold ${name}.`) });
  return card(['Holds', add], grid(list, [wide('Name', 'name'), column('By', 'actor'), column('Ends', 'until', when), actions(release)], { none: 'No holds.' }));
}
