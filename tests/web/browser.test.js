// Team Tasks and the client, in headless Chromium.
import assert from 'node:assert/strict';
import { after, afterEach, describe, it } from 'node:test';

import { browser, complaints, MARKUP, open, photograph, shows } from './pages.js';
import { launch } from './support.js';

const demo = await launch(['demo', '--app'], /http:\S+/);
const [ana, bo] = await Promise.all(['Ana', 'Bo'].map((name) => open(`${demo.found}/?as=${name}`)));
const card = (page, title) => page.locator('.card', { hasText: title });

async function addTask(page, title) {
  await page.fill('#todo input', title);
  await page.press('#todo input', 'Enter');
}

async function askBackEnd(action, body, headers) {
  const response = await fetch(`${demo.found}/api/${action}`, {
    method: 'POST',
    headers: { Origin: demo.found, ...headers },
    body: JSON.stringify(body),
  });
  return { status: response.status, ...(await response.json()) };
}

describe('in a browser', { timeout: 180_000 }, () => {
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(async () => {
    await browser.close();
    assert.equal(await demo.stop('SIGINT'), 0);
  });

  it('two windows of Team Tasks stay in step, on one subscription each', async () => {
    for (const page of [ana, bo]) await shows(page, '.count', ['3', '2', '2']);
    await photograph(ana, 'team-tasks');
    await addTask(ana, MARKUP);
    await shows(bo, '#todo .card:last-child .title', [MARKUP]);
    await card(bo, 'onerror').locator('select').selectOption('Bo');
    await card(bo, 'onerror').locator('.forward').click();
    await shows(ana, '#doing .card:last-child .title', [MARKUP]);
    await shows(ana, '.person small', ['1 open', '2 open', '1 open', '1 open']);
    await card(ana, 'login').locator('.title').dragTo(ana.locator('#done'));
    await card(ana, 'onerror').locator('.delete').click();
    for (const page of [ana, bo]) {
      await shows(page, '.count', ['3', '1', '3']);
      await shows(page, '#tally', ['3 of 7 done']);
      const reads = page.requests.filter((request) => request.url().includes('/v1/'));
      assert.deepEqual(
        reads.map((request) => request.postDataJSON().map((watch) => watch.name)),
        [['workspace-board']],
      );
    }
  });

  it('a crash of the server goes unnoticed', async () => {
    await ana.click('#crash');
    await addTask(bo, 'During the crash');
    await shows(ana, '#toast', ['The server was killed, and is back.']);
    for (const page of [ana, bo]) {
      await shows(page, '.count', ['4', '1', '3']);
      assert.equal(await page.getAttribute('#link', 'class'), 'live');
      const last = page.requests.findLast((request) => request.url().endsWith('/v1/watch'));
      assert.equal(last.postDataJSON()[0].haveRows, true);
    }
  });

  it('a removed member loses the board and the right to write', async () => {
    const { token, gateway } = await askBackEnd('sign-in', { name: 'Bo' });
    const headers = { Authorization: `Bearer ${token}` };
    const task = { title: 'From outside', status: 'todo' };
    const statusOf = async (...request) => (await askBackEnd('add-task', ...request)).status;
    assert.equal(await statusOf(task, { ...headers, Origin: 'http://127.0.0.1:1' }), 403);
    assert.equal(await statusOf(task), 401);
    assert.equal(await statusOf({ ...task, status: 'lost' }, headers), 400);
    const body = JSON.stringify({ ops: [['set', 'a', ':a/b', 1]] });
    assert.equal(
      (await fetch(`${gateway}/v1/commits`, { method: 'POST', headers, body })).status,
      403,
    );

    const button = ana.locator('.person', { hasText: 'Bo' }).locator('button');
    await button.click();
    await shows(bo, '#link', ['Revoked']);
    await shows(bo, '.card', []);
    assert.ok(await bo.isVisible('#locked'));
    await photograph(bo, 'revoked');
    assert.equal(await statusOf(task, headers), 403);

    await button.getByText('Add back').click();
    await button.getByText('Remove').waitFor();
    await shows(bo, '.count', ['4', '1', '3']);
    assert.equal(await statusOf(task, headers), 200);
  });

  it('subscribeQuery reads a lease from another origin', async () => {
    const session = await askBackEnd('sign-in', { name: 'Ana' });
    const seen = await ana.evaluate(async ({ gateway, token, workspace }) => {
      const { createClient } = await import('./freshet.js');
      const client = createClient({ url: gateway, token });
      const kinds = [];
      for await (const event of client.subscribeQuery('workspace-board', {
        bindings: { workspace },
      })) {
        if (kinds.push(event.kind) === 2) return [...kinds, event.removes[0].id];
        document.querySelector('[id="task:1"] .delete').click();
      }
    }, session);
    assert.deepEqual(seen, ['initial', 'delta', 'task:1']);
    assert.ok(!ana.requests.some((request) => request.url().includes('/updates')));
  });
});
