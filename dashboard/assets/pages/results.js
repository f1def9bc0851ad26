// What jobs and their previews come to, in sentences and tables.
import { h, path } from '../lib/dom.js';
import { bytes, count, duration, percent, plural, when } from '../lib/format.js';
import { column, grid, number, wide } from '../lib/grid.js';
import { badge, jobLink, link, notice, tableLink } from '../lib/ui.js';

const sentences = (...items) => items.flat().filter(Boolean).map((item) => h('p', item));

export function planText(p) {
  const tidying = [p.dangling_deletes > 0 && `Drops ${plural(p.dangling_deletes, 'delete file')} that apply to nothing.`, p.merge_manifests && 'Merges manifests.'];
  let rewriting = 'No data file needs rewriting.';
  if (p.files) rewriting = `Rewrites ${plural(p.files, 'file')} (${bytes(p.bytes)}) in ${plural(p.groups.length, 'commit')}, in about ${duration(p.estimate.seconds * 1000)}.`;
  else if (p.skipped?.some((s) => s.blocked)) rewriting = 'Some files need rewriting, but none can be rewritten now.';
  return [rewriting, ...tidying].filter(Boolean).join(' ');
}

export function leftAlone({ skipped }) {
  return skipped?.length > 0 && grid(skipped, [
    column('Left alone', 'partition', (name) => name || 'the whole table'), wide('Why', 'reason'), skipped.some((s) => s.until) && column('Until', 'until', when),
  ], { size: 5 });
}

export function optimized(r) {
  return [
    sentences(
      r.files_removed > 0 && `Rewrote ${plural(r.files_removed, 'file')} (${bytes(r.bytes_read)}) as ${count(r.files_added)} (${bytes(r.bytes_written)}), with the same ${plural(r.rows, 'row')}.`,
      r.deletes_removed > 0 && `Removed ${plural(r.deletes_removed, 'delete file')}.`,
      r.manifests_merged && 'Merged manifests.',
      r.commits ? `That took ${plural(r.commits, 'commit')}.` : 'Nothing was committed.'),
    r.gave_way?.map((reason) => notice('warn', `Some groups ${reason}.`)),
  ];
}

export function undone(r) {
  return [
    h('p', 'Undid ', jobLink(r.job), ' on ', tableLink(r.table), `: ${plural(r.files_restored, 'file')} back in place of ${count(r.files_removed)}.`),
    sentences(r.layout_restored && 'The table has its earlier layout again.', r.kept && `The rewritten files stay: ${r.kept}.`),
  ];
}

export function advised({ recommendations, findings, health }) {
  const advice = recommendations ?? [];
  return [
    h('p', `Looked at ${plural(findings?.length ?? 0, 'table')}, and made ${plural(advice.length, 'recommendation')}.`),
    health && h('p', 'No queries are logged yet, so there is nothing to go by. Run sastrugi import to add past ones.'),
    advice.length > 0 && grid(advice, [
      { title: 'Advice', wide: true, cell: (r) => [r.id ? link(path`/recommendations/${r.id}`, r.title) : r.title, h('small', r.table)] },
      number('Predicted saving', 'predicted_scan_reduction', percent), number('Saves a day', 'saved_bytes_per_day', bytes),
    ], { size: 10 }),
    findings?.length > 0 && grid(findings, [
      column('Table', 'table', tableLink), { title: 'Finding', wide: true, cell: (f) => [f.failed && [badge('failed'), ' '], f.reason] },
    ], { size: 10 }),
  ];
}

export function cleaned(r) {
  const parts = [
    r.ttl && { ...r.ttl, what: `Whole files of rows whose ${r.ttl.column} is before ${new Date(r.ttl.before).toLocaleString()}` },
    r.snapshots && { ...r.snapshots, what: 'Files that only those snapshots need' },
    r.metadata && { ...r.metadata, what: 'Old metadata files' },
    r.orphans && { ...r.orphans, what: 'Orphans' },
  ].filter(Boolean);
  const kept = Object.entries(r.snapshots?.kept ?? {}).map(([why, n]) => `${count(n)} for ${why}`).join(', ');
  const files = (p) => p.files?.length > 0 && h('details', h('summary.muted', 'Which'), h('pre', p.files.join('\n')));
  return [
    sentences(
      r.snapshots && `${r.dry_run ? 'Would expire' : 'Expired'} ${plural(r.snapshots.snapshots?.length ?? 0, 'snapshot')}.${kept && ` Kept: ${kept}.`}`,
      r.snapshots?.refs?.length > 0 && `Past their maximum age: ${r.snapshots.refs.join(', ')}.`,
      r.ttl?.rewritten?.length > 0 && `${r.dry_run ? 'Would write' : 'Wrote'} ${plural(r.ttl.rewritten.length, 'file')} again, without the expired rows.`),
    r.skipped && notice('warn', `Skipped ${r.skipped}.`),
    parts.length > 0 && grid(parts, [
      { title: r.dry_run ? 'Would remove' : 'Removed', wide: true, cell: (p) => [p.batch ? link(path`/trash/${p.batch}`, p.what) : p.what, files(p)] },
      number('Files', 'count'), number('Size', 'bytes', bytes),
    ]),
  ];
}

// failback shows the plan or the result of one table's failback.
export function failback(f) {
  if (f.problem) return notice('bad', `${f.source}: ${f.problem}`);
  return h('.stack',
    h('p', h('b', f.target), ` gets ${plural(f.snapshots, 'snapshot')} from ${f.source}, in ${plural(f.files, 'file')} (${bytes(f.bytes)}).`),
    f.properties && h('ul', f.properties.map((change) => h('li', change))),
    f.uncopied ? [
      notice('warn', `${plural(f.uncopied.length, 'commit')} of the old primary never reached the replica. After the failback, those changes can be read only under a tag.`),
      grid(f.uncopied, [
        column('When', 'at', when), { title: 'Commit', wide: true, cell: (c) => [`${c.operation} on ${c.ref}`, h('small', `kept by ${c.tag}`)] },
        number('Rows added', 'added_rows'),
      ], { size: 5 }),
    ] : h('p.muted', 'Every commit of the old primary was copied.'));
}
