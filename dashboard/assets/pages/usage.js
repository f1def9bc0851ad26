import { get } from '../lib/api.js';
import { scansChart } from '../lib/charts.js';
import { csvButton } from '../lib/csv.js';
import { h, path } from '../lib/dom.js';
import { bytes, count, duration, money, none, percent, plural, when, words } from '../lib/format.js';
import { column, grid, number, wide } from '../lib/grid.js';
import { card, empty, heading, link, load, meter, NoSuchPage, notice, sql, stat, stats, tableLink } from '../lib/ui.js';

const groupings = ['table', 'user', 'team', 'source', 'shape', 'engine'];
const figureKeys = ['queries', 'scans', 'bytes', 'unreported_scans', 'cpu_ms', 'cost'];
const unknown = 'unknown';

const address = (query) => `/usage?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
const selectionOf = (query) => Object.fromEntries(groupings.filter((by) => query[by]).map((by) => [by, query[by]]));
const size = (n) => (n == null ? unknown : bytes(n));
const cpu = (ms) => (ms == null ? unknown : duration(ms));

function bytesRead(figures) {
  if (!figures.unreported_scans) return size(figures.bytes);
  return figures.bytes ? `≥ ${bytes(figures.bytes)}` : unknown;
}

// choices links each [value, label] to this page with one parameter changed.
function choices(query, name, ...pairs) {
  return h('.tabs', pairs.map(([value, label]) =>
    h('a', { href: `#${address({ ...query, [name]: value })}`, 'aria-current': value === query[name] && 'page' }, label)));
}

export function usage(given) {
  const selection = selectionOf(given);
  const selected = Object.keys(selection);
  const query = { tab: 'spending', since: '30d', by: selected.length && !selection.shape ? 'shape' : selection.shape ? 'user' : 'table', ...given };
  const pages = { spending, unread, savings };
  if (!Object.hasOwn(pages, query.tab) || !groupings.includes(query.by)) throw new NoSuchPage();
  const about = selected.map((by) => h('span.badge', `${by}: ${selection[by] === '-' ? '(none)' : selection[by]} `,
    h('a', { href: `#${address({ ...query, [by]: '' })}`, 'aria-label': `Show every ${by}` }, '✕')));
  return [
    heading('Usage', selected.length ? about.flatMap((badge) => [badge, ' ']) : 'Who reads what, and what it costs.',
      query.tab !== 'savings' && choices(query, 'since', ['7d', '7 days'], ['30d', '30 days'], ['90d', '90 days'])),
    !selected.length && choices(query, 'tab', ['spending', 'Spending'], ['unread', 'Unread data'], ['savings', 'Savings']),
    pages[query.tab](query),
  ];
}

function coverage(c) {
  const doubt = c.not_understood > 0 && ` The tables or filters of ${plural(c.not_understood, 'query', 'queries')} are not known.`;
  return h('p.muted', `The log has queries on ${c.days_with_queries} of these ${plural(c.days, 'day')}. It was read `, when(c.to), '.', doubt);
}

function spending(query) {
  const asked = { since: query.since, ...selectionOf(query) };
  return load(() => get('/usage/summary', { ...asked, prepared: true }), (s) => (s.total.queries === 0
    ? card(null, empty('The log has no such queries in this time. Run sastrugi import to add past ones.'))
    : [
      totals(s),
      coverage(s.coverage),
      query.shape && s.by.shape[0]?.sql && card('Its latest query', h('pre', s.by.shape[0].sql)),
      card(['Largest first', csvButton(`usage-by-${query.by}`, ['key', ...figureKeys, 'currency', 'users', 'last_at', 'table', 'sql'],
        () => get('/usage', { ...asked, by: query.by }))],
      choices(query, 'by', ...groupings.filter((by) => !query[by]).map((by) => [by, words(by)])), ranking(s, query)),
      s.advice.length > 0 && advice(s.advice),
      s.total.bytes > 0 && card('Bytes read each day', scansChart(s.days, [])),
      card(['Queries that their authors could mend',
        csvButton('cures', ['kind', 'table', 'shape', 'users', 'message', 'sql', ...figureKeys], () => get('/usage/cures', asked))], cures(s, query)),
    ]));
}

function totals({ total, currency }) {
  return stats(
    total.cost == null ? stat('Cost', none, currency ? 'no price applies to these queries' : 'set prices in the configuration')
      : stat('Cost', money(total.cost, currency), 'at the configured prices', 'accent'),
    stat('Read', bytesRead(total), total.unreported_scans ? `not reported for ${plural(total.unreported_scans, 'scan')}` : 'as the engines reported'),
    stat('CPU', cpu(total.cpu_ms), 'as the engines reported'),
    stat('Queries', count(total.queries), `with ${plural(total.scans, 'table scan')}`));
}

