// Team Tasks, the dashboard and the client, in headless Chromium. CHROMIUM names another browser
// than the one on the PATH, and SCREENSHOTS a folder for pictures of the pages.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { join } from 'node:path';
import { after, afterEach, describe, it } from 'node:test';

import { chromium } from 'playwright-core';

import { eventually, launch, Server } from './support.js';

const MARKUP = '<img src=x onerror="document.title=1"> & "</p>';

const [demo, server, browser] = await Promise.all([
  launch(['demo', '--app'], /http:\S+/),
  new Server().start(),
  chromium.launch({
    executablePath: process.env.CHROMIUM ?? execSync('command -v chromium').toString().trim(),
    args: ['--disable-gpu', '--disable-quic'],
  }),
]);
const context = await browser.newContext({
  viewport: { width: 1200, height: 600 },
  reducedMotion: 'reduce',
});
const complaints = [];

async function open(url) {
  const page = await context.newPage();
  page.requests = [];
  page.on('request', (request) => page.requests.push(request));
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (line) => line.text().includes('Security') && complaints.push(line.text()));
  await page.goto(url);
  return page;
}

const shows = (page, selector, texts) =>
  eventually(async () => assert.deepEqual(await page.locator(selector).allTextContents(), texts));

async function photograph(page, name) {
  if (!process.env.SCREENSHOTS) return;
  const path = join(process.env.SCREENSHOTS, `${name}.png`);
  await page.screenshot({ path, animations: 'disabled', fullPage: true });
}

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
    assert.deepEqual(await Promise.all([demo.stop('SIGINT'), server.stop()]), [0, 0]);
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
    await bo.click('#retry');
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

  it('the dashboard takes only an operator, shows the load and watches a query', async () => {
    const page = await open(server.url);
    const signIn = (token) => page.fill('#token', token).then(() => page.press('#token', 'Enter'));
    await signIn(server.token('ann', 'query'));
    await page.locator('#refusal', { hasText: 'operator' }).waitFor();
    await signIn(server.adminToken);

    const watch = (text) => page.fill('#request', text).then(() => page.click('#console .primary'));
    await watch('{"find": ["?v"], "where": [["_", ":n/v", "?x"]]}');
    await page.locator('#outcome', { hasText: 'query.invalid' }).waitFor();
    await watch('{"find": ["?v"], "where": [["_", ":n/v", "?v"]]}');
    await page.locator('#outcome', { hasText: '0 rows' }).waitFor();
    await server.commit(['put', 'e', { ':n/v': [9007199254740993n, MARKUP] }]);
    await shows(page, '#result td', ['9007199254740993', JSON.stringify(MARKUP)]);

    let count = 0;
    await eventually(async () => {
      await server.commit(['set', 'e', ':n/v', count++]);
      const [commits, deliveries, latency] = await page.locator('.now').allTextContents();
      assert.ok(parseFloat(commits) > 0 && parseFloat(deliveries) > 0 && latency.includes('s'));
    });
    await shows(page, '#workers td:nth-child(2):text-is("1")', ['1']);
    await shows(page, '#tenants td:first-child', ['default']);
    await photograph(page, 'dashboard');
    assert.ok(!page.requests.some((request) => request.url().includes(server.adminToken)));
  });
});
