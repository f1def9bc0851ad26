import { get, post } from '../lib/api.js';
import { path } from '../lib/dom.js';
import { when } from '../lib/format.js';
import { action, showJob } from '../lib/forms.js';
import { column, grid, wide } from '../lib/grid.js';
import { bodyFields } from '../lib/schema.js';
import { badge, card, load } from '../lib/ui.js';
import { cleaned } from './results.js';
import { batches } from './trash.js';

// cleanup is a table's part of the trash, and what may still hold its deleted rows.
export function cleanup(table) {
  const route = path`/tables/${table}/clean`;
  const clean = action('Clean', {
    title: `Clean ${table}`, about: 'Files go to the trash, from where they can be restored for a time.',
    fields: () => bodyFields('post', '/tables/{table}/clean', { first: ['snapshots_older_than', 'orphans_older_than'], only: true }),
    preview: async (values) => cleaned((await post(route, values, { dry_run: true })).report),
    run: async (values) => showJob((await post(route, values)).job),
  });
  return [
    card(['In the trash', clean], load(() => get('/trash', { table }), batches)),
    card('What may still hold deleted rows', load(() => get(path`/tables/${table}/erasure`), (e) => grid(e.holders, [
      column('Kind', 'kind'), wide('Name', 'name'), wide('Why', 'why'), column('Since', 'since', when), column('Status', 'overdue', (late) => late && badge('overdue')),
    ], { none: 'Nothing does.', size: 10 }))),
  ];
}