function figureColumns({ total, currency }) {
  const share = (row) => (total.cost ? row.cost / total.cost : row.bytes / total.bytes);
  const known = (row) => (total.cost ? row.cost != null : total.bytes > 0 && row.bytes != null);
  return [
    number('Queries', 'queries'),
    { title: 'Read', number: true, sort: (row) => row.bytes ?? -1, cell: bytesRead },
    number('CPU', 'cpu_ms', cpu),
    total.cost != null && number('Cost', 'cost', (amount) => money(amount, currency)),
    { title: 'Share', cell: (row) => (known(row) ? meter(share(row), percent(share(row))) : none) },
  ];
}

function ranking(summary, query) {
  const rows = summary.by[query.by] ?? [];
  const narrowed = (row) => address({ since: query.since, ...selectionOf(query), [query.by]: row.key || '-' });
  return grid(rows, [
    { title: words(query.by), wide: true, sort: (row) => row.key, cell: (row) => [link(narrowed(row), row.key || '(none)'), row.sql && sql(row.sql)] },
    ...figureColumns(summary),
    query.by !== 'user' && number('Users', 'users'),
  ], { size: 10, none: 'None of these queries has one.' });
}

const adviceCell = (r) => [link(path`/recommendations/${r.id}`, r.title), h('small', r.table)];

function advice(list) {
  return card('Advice that would help', grid(list, [
    { title: 'Advice', wide: true, cell: adviceCell },
    number('These queries would have read less by', 'saved_bytes', size),
  ], { size: 5 }));
}

function cures(summary, query) {
  return grid(summary.cures, [
    { title: 'Cure', wide: true, cell: (c) => [link(address({ since: query.since, shape: c.shape }), c.message), h('small', c.table), c.sql && sql(c.sql)] },
    { title: 'Run by', cell: (c) => (c.users.length ? c.users.map((user) => h('', link(address({ since: query.since, user }), user))) : none) },
    ...figureColumns(summary),
  ], { size: 5, none: 'No cure was found for the costliest queries.' });
}

function unread({ since }) {
  const list = (u, key, title, ...more) => card(
    [title, csvButton(`unread-${key}`, ['table', 'column', 'bytes', 'cost_per_month', 'changed_at'], async () => (await get('/usage/unread', { since }))[key])],
    grid(u[key], [
      wide('Table', 'table', tableLink), ...more, number('Stored', 'bytes', size),
      u.currency && number('Cost a month', 'cost_per_month', (amount) => money(amount, u.currency)),
      column('Table changed', 'changed_at', when),
    ], { name: `unread ${key}`, size: 10, none: 'None are known to be unread.', search: (row) => `${row.table} ${row.column ?? ''}` }));
  return load(() => get('/usage/unread', { since, prepared: true }), (u) => [
    coverage(u.coverage),
    notice('warn', 'The log may lack some engines and days. Ask the owners before you drop anything.'),
    u.problems?.map((problem) => notice('bad', `Left out: ${problem}`)),
    list(u, 'tables', 'The largest tables that no logged query read'),
    list(u, 'columns', 'The largest unread columns of the other tables', column('Column', 'column')),
  ]);
}

function savings() {
  const keys = ['id', 'table', 'title', 'saved_bytes_per_month', 'gross_per_month', 'upkeep_per_month', 'storage_per_month', 'one_off', 'net_per_month', 'currency'];
  return load(() => get('/usage/savings', { limit: 25 }), (list) => {
    const amount = (title, key) => list.some((s) => s[key] != null) && number(title, key, (n) => money(n, list[0].currency));
    return card(['The open advice that saves the most bytes', csvButton('savings', keys, () => get('/usage/savings'))],
      grid(list, [
        { title: 'Advice', wide: true, cell: adviceCell },
        number('Less read a month', 'saved_bytes_per_month', bytes),
        amount('Gross a month', 'gross_per_month'), amount('To apply', 'one_off'), amount('Net a month', 'net_per_month'),
        number('Shapes that lose', (s) => s.losers.length),
      ], { none: 'No advice awaits a decision.' }),
      h('small', 'Net is gross, less upkeep, storage and a twelfth of the cost to apply. For a page to print, run sastrugi report --out report.html.'));
  });
}
