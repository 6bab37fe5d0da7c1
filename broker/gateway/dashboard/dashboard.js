// Asks for an operator's token, then reads /v1/stats each second. docs/metrics.md has its fields.
import { drawCharts } from './charts.js';
import { connectConsole } from './console.js';
import { find } from './elements.js';
import { createClient } from './freshet.js';
import { drawTables } from './tables.js';

/** @typedef {{time: number, bounds: number[], workers: {lag: number}[]} & Record<string, any>} Stats */

const INTERVAL_MS = 1000;
const PATIENCE_MS = 5000;
const TOKEN_KEY = 'freshet-token';

/** @param {string} text @param {string} className */
function setStatus(text, className) {
  Object.assign(find('#status'), { textContent: text, className });
}

/** @param {string} refusal */
function askForToken(refusal) {
  sessionStorage.removeItem(TOKEN_KEY);
  setStatus('', '');
  find('main').hidden = find('#sign-out').hidden = true;
  find('#sign-in').hidden = false;
  find('#refusal').textContent = refusal;
  find('#token').focus();
}

/** @param {string} token @returns {Promise<any>} The figures, `{error}`, or undefined. */
const readStats = (token) =>
  fetch('v1/stats', {
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(PATIENCE_MS),
  })
    .then((response) => response.json())
    .catch(() => undefined);

/** @param {string} token */
async function follow(token) {
  find('#sign-in').hidden = true;
  find('#sign-out').hidden = false;
  connectConsole(createClient({ url: new URL('.', location.href).href, token }));
  for (let before; ; await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS))) {
    const answer = await readStats(token);
    if (answer?.error?.retryable === false) return askForToken(answer.error.message);
    const stats = answer?.error ? undefined : answer;
    setStatus(stats ? 'Live' : (answer?.error.message ?? 'No answer'), stats ? 'live' : 'down');
    find('main').classList.toggle('stale', !stats);
    if (stats) {
      find('main').hidden = false;
      drawTables(stats);
      drawCharts(stats, before);
    }
    before = stats;
  }
}

find('#sign-in').onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  const token = find('#token').value.replace(/^[\s"]+|[\s"]+$/g, ''); // As copied from JSON.
  find('#token').value = '';
  if (!/^[\w.-]+$/.test(token)) return askForToken('That is not a token.');
  sessionStorage.setItem(TOKEN_KEY, token);
  follow(token);
};
find('#sign-out').onclick = () => {
  sessionStorage.removeItem(TOKEN_KEY);
  location.reload();
};

const saved = sessionStorage.getItem(TOKEN_KEY);
if (saved) follow(saved);
else askForToken('');
