// docs/tutorial.md, typed into one shell as it stands, but for its addresses.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { after, it } from 'node:test';

import { browser, open, shows } from './pages.js';
import { binary, eventually, ownAddress, root, scratch } from './support.js';

const host = ownAddress();
const manual = readFileSync(join(root, 'docs/tutorial.md'), 'utf8').replaceAll('127.0.0.1', host);
const blocks = [...manual.matchAll(/^```sh\n(.*?)^```/gms)].map((match) => match[1]);
const shell = spawn('setpriv', ['--pdeathsig', 'TERM', 'bash', '-e'], {
  cwd: scratch,
  stdio: ['pipe', 'pipe', 'inherit'],
  env: {
    ...process.env,
    PATH: `${dirname(binary)}:${process.env.PATH}`,
    FRESHET_LISTEN: `tcp://${host}:7410`,
    FRESHET_HTTP: `${host}:7411`,
  },
});
let output = '';
shell.stdout.on('data', (text) => (output += text));
shell.stdin.write("trap 'kill $(jobs -p); wait' EXIT\n");
after(() => (shell.stdin.end(), browser.close()));

/** Types the next block, and waits until it has finished and the shell has printed `expected`. */
async function step(expected = /(?:)/) {
  output = '';
  shell.stdin.write(`${blocks.shift()}\necho finished\n`);
  await eventually(() => assert.match(output, /^finished$/m));
  await eventually(() => assert.match(output, expected));
}

it('leads from an empty folder to a live page', { timeout: 180_000 }, async () => {
  await step(/ready/);
  await step();
  await step(/"position":/);
  await step(/"rows":\[{"title":"Fix the pump"},{"title":"Paint the gate"}\]/);
  await step(/"kind":"initial"/);
  await step();
  await step();
  await step();
  await eventually(() => fetch(`http://${host}:8000`));
  const page = await open(`http://${host}:8000`);
  await shows(page, 'li', ['Paint the gate']);
  await step(/"adds":\[{"title":"Oil the hinge"}\]/);
  await shows(page, 'li', ['Oil the hinge', 'Paint the gate']);
  await step();
  await shows(page, '#status', ['forbidden']);
  await shows(page, 'li', []);
  await step();
  await shows(page, 'li', ['Oil the hinge', 'Paint the gate']);
  assert.deepEqual(blocks, []);
});
