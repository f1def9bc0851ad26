import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, none, when } from '../lib/format.js';
import { remoteGrid } from '../lib/grid.js';
import { badge, card, heading, tableLink } from '../lib/ui.js';

// A table's figures are zero until it has been looked at.
const figure = (title, key, format = count) => ({ title, sort: key, number: true, cell: (t) => (t.checked_at ? format(t[key]) : none) });

export function tables() {
  const fetcher = (query) => get('/tables', query).then(({ tables, total }) => ({ rows: tables, total }));
  return [
    heading('Tables', 'Every table in the catalogs, as it was after its latest commit.'),
    card(null, remoteGrid(fetcher, [
      { title: 'Table', sort: 'name', wide: true, cell: (t) => [tableLink(t.table), h('small', t.layout)] },
      { title: 'Alerts', sort: 'alerts', cell: (t) => t.alerts?.map((a) => badge(a.kind)) ?? none },
      figure('Size', 'bytes', bytes), figure('Rows', 'rows'), figure('Files', 'data_files'), figure('Small files', 'small_files'),
      figure('Delete files', 'delete_files'), figure('Snapshots', 'snapshots'),
      { title: 'Changed', sort: 'updated', number: true, cell: (t) => when(t.updated_at) },
    ], { name: 'tables', every: 5000, none: 'No tables yet. They appear soon after a catalog is added.' })),
  ];
}
