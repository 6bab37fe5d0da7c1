// Watches whatever request is typed, and shows its rows as they change.
import { element, find } from './elements.js';
import { parseJson, stringifyJson } from './freshet.js';

/** @import { Client, LiveState, Row } from './freshet.js' */

const ROWS_SHOWN = 200;

let unsubscribe = () => {};

/** A row that stays is the same object, so it keeps its element and only new ones light up.
 * @type {WeakMap<Row, HTMLElement>} */
const lines = new WeakMap();

/** @param {string} text @param {boolean} [isBad] */
function tell(text, isBad = false) {
  Object.assign(find('#outcome'), { textContent: text, className: isBad ? 'bad' : '' });
}

/** @param {Row} row @param {string[]} columns */
function lineOf(row, columns) {
  const cells = () => columns.map((column) => element('td', '', stringifyJson(row[column])));
  const line = lines.get(row) ?? element('tr', 'arrived', ...cells());
  lines.set(row, line);
  return line;
}

/** @param {Row[]} rows @param {string[]} columns */
function drawRows(rows, columns) {
  const table = find('#result');
  const head = table.firstChild ?? element('tr', '', ...columns.map((c) => element('th', '', c)));
  const wanted = new Set([head, ...rows.slice(0, ROWS_SHOWN).map((row) => lineOf(row, columns))]);
  for (const line of [...table.children]) if (!wanted.has(line)) line.remove();
  let next = table.firstChild;
  for (const line of wanted) {
    if (line === next) next = next.nextSibling;
    else table.insertBefore(line, next);
  }
}

/** @param {LiveState<any>} state */
function draw({ value, error, loading, position, columns }) {
  if (columns) drawRows(value, columns);
  else find('#result').textContent = value === undefined ? '' : stringifyJson(value);
  const size = columns ? `${value.length} ${value.length === 1 ? 'row' : 'rows'}` : 'A value';
  const cut = columns && value.length > ROWS_SHOWN ? `; the first ${ROWS_SHOWN} are shown` : '';
  if (error) tell(`${error.code}: ${error.message}`, true);
  else tell(loading ? 'Asking…' : `${size}, live, since position ${position}${cut}`);
}

function stopConsole() {
  unsubscribe();
  find('#stop').disabled = true;
}

/** @param {Client} client */
function watch(client) {
  stopConsole();
  try {
    const store = client.live(parseJson(find('#request').value));
    find('#result').replaceChildren();
    let frame = 0; // A busy query is drawn once a frame.
    const end = store.subscribe((state) => {
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => draw(state));
    });
    unsubscribe = () => (cancelAnimationFrame(frame), end());
    find('#stop').disabled = false;
  } catch (error) {
    tell(`That is not a request in JSON: ${/** @type {Error} */ (error).message}`, true);
  }
}

/** @param {Client} client */
export function connectConsole(client) {
  const form = find('#console form');
  form.onsubmit = (/** @type {Event} */ event) => (event.preventDefault(), watch(client));
  form.onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) watch(client);
  };
  find('#stop').onclick = () => (stopConsole(), tell('Stopped.'));
}
