import { get, post } from '../lib/api.js';
import { h, path } from '../lib/dom.js';
import { bytes, count, duration, none, plural, when } from '../lib/format.js';
import { action, showJob } from '../lib/forms.js';
import { actions, column, grid, number, wide } from '../lib/grid.js';
import { bodyFields } from '../lib/schema.js';
import { badge, card, heading, ifExists, link, load, notice, tableLink, tabs } from '../lib/ui.js';
import { definitions } from './definitions.js';
import { failback } from './results.js';

const views = { replicas: ['Replicas', replicas], operations: ['Operations', operations], checks: ['Checks', checks], mappings: ['Mappings', mappings] };
const seconds = (s) => duration(s * 1000);
const pair = (r, problem) => [tableLink(r.target), h('small', `from ${r.source}`), problem && h('small.toned.bad', problem)];

export function replication({ tab = 'replicas' }) {
  const copy = action('Copy a table', {
    about: 'Copies one table once, or brings its copy up to date. Write each as catalog.namespace.table.',
    fields: () => bodyFields('post', '/replicate', { first: ['source', 'target', 'all_snapshots'] }),
    async preview(values) {
      const { plan } = await post('/replicate', values, { dry_run: true });
      return notice('accent', plan.up_to_date ? 'The copy is up to date.' : `Sends ${plural(plan.files, 'file')} (${bytes(plan.bytes)}) to ${plan.location}.`);
    },
    run: async (values) => showJob((await post('/replicate', values)).job),
  });
  return [
    heading('Replication', 'Independent copies of tables in other catalogs.', copy),
    tabs('/replication', tab, ...Object.entries(views).map(([key, [label]]) => [key, label])),
    views[tab]?.[1](),
  ];
}

function replicas() {
  const sync = ({ name }) => action('Sync', {
    title: `Sync every table of ${name} now?`, run: () => post(path`/replications/${name}/sync`).then(({ job }) => `Queued as job ${job.id}.`),
  });
  return [
    definitions('replication', {
      about: 'A replication keeps the tables of some scopes copied in another catalog.',
      shown: ['source', 'target', 'include', 'all_snapshots'], first: ['source', 'target', 'include', 'exclude', 'target_namespace', 'mappings'],
      buttons: (d) => [sync(d), failOver(d), failBack({ replication: d.name }, `Fail back the promoted tables of ${d.name}?`)],
    }),
    card('Replicas', load(() => get('/replicas'), (list) => grid(list, [
      { title: 'Replica', wide: true, sort: (r) => r.target, cell: (r) => [pair(r, r.error), r.note && h('small', r.note)] },
      column('Replication', 'replication', (name) => name ?? none), column('Status', 'status', badge), column('Synced', 'synced_at', when),
      { title: 'Lag', number: true, sort: (r) => r.lag_seconds, cell: lag }, column('Confirmed', 'confirmed_at', when), actions(replicaActions),
    ], { name: 'replicas', search: (r) => `${r.source} ${r.target} ${r.status}`, none: 'No table has been copied yet.' }), 2000)),
  ];
}

function lag(r) {
  if (r.status === 'unknown') return 'unknown';
  return r.lag_seconds ? seconds(r.lag_seconds) : none;
}

// loss says what a replica lacks of its source.
function loss(r) {
  if (!r.confirmed_at || r.status === 'source-dropped') return 'Unknown: whatever came after the last sync';
  return r.lag_seconds ? `The commits of the last ${seconds(r.lag_seconds)} (${plural(r.uncopied_snapshots ?? 0, 'snapshot')})` : 'Nothing';
}

function failOver({ name }) {
  const route = path`/replications/${name}/promote`;
  const losses = (list) => grid(list, [
    { title: 'Replica', wide: true, cell: (r) => [r.target, r.note && h('small', r.note)] }, column('Loses', loss),
  ], { size: 8, none: 'Every table is promoted already.' });
  return action('Fail over', {
    style: 'danger', title: `Promote every table of ${name}?`,
    about: 'Each becomes an ordinary table, and is not synced until you fail back. Preview shows what each would lose.',
    preview: async () => losses(await post(route, undefined, { dry_run: true })),
    run: async () => h('.stack', losses(await post(route))),
  });
}

