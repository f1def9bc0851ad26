import { get } from '../lib/api.js';
import { describe } from '../lib/describe.js';
import { h } from '../lib/dom.js';
import { plural, when } from '../lib/format.js';
import { column, grid } from '../lib/grid.js';
import { card, heading, link, load, tableLink } from '../lib/ui.js';

const limit = 1000;

export function audit({ before }) {
  const what = (e) => [
    e.summary,
    typeof e.detail === 'object' && h('details', h('summary.muted', 'Details'), describe(e.detail)),
    e.files && h('details', h('summary.muted', plural(e.files.length, 'file')), h('pre', e.files.join('\n'))),
  ];
  return [
    heading('Audit log', 'Who changed what, and every file that was deleted.'),
    card(null, load(() => get('/audit', { before, limit }), (list) => [
      grid(list, [
        column('When', 'at', when), column('Who', 'actor'), column('Table', 'table', tableLink),
        { title: 'What', wide: true, cell: what },
      ], { name: 'audit', search: (e) => `${e.actor} ${e.action} ${e.table ?? ''} ${e.summary} ${JSON.stringify(e.detail ?? '')}`, none: 'Nothing has been recorded.' }),
      list?.length === limit && link(`/audit?before=${encodeURIComponent(list.at(-1).at)}`, 'Earlier entries'),
    ])),
  ];
}
