// The totals and the lists of one reading. The server sorts each list, worst or busiest first.
import { addPanel, bytes, count, element, find, percent, seconds } from './elements.js';

const ROWS_MAX = 10;

/** @typedef {import('./dashboard.js').Stats} Stats */
/** @typedef {[heading: string, key: string, format?: (value: number) => string]} Column */

/** @type {{title: string, list: string, empty: string, columns: Column[]}[]} */
const TABLES = [
  {
    title: 'Workers',
    list: 'workers',
    empty: 'There is no worker, so watches wait.',
    columns: [
      ['Worker', 'worker'],
      ['Views', 'views', count],
      ['Load', 'load', percent],
      ['Lag', 'lag', count],
      ['Evaluations', 'evaluations', count],
      ['Re-runs', 'reruns', count],
    ],
  },
  {
    title: 'Tenants',
    list: 'tenants',
    empty: 'No tenant is connected.',
    columns: [
      ['Tenant', 'tenant'],
      ['Connections', 'connections', count],
      ['Subscriptions', 'subscriptions', count],
      ['Commits/s', 'commitRate', count],
      ['Facts', 'factBytes', bytes],
      ['Refusals', 'refusals', count],
    ],
  },
  {
    title: 'Slow subscribers',
    list: 'subscribers',
    empty: 'Every subscriber keeps up.',
    columns: [
      ['Tenant', 'tenant'],
      ['Subscriber', 'sub'],
      ['Query', 'query'],
      ['Cause', 'cause'],
      ['Behind', 'behind', count],
      ['Backlog', 'behindBytes', bytes],
    ],
  },
  {
    title: 'Costliest queries',
    list: 'queries',
    empty: 'No query has taken any work lately.',
    columns: [
      ['Tenant', 'tenant'],
      ['Query', 'query'],
      ['Load', 'load', percent],
      ['Steps/s', 'stepRate', count],
      ['Re-runs/s', 'rerunRate', count],
    ],
  },
];

const tables = TABLES.map((table) => ({
  ...table,
  panel: Object.assign(addPanel('#tables', '#table', table.title), { id: table.list }),
}));

/** @param {any} item @param {Column} column */
function cell(item, [, key, format]) {
  if (format) return element('td', 'number', format(item[key]));
  const outline = key === 'query' && item.outline ? [element('small', '', item.outline)] : [];
  return element('td', '', item[key] ?? '', ...outline);
}

/** @param {Stats} stats */
function drawTotals({ server, journal }) {
  const totals = {
    Connections: count(server.connections),
    Subscriptions: count(server.subscriptions),
    Views: count(server.views),
    Laggards: count(server.laggards),
    Memory: bytes(server.memoryBytes),
    'Disk free': bytes(journal.diskFreeBytes),
    Uptime: seconds(Math.ceil(server.uptimeSeconds)),
  };
  find('#totals').replaceChildren(
    ...Object.entries(totals).map(([name, value]) =>
      element('div', '', element('dt', '', name), element('dd', '', value)),
    ),
  );
}

/** @param {Stats} stats */
export function drawTables(stats) {
  drawTotals(stats);
  for (const { panel, list, empty, columns } of tables) {
    /** @type {any[]} */
    const items = stats[list];
    const headings = columns.map(([text, , format]) => element('th', format ? 'number' : '', text));
    const rows = items
      .slice(0, ROWS_MAX)
      .map((item) => columns.map((column) => cell(item, column)));
    find('table', panel).replaceChildren(
      ...[headings, ...rows].map((cells) => element('tr', '', ...cells)),
    );
    const more = items.length > ROWS_MAX ? `And ${items.length - ROWS_MAX} more.` : '';
    find('.empty', panel).textContent = items.length ? more : empty;
  }
}