// failBack shows the plan as its dialog opens, and confirms that very plan.
function failBack(what, title) {
  let plan;
  return action('Fail back', {
    style: 'danger', title,
    async about() {
      plan = await post('/failback', what, { dry_run: true });
      return h('.stack', 'Stop the writers on both sides first. The promoted table becomes a replica again.', plan.tables.map(failback));
    },
    async run() {
      const { jobs = [] } = await post('/failback', { ...what, confirm: plan.confirmation });
      if (jobs.length === 0) throw new Error('No table can fail back.');
      location.hash = jobs.length === 1 ? `/jobs/${jobs[0]}` : '/jobs';
    },
  });
}

function replicaActions(replica) {
  const { source, target, status } = replica;
  const afresh = action('Copy afresh', {
    style: 'danger', title: `Copy ${source} to ${target} afresh?`,
    about: 'The table that is there now stays until the new copy is whole, and then goes to the trash with all that was written to it.',
    run: async () => showJob((await post('/replicate', { source, target, afresh: true })).job),
  });
  if (status === 'promoted') return [failBack({ table: target }, `Fail back from ${target} to ${source}?`), afresh];
  return status !== 'missing' && [
    status === 'diverged' && afresh,
    action('Check', {
      role: 'approver', title: `Check ${target} against ${source}`,
      fields: [{ name: 'depth', label: 'Depth', required: true, options: ['metadata', 'files', 'rows'], help: 'Each reads more than the one before.' }],
      run: (values) => post('/check', { source, target, ...values }).then(() => { location.hash = '/replication?tab=checks'; }),
    }),
    action('Promote', {
      style: 'danger', title: `Promote ${target}?`, about: `It becomes an ordinary table, and is not synced until you fail back. It loses: ${loss(replica).toLowerCase()}.`,
      run: () => post(path`/tables/${target}/promote`).then(() => `${target} is promoted.`),
    }),
  ];
}

function operations() {
  return card(null, load(() => get('/operations', { limit: 500 }), (list) => grid(list, [
    column('Started', 'started_at', when),
    { title: 'Replica', wide: true, cell: (o) => pair(o, o.error) },
    column('Outcome', 'outcome', badge), number('Snapshots', 'snapshots'),
    { title: 'Files', number: true, sort: (o) => o.files, cell: (o) => link(path`/replication/${o.id}`, plural(o.files, 'file')) },
    number('Sent', 'bytes', bytes), number('Took', 'seconds', seconds),
  ], { name: 'operations', search: (o) => `${o.source} ${o.target} ${o.outcome}`, none: 'No table has been synced yet.' }), 5000));
}

export function operation(id, { after }) {
  const limit = 5000;
  const known = get('/operations', { before: Number(id) + 1, limit: 1 }).then(([last]) => {
    if (String(last?.id) !== id) throw Object.assign(new Error(`There is no operation ${id}; old ones are forgotten.`), { status: 404 });
  });
  return ifExists(known, 'operation',
    heading(`Operation ${id}`, 'The files that this sync sent.'),
    card(null, load(() => get(path`/operations/${id}/transfers`, { after, limit }), (list) => [
      grid(list, [
        wide('File', 'path', (file) => h('code', file)), column('Kind', 'kind'), number('Size', 'size', bytes), number('Took', 'seconds', seconds),
      ], { search: (t) => t.path, none: 'No transfers are recorded.' }),
      list.length === limit && link(path`/replication/${id}?after=${list.at(-1).path}`, 'Further files'),
    ])));
}

function checks() {
  const finding = ({ result, error }) => result?.error ?? error ?? result?.differences?.slice(0, 3).join('; ');
  return card(null, load(() => get('/jobs', { kind: 'check', limit: 200 }), (list) => grid(list, [
    { title: 'When', cell: (j) => link(path`/jobs/${j.id}`, when(j.created_at)) },
    { title: 'Replica', wide: true, cell: (j) => pair(j.args, finding(j)) },
    column('Depth', (j) => j.args.depth ?? 'files'),
    column('Verdict', (j) => j.result?.verdict ?? j.state, badge),
    number('Files', (j) => j.result?.files), number('Differences', (j) => j.result?.difference_count, count),
  ], { none: 'No replica has been checked. Start a check from the list of replicas.' }), 2000));
}

function mappings() {
  return definitions('mapping', {
    about: 'A mapping says where the replicas of tables under a path go.', shown: ['source_warehouse', 'source_path', 'target_warehouse', 'target_path'],
  });
}
