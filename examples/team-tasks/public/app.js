// The page draws one live query and nothing else. A write only asks the back end: its effect
// arrives here as it does in every other window.
import { createClient } from './freshet.js';

/**
 * @typedef {{id: string, title: string, status: string, assignee: string | null}} Task
 * @typedef {{id: string, name: string, memberOf: string | null}} Person
 */

const LABELS = { todo: 'To do', doing: 'In progress', done: 'Done' };
const STATUSES = Object.keys(LABELS);
const TOAST_MS = 4000;

/** @param {string} selector @param {ParentNode} [within] @returns {any} */
const find = (selector, within = document) => within.querySelector(selector);

/** @param {string} template @returns {HTMLElement} */
const clone = (template) => find(template).content.firstElementChild.cloneNode(true);

/** @param {string} action @param {object} body @param {string} [token] */
async function post(action, body, token) {
  const response = await fetch(`/api/${action}`, {
    method: 'POST',
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

const name = new URLSearchParams(location.search).get('as');
const session = await post('sign-in', { name }).catch((error) => {
  find('#toast').textContent = error.message;
  throw error;
});
const board = createClient({ url: session.gateway, token: session.token }).live({
  name: 'workspace-board',
  bindings: { workspace: session.workspace },
});

let toastTimer = 0;

/** @param {string} message */
function toast(message) {
  find('#toast').textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find('#toast').textContent = ''), TOAST_MS);
}

/** Resolves to whether it was accepted. @param {string} action @param {object} [body] */
const write = (action, body = {}) =>
  post(action, body, session.token).then(
    () => true,
    (error) => (toast(error.message), false),
  );

/** @param {HTMLElement} avatar @param {Person | undefined} person */
function drawAvatar(avatar, person) {
  avatar.textContent = person?.name[0] ?? '';
  avatar.dataset.color = session.names.indexOf(person?.name);
}

/**
 * Keeps the element of each item that stays, so that focus, a drag or an open menu survives others'
 * changes.
 * @template {{id: string}} Item
 * @param {HTMLElement} list @param {Item[]} items @param {string} template
 * @param {(element: HTMLElement, item: Item) => void} draw
 */
function drawList(list, items, template, draw) {
  const ids = new Set(items.map((item) => item.id));
  for (const element of [...list.children]) if (!ids.has(element.id)) element.remove();
  let next = list.firstElementChild;
  for (const item of items) {
    const element = next?.id === item.id ? /** @type {HTMLElement} */ (next) : clone(template);
    if (element === next) next = next.nextElementSibling;
    else list.insertBefore(Object.assign(element, { id: item.id }), next);
    draw(element, item);
  }
}

/** @param {HTMLElement} card @param {Task} task @param {Person[]} people */
function drawCard(card, { id, title, status, assignee }, people) {
  find('.title', card).textContent = title;
  drawAvatar(
    find('.avatar', card),
    people.find((person) => person.id === assignee),
  );

  const select = find('select', card);
  const choices = people.filter((person) => person.memberOf || person.id === assignee);
  const drawn = choices.map((person) => person.id).join();
  if (select.dataset.drawn !== drawn)
    select.replaceChildren(
      new Option('Unassigned', ''),
      ...choices.map((person) => new Option(person.name, person.id)),
    );
  select.dataset.drawn = drawn;
  select.value = assignee ?? '';
  select.onchange = async () => {
    if (!(await write('assign-task', { task: id, assignee: select.value }))) draw();
  };

  for (const [button, step] of Object.entries({ '.back': -1, '.forward': 1 })) {
    const target = STATUSES[STATUSES.indexOf(status) + step];
    find(button, card).hidden = !target;
    find(button, card).onclick = () => write('move-task', { task: id, status: target });
  }
  find('.delete', card).onclick = () => write('delete-task', { task: id });
  card.ondragstart = (event) => event.dataTransfer?.setData('text/plain', id);
}

/** @param {HTMLElement} element @param {Person} person @param {Task[]} tasks */
function drawPerson(element, person, tasks) {
  const open = tasks.filter((task) => task.assignee === person.id && task.status !== 'done');
  element.classList.toggle('removed', !person.memberOf);
  drawAvatar(find('.avatar', element), person);
  find('.name', element).textContent = person.name;
  find('small', element).textContent = person.memberOf ? `${open.length} open` : 'Not a member';
  const button = find('button', element);
  button.disabled = person.id === session.user;
  button.textContent = button.disabled ? 'You' : person.memberOf ? 'Remove' : 'Add back';
  button.onclick = () =>
    write(person.memberOf ? 'remove-member' : 'add-member', { user: person.id });
}

function draw() {
  const { value, error, position } = board.getSnapshot();
  const isLocked = error?.code === 'forbidden';
  find('#board').hidden = !value;
  find('#locked').hidden = !isLocked;
  find('#link').className = error ? 'down' : value ? 'live' : '';
  if (error) find('#link').textContent = isLocked ? 'Revoked' : 'Offline';
  else find('#link').textContent = value ? `Live at position ${position}` : 'Connecting';

  const tasks = /** @type {Task[]} */ ((value ?? []).filter((row) => row.title !== null));
  const people = /** @type {Person[]} */ ((value ?? []).filter((row) => row.name !== null));
  for (const status of STATUSES) {
    const own = tasks.filter((task) => task.status === status);
    find(`#${status} .count`).textContent = own.length;
    drawList(find(`#${status} ul`), own, '#card', (card, task) => drawCard(card, task, people));
  }
  drawList(find('#people'), people, '#person', (item, person) => drawPerson(item, person, tasks));
  const done = tasks.filter((task) => task.status === 'done').length;
  find('#tally').textContent = `${done} of ${tasks.length} done`;
  Object.assign(find('#progress'), { max: tasks.length || 1, value: done });
}

/** @param {string} status @param {string} label */
function createColumn(status, label) {
  const column = Object.assign(clone('#column'), { id: status });
  const input = Object.assign(find('input', column), { ariaLabel: `Add a task to ${label}` });
  find('.label', column).textContent = label;
  column.onsubmit = async (event) => {
    event.preventDefault();
    const title = input.value.trim();
    input.value = '';
    if (title && !(await write('add-task', { title, status }))) input.value ||= title;
  };
  column.ondragover = (event) => event.preventDefault();
  column.ondrop = (event) => {
    event.preventDefault();
    write('move-task', { task: event.dataTransfer?.getData('text/plain'), status });
  };
  return column;
}

for (const [status, label] of Object.entries(LABELS))
  find('#columns').append(createColumn(status, label));

for (const viewer of session.names) {
  const link = Object.assign(document.createElement('a'), { textContent: viewer });
  link.href = `?${new URLSearchParams({ as: viewer })}`;
  if (viewer === session.name) link.ariaCurrent = 'page';
  else if (!find('#second').href) find('#second').href = link.href;
  find('#viewers').append(link);
}

let unsubscribe = board.subscribe(draw);
find('#retry').onclick = () => {
  unsubscribe();
  unsubscribe = board.subscribe(draw);
};
find('#crash').onclick = async () => {
  if (await write('crash-server')) toast('The server was killed, and is back.');
};
