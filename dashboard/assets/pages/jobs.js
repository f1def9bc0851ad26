import { can, get, post } from '../lib/api.js';
import { describe } from '../lib/describe.js';
import { h, path } from '../lib/dom.js';
import { elapsed, percent, when } from '../lib/format.js';
import { action, refuseDoubtful, showJob } from '../lib/forms.js';
import { column, grid } from '../lib/grid.js';
import { badge, card, columns, facts, heading, ifExists, jobLink, link, load, meter, notice, tableLink, tabs } from '../lib/ui.js';
import { advised, cleaned, failback, optimized, undone } from './results.js';
import { repaired, verification } from './soundness.js';

// results shows the result of a job in words, by its kind.
const inCard = (show) => (result) => card('Result', show(result));
const results = {
  verify: verification, repair: repaired, optimize: inCard(optimized), undo: inCard(undone), advise: inCard(advised), rehearse: inCard(advised),
  clean: inCard(cleaned), failback: inCard(failback),
};

const live = (list) => (list.some((j) => !j.finished_at) ? 1000 : 5000);

export function jobs({ tab = 'all' }) {
  return [
    heading('Jobs', 'The newest 500 pieces of background work, on every daemon.', pauseAction()),
    tabs('/jobs', tab, ['all', 'All'], ['running', 'Running'], ['queued', 'Queued'], ['paused', 'Paused'], ['failed', 'Failed']),
    card(null, jobList({ state: tab !== 'all' && tab }, 'No such jobs.')),
  ];
}

export function pauseAction(table) {
  return action('Pause', {
    title: table ? `Pause work on ${table}` : 'Pause background work',
    about: 'Running jobs stop before their next commit, and go on when the pause is lifted. Query events are still recorded.',
    fields: [
      { name: 'area', label: 'Area', placeholder: 'all work', options: ['optimization', 'cleanup', 'replication', 'monitoring', 'migration'] },
      !table && { name: 'scope', label: 'Scope', placeholder: 'every table' },
      { name: 'reason', label: 'Reason' },
    ],
    async run(values) {
      if (values.scope) refuseDoubtful(await get(path`/scopes/${values.scope}`));
      await post('/pause', { ...values, table });
      return 'Paused.';
    },
  });
}

// outcome says what came of a job whose result tells, since one that gave way has succeeded too.
function outcome(job) {
  return job.result?.outcome ? badge(job.result.outcome.replaceAll('_', ' ')) : '';
}

export function progress(job) {
  if (job.error) return h('span.toned.bad', job.error);
  if (job.finished_at) return outcome(job);
  return [job.total > 0 && meter(job.done / job.total, percent(job.done / job.total)), h('small', job.note)];
}

export function jobList(filter, none) {
  return load(() => get('/jobs', { ...filter, limit: 500 }), (list) => grid(list, [
    column('Job', 'id', (id) => link(path`/jobs/${id}`, id)),
    column('Kind', 'kind'),
    !filter.table && column('Table', 'table', tableLink),
    column('State', (j) => j.activity ?? j.state, badge),
    { title: 'Progress', wide: true, cell: progress },
    column('Created', 'created_at', when),
    { title: 'Took', number: true, cell: (j) => elapsed(j.started_at, j.finished_at) },
  ], { name: `jobs ${JSON.stringify(filter)}`, none }), live);
}

export function job(id) {
  const change = (label, verb, about, done) => action(label, {
    title: `${label} ${id}?`, about, run: () => post(path`/jobs/${id}/${verb}`).then(() => `Job ${id} is ${done}.`),
  });
  const undo = action('Undo', {
    role: 'approver', style: 'danger', title: `Undo job ${id}?`, about: 'The files that it rewrote are swapped back, if that is still safe.',
    run: async () => showJob((await post(path`/jobs/${id}/undo`)).job),
  });
  // Whatever a job committed can be undone, however it ended, until it has been or the table has moved on.
  const undoIfPossible = () => {
    const place = h('span', { 'aria-busy': 'true' });
    post(path`/jobs/${id}/undo`, undefined, { dry_run: true }).then(
      ({ plan }) => (plan.files_removed + plan.files_restored > 0 || plan.layout_restored) && place.append(undo),
      (error) => place.append(h('small', `It cannot be undone: ${error.message}`))).then(() => place.removeAttribute('aria-busy'));
    return place;
  };
  return ifExists(get(path`/jobs/${id}`), 'job',
    load(() => get(path`/jobs/${id}`), (j) => [
      heading(`Job ${j.id}: ${j.kind}`, [badge(j.cancelling ? 'cancelling' : j.activity ?? j.state), ' ', outcome(j), ' ', j.table && tableLink(j.table)],
        !j.finished_at && change('Cancel job', 'cancel', 'What it has already committed stays.', 'being cancelled'),
        ['failed', 'cancelled'].includes(j.state) && change('Retry job', 'retry', 'Parts that succeeded are not repeated.', 'queued again'),
        j.kind === 'optimize' && j.finished_at && can('approver') && undoIfPossible()),
      j.error && notice('bad', j.error),
      columns(
        card('Run', facts(
          ['Progress', !j.finished_at && !j.error && progress(j)], ['Part of', j.parent && jobLink(j.parent) || null], ['Asked by', j.actor],
          ['Created', when(j.created_at)], ['Due', j.state === 'queued' && when(j.run_at)], ['Took', elapsed(j.started_at, j.finished_at)],
          ['Runs', j.runs], ['Failures', j.failures], ['Process', j.owner])),
        j.args != null && card('Arguments', describe(j.args))),
      j.result != null && (results[j.kind]?.(j.result) ?? card('Result', describe(j.result))),
    ], (j) => live([j])),
    card('Parts', jobList({ parent: id }, 'This job has no parts.')));
}
