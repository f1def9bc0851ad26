import { get } from '../lib/api.js';
import { bytes, count, plural, when, words } from '../lib/format.js';
import { column, grid, number, wide } from '../lib/grid.js';
import { card, heading, load, notice, stat, stats } from '../lib/ui.js';

export function queryLog() {
  return [
    heading('Query log', 'What became of the events that Trino sent, and of imported queries.'),
    load(() => get('/capture'), ({ counts, causes, refused, waiting, log }) => [
      log.error && notice('bad', log.error),
      stats(
        stat('Logged', plural(log.rows, 'row'), `in ${log.table}`),
        stat('Size', bytes(log.bytes), `in ${plural(log.files, 'file')}`),
        stat('Waiting to land', count(waiting.events), waiting.oldest ? ['the oldest came ', when(waiting.oldest)] : 'acknowledged events'),
        stat('Refused', count(refused), 'events', refused ? 'warn' : '')),
      card('Outcomes', grid(counts, [
        column('Outcome', 'outcome', words), number('Total', 'total'), column('Last', 'last_at', when), wide('Last detail', 'last_detail'),
      ], { none: 'No event has arrived. Run sastrugi doctor for the listener settings that send them from Trino.' })),
      causes.length > 0 && card('The latest causes', grid(causes, [
        column('Outcome', 'outcome', words), wide('Cause', 'detail'), number('Total', 'total'), column('Last', 'last_at', when),
      ], { name: 'causes', size: 10 })),
    ], 5000),
  ];
}
