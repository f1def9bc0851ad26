import { get, post } from '../lib/api.js';
import { h, path } from '../lib/dom.js';
import { bytes, none, plural, sum, when } from '../lib/format.js';
import { action } from '../lib/forms.js';
import { actions, column, grid, number, wide } from '../lib/grid.js';
import { badge, card, heading, ifExists, link, load, stat, stats } from '../lib/ui.js';

const restorable = ['pending', 'kept'];
const isUncounted = (b) => b.kind === 'table' && !b.files;

export function trash() {
  return [
    heading('Trash', 'Files wait here before they are erased. Until then, what they belonged to can be restored.'),
    load(() => get('/trash', { limit: 2000 }), (list) => [totals(list), card(null, batches(list))], 10000),
  ];
}

function totals(list) {
  const of = (label, statuses, tone) => {
    const some = list.filter((b) => statuses.includes(b.status));
    return stat(label, bytes(sum(some, (b) => b.bytes)), `${plural(sum(some, (b) => b.files), 'file')} in ${plural(some.length, 'batch', 'batches')}`, tone);
  };
  return stats(of('Can be restored', restorable, 'accent'), of('Restored', ['restored']), of('Erased', ['erased']));
}

const contents = { files: 'Files', snapshots: 'Expired snapshots', table: 'Dropped table' };

function restore(batch) {
  return [...restorable, 'unknown'].includes(batch.status) && action('Restore', {
    title: `Restore to ${batch.table}`,
    about: `${contents[batch.kind]}: ${batch.reason}`,
    fields: [batch.kind === 'table' && { name: 'as', label: 'Under another name', placeholder: batch.table }],
    run: async (values) => h('p', (await post(path`/tables/${batch.table}/restore`, { ...values, batch: batch.id })).summary),
  });
}

export function batches(list) {
  return grid(list, [
    column('When', 'at', when),
    { title: 'What', wide: true, sort: (b) => b.table, cell: (b) => [link(path`/trash/${b.id}`, `${contents[b.kind]} of ${b.table}`), h('small', b.reason), b.note && h('small.toned.bad', b.note)] },
    column('Status', 'status', badge),
    number('Files', (b) => (isUncounted(b) ? null : b.files)),
    number('Size', (b) => (isUncounted(b) || (b.files && !b.bytes) ? null : b.bytes), bytes),
    column('By', 'actor', (actor) => actor ?? none),
    actions(restore),
  ], { search: (b) => `${b.table} ${b.reason} ${b.status}`, name: 'trash', none: 'The trash is empty.' });
}

export function batch(id) {
  const asked = get(path`/trash/${id}/files`);
  return ifExists(asked, 'batch',
    heading('Files in the trash', `Batch ${id}`),
    card(null, load(() => get(path`/trash/${id}/files`), (files) =>
      grid(files, [wide('File', (f) => f, (f) => h('code', f))], { search: (f) => f, size: 50, none: 'This batch lists no file to erase. Sastrugi never erases those of a table that another engine dropped.' }))));
}
