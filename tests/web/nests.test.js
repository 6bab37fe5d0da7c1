// Nested results, places and patches, in stores and over leases.
import assert from 'node:assert/strict';
import { after, it } from 'node:test';

import { decimal, exactDigits, stringifyJson } from '../../client-lib/js/freshet.js';
import { listen, range, Server, spy } from './support.js';

const server = await new Server().start('--max-delta-bytes', '4096');
after(async () => assert.equal(await server.stop(), 0));

/** Each test has attributes of its own, which start with `prefix`. */
function queries(prefix) {
  const [title, rank, on, text, seq, owner, name] = 'title rank on text seq owner name'
    .split(' ')
    .map((word) => prefix + word);
  const comments = {
    as: '?comments',
    query: {
      in: ['?t'],
      find: ['?c', '?text'],
      key: ['?c'],
      where: [['?c', on, '?t'], ['?c', text, '?text'], ['?c', seq, '?seq']],
      orderBy: [{ variable: '?seq' }],
    },
  };
  const user = { in: ['?t'], find: ['?u', '?name'], where: [['?t', owner, '?u'], ['?u', name, '?name']] };
  const titled = [['?t', title, '?title']];
  const ranked = { where: [...titled, ['?t', rank, '?rank']], orderBy: [{ variable: '?rank' }] };
  return {
    tickets: {
      find: ['?t', '?title', comments, { as: '?owner', one: true, query: { ...user, key: ['?u'] } }],
      key: ['?t'],
      where: titled,
    },
    byRank: { find: ['?title'], ...ranked },
    unkeyed: { find: [comments, '?t', { as: '?owner', one: true, query: user }], ...ranked },
    lists: {
      find: ['?all', '?t'],
      where: titled,
      aggregate: [['collect', '?title', '?all']],
    },
  };
}

async function open(test, client, query) {
  const store = client.live({ query });
  await listen(test, store).until(({ value, error }) => assert.ok(value, error?.message));
  return () => store.getSnapshot().value;
}

const apply = async (client, ...ops) => client.wait((await server.commit(...ops)).position);

it('equals the one-shot result through seeded edits', async (test) => {
  let state = Number(process.env.FRESHET_SEEDS ?? 1);
  const below = (bound) => (state = (state * 48271) % 2147483647) % bound;
  const long = () => decimal(`0.1${'0'.repeat(20)}${below(2)}`);
  const forms = [
    () => ['set', `t${below(5)}`, 'r/title', `x${below(3)}`],
    () => ['assert', `t${below(5)}`, 'r/title', long()], // So keys repeat.
    () => ['retract', `t${below(5)}`, 'r/title'],
    () => ['set', `t${below(5)}`, 'r/rank', below(4)],
    () => ['set', `t${below(5)}`, 'r/owner', `u${below(3)}`],
    () => ['set', `u${below(2)}`, 'r/name', long()],
    () => ['set', `c${below(7)}`, 'r/on', `t${below(3)}`],
    () => ['set', `c${below(7)}`, 'r/seq', below(4)],
    () => ['set', `c${below(7)}`, 'r/text', long()],
  ];
  const client = server.client();
  const all = Object.values(queries('r/'));
  const values = await Promise.all(all.map((query) => open(test, client, query)));
  const slow = server.client();
  const coalesced = all.map((query) => listen(test, slow.live({ query, coalesceMs: 40 })));
  for (const round of range(0, 120)) {
    await apply(client, ...range(0, 1 + below(5)).map(() => forms[below(forms.length)]()));
    for (const [index, query] of all.entries()) {
      const { rows } = await client.query({ query });
      assert.equal(stringifyJson(values[index]()), stringifyJson(rows), `round ${round}`);
    }
  }
  for (const [index, { until }] of coalesced.entries())
    await until(({ value }) => assert.equal(stringifyJson(value), stringifyJson(values[index]())));
});

it('asks for patches, and keeps what has not changed as the same object', async (test) => {
  const fetch = spy();
  const client = server.client({ fetch });
  const comment = (n) => ['put', `c${n}`, { 's/on': 'a', 's/text': `text ${n}`, 's/seq': n }];
  const third = decimal(`0.${'3'.repeat(30)}`);
  await server.commit(
    ['put', 'a', { 's/title': third, 's/owner': 'u', 's/rank': 1 }],
    ['put', 'b', { 's/title': 'B', 's/rank': 2 }],
    ['set', 'u', 's/name', 'Ann'],
    ...range(0, 500).map(comment),
  );
  const tickets = await open(test, client, queries('s/').tickets);
  const byRank = await open(test, client, queries('s/').byRank);
  assert.equal(JSON.parse(fetch.to('/watch')[0].body)[0].mode, 'patches');
  const [[a, b], ranked] = [tickets(), byRank()];

  await apply(client, comment(500), ['set', 'c0', 's/seq', 501], ['set', 'a', 's/rank', 3]);
  assert.equal(tickets()[1], b);
  assert.equal(tickets()[0].owner, a.owner);
  assert.equal(exactDigits(tickets()[0], 'title'), third.digits);
  assert.equal(a.comments.length, 500, 'an earlier state is never changed');
  for (const n of range(1, 500)) assert.equal(tickets()[0].comments[n - 1], a.comments[n]);
  assert.equal(tickets()[0].comments[500], a.comments[0]);
  assert.ok(byRank()[0] === ranked[1] && byRank()[1] === ranked[0]);

  await apply(client, ...range(600, 1000).map(comment)); // Too large for a delta.
  assert.equal(tickets()[0].comments.length, 901);
  assert.equal(tickets()[1], b);
  assert.equal(tickets()[0].comments[0], a.comments[1]);
});

it('gives patches over a lease', async () => {
  await server.define('tickets', queries('l/').tickets);
  await server.commit(['set', 't', 'l/title', 'Fire']);
  const events = server.admin.subscribeQuery('tickets', { mode: 'patches' });
  const { value: initial } = await events.next();
  assert.deepEqual(initial.rows, [{ t: 't', title: 'Fire', comments: [], owner: null }]);
  await server.commit(['set', 't', 'l/title', 'Smoke']);
  const { value: delta } = await events.next();
  const patch = { key: { t: 't' }, from: 0, to: 0, set: { title: 'Smoke' }, nests: {} };
  assert.deepEqual([delta.adds, delta.removes, delta.patches], [[], [], [patch]]);
  await events.return();
});
