// The Freshet client for browsers and Node. freshet.d.ts describes what it exports.

/** @import * as api from './freshet.js' */
/** @import { LiveState, Row, Shape, Value } from './freshet.js' */

const RETRY_FIRST_MS = 100;
const RETRY_MAX_MS = 10_000;
const OUTAGE_UNREPORTED_MS = 5_000; // So that a restart of the server shows no error.
const STREAM_OPEN_MS = 5_000; // A proxy that buffers lets no first byte through.
const LONG_POLL_MS = 20_000;
const STREAM_RETRY_MAX_MS = 60_000;
const WATCHES_PER_STREAM = 1000; // The gateway's limit.
const REVOKED = { code: 'forbidden', message: 'access was revoked' };

/** @implements {api.FreshetError} */
export class FreshetError extends Error {
  /** @param {api.ErrorFields} fields @param {{cause?: unknown}} [options] */
  constructor({ code, message, retryable = false, ...details }, options) {
    super(message, options);
    this.name = 'FreshetError';
    this.code = code;
    this.retryable = retryable;
    Object.assign(this, details);
  }
}

/** @param {string} message @param {unknown} [cause] */
const unavailable = (message, cause) =>
  new FreshetError({ code: 'unavailable', message, retryable: true }, { cause });

/** Whatever the server did not say itself is a failure to reach it. @param {unknown} thrown */
const asFreshetError = (thrown) =>
  thrown instanceof FreshetError ? thrown : unavailable(`cannot reach Freshet: ${thrown}`, thrown);

/** It has expired, or its key has been rotated out. @param {any} event */
const hasLostToken = ({ cause, error, terminal }) =>
  cause === 'token_expired' || (error?.code === 'unauthenticated' && terminal !== false);

// ---- JSON with 64-bit integers ----

// A number crosses JSON.parse and JSON.stringify as a string that starts with half a surrogate
// pair, which no UTF-8 text can hold.
const MARK = '\udc00';
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** @param {string} token */
function isLongInteger(token) {
  if (!/^-?\d{16,19}$/.test(token) || Number.isSafeInteger(Number(token))) return false;
  return BigInt.asIntN(64, BigInt(token)) === BigInt(token);
}

/** @type {typeof api.parseJson} */
export function parseJson(text) {
  if (!/(?:^|[:,[\s])-?\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    isLongInteger(token) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === 'string' && value[0] === MARK ? BigInt(value.slice(1)) : value,
  );
}

/**
 * JSON.stringify turns NaN, and a hole in an array, into null, which in a commit retracts.
 * @this {unknown} @param {string} key @param {unknown} value
 */
function markNumber(key, value) {
  if (/\p{Surrogate}/u.test(key) || (typeof value === 'string' && /\p{Surrogate}/u.test(value)))
    throw new TypeError(`the text at ${JSON.stringify(key)} holds half a surrogate pair`);
  if (typeof value === 'number' ? !isFinite(value) : value === undefined && Array.isArray(this))
    throw new TypeError(`${value} at ${JSON.stringify(key)} is not a value`);
  if (typeof value === 'bigint') return MARK + value;
  // Printed in full, a large double would be read as an integer near it.
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER)
    return MARK + value.toExponential();
  return value;
}

/** @type {typeof api.stringifyJson} */
export function stringifyJson(value) {
  return JSON.stringify(value, markNumber).replace(/"\\udc00([^"]+)"/g, '$1');
}

// ---- Rows in result order ----

/** UTF-8 puts surrogate pairs after U+FFFF, and UTF-16 before U+E000. @param {number} unit */
const utf8Rank = (unit) => (unit >= 0xd800 && unit < 0xe000 ? unit + 0x10000 : unit);

/** @param {string} a @param {string} b */
function compareText(a, b) {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++)
    if (a[i] !== b[i]) return utf8Rank(a.charCodeAt(i)) - utf8Rank(b.charCodeAt(i));
  return a.length - b.length;
}

/** @param {Value} value */
const typeRank = (value) => (typeof value === 'string' ? 2 : typeof value === 'boolean' ? 1 : 0);

/** @param {Value} a @param {Value} b @param {number} direction */
function compareValues(a, b, direction) {
  if (a === b) return 0;
  if (a === null || b === null) return a === null ? 1 : -1;
  if (typeof a === 'string' && typeof b === 'string') return direction * compareText(a, b);
  return direction * (typeRank(a) - typeRank(b) || (a < b ? -1 : 1));
}

/** @typedef {(a: Row, b: Row) => number} RowOrder */

/** @param {Shape} shape @returns {RowOrder} */
function rowOrder({ columns, orderBy }) {
  const keys = [
    ...orderBy.map((by) => ({ column: by.variable.slice(1), descends: by.direction === 'desc' })),
    ...columns.map((column) => ({ column, descends: false })),
  ];
  return (a, b) => {
    for (const { column, descends } of keys) {
      const order = compareValues(a[column], b[column], descends ? -1 : 1);
      if (order) return order;
    }
    return 0;
  };
}

/** The first index whose row is not before `row`. @param {Row[]} rows @param {Row} row
 * @param {RowOrder} order */
function placeOf(rows, row, order) {
  let low = 0;
  for (let high = rows.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (order(rows[middle], row) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Row[]} rows @param {{adds: Row[], removes: Row[]}} delta @param {RowOrder} order */
function applyDelta(rows, { adds, removes }, order) {
  const gone = removes.map((row) => placeOf(rows, row, order));
  const places = adds.map((row) => placeOf(rows, row, order));
  const next = [];
  for (let index = 0, added = 0, removed = 0; index <= rows.length; index++) {
    while (places[added] === index) next.push(adds[added++]);
    if (gone[removed] === index) removed++;
    else if (index < rows.length) next.push(rows[index]);
  }
  return next;
}

// ---- Waiting ----

/** Ends early once `signal` is aborted. @param {number} ms @param {AbortSignal} signal */
function sleep(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener('abort', wake);
      resolve(undefined);
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener('abort', wake);
  });
}

/** Doubles, with jitter, so that the clients of a restarted server do not return as one. */
class Backoff {
  #ms = RETRY_FIRST_MS;

  reset() {
    this.#ms = RETRY_FIRST_MS;
  }

  /** @param {api.ErrorFields} [error] */
  next(error) {
    const ms = Math.max(this.#ms, 2 * (error?.retryAfterMs ?? 0));
    this.#ms = Math.min(2 * this.#ms, RETRY_MAX_MS);
    return (ms * (1 + Math.random())) / 2;
  }
}

/** A signal that is aborted with its parent, or by a timer. */
class Scope extends AbortController {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #parent;

  /** @param {AbortSignal} [parent] */
  constructor(parent) {
    super();
    this.#parent = parent;
    parent?.addEventListener('abort', this.close);
    if (parent?.aborted) this.close();
  }

  /** Replaces the timer; without `ms` there is none. @param {number} [ms] */
  allow(ms) {
    clearTimeout(this.#timer);
    if (ms) this.#timer = setTimeout(() => this.abort(unavailable(`no answer in ${ms} ms`)), ms);
  }

  close = () => {
    this.allow();
    this.#parent?.removeEventListener('abort', this.close);
    this.abort(this.#parent?.reason);
  };
}

// ---- HTTP ----

/** @typedef {{method: string, path: string, body?: string, headers?: object}} Call */

/** @param {Response} response */
async function refusalOf(response) {
  const { error } = await response.json().catch(() => ({}));
  if (error?.code) return new FreshetError(error);
  const { status } = response; // From a proxy, or from something that is not Freshet.
  const retryable = status >= 500 || status === 408 || status === 429;
  const code = status === 413 ? 'too_large' : 'unavailable';
  return new FreshetError({ code, message: `HTTP status ${status}`, retryable });
}

class Gateway {
  #options;
  /** @type {string | undefined} */
  #token;

  /** @param {api.ClientOptions} options */
  constructor(options) {
    if (!options?.url || !options.token) throw new TypeError('a client needs a url and a token');
    new URL(options.url, globalThis.location?.href); // Throws now, not at each retry.
    this.#options = options;
    this.timeoutMs = options.timeoutMs ?? 30_000;
    this.silenceMs = options.silenceMs ?? 45_000;
  }

  forgetToken() {
    this.#token = undefined;
  }

  /** @param {Call} call @param {AbortSignal} signal @returns {Promise<Response>} */
  async #send(call, signal) {
    const { url, token, fetch = globalThis.fetch } = this.#options;
    const isFresh = this.#token === undefined;
    const bearer = this.#token ?? (typeof token === 'function' ? await token() : token);
    // fetch would quote it in its complaint.
    if (!/^[!-~]+\s*$/.test(bearer))
      throw new FreshetError({ code: 'unauthenticated', message: 'the token is malformed' });
    this.#token = bearer;
    const response = await fetch(`${url.replace(/\/+$/, '')}/v1/${call.path}`, {
      method: call.method,
      body: call.body,
      headers: {
        ...call.headers,
        ...(call.body && { 'Content-Type': 'application/json' }),
        Authorization: `Bearer ${bearer}`,
      },
      cache: 'no-store',
      signal,
    });
    if (response.ok) return response;
    const refusal = await refusalOf(response);
    if (response.status !== 401) throw refusal;
    this.forgetToken();
    if (isFresh) throw refusal;
    return this.#send(call, signal);
  }

  /** One try. @param {Call} call @param {AbortSignal} [signal] @param {number} [waitMs] */
  async ask(call, signal, waitMs = 0) {
    const scope = new Scope(signal);
    scope.allow(waitMs + this.timeoutMs);
    try {
      const text = await (await this.#send(call, scope.signal)).text();
      return text && parseJson(text);
    } finally {
      scope.close();
    }
  }

  /** Tries until there is an answer or the time is up. @param {Call} call
   * @param {AbortSignal} [signal] */
  async insist(call, signal) {
    const scope = new Scope(signal);
    scope.allow(this.timeoutMs);
    try {
      for (const backoff = new Backoff(); ; ) {
        try {
          return await this.ask(call, scope.signal);
        } catch (thrown) {
          const error = asFreshetError(thrown);
          if (error.retryable) await sleep(backoff.next(error), scope.signal);
          signal?.throwIfAborted();
          if (!error.retryable || scope.signal.aborted) throw error;
        }
      }
    } finally {
      scope.close();
    }
  }

  /**
   * The events of a stream, until the server ends it. It reads only as fast as the caller does, so
   * the server keeps the backlog.
   * @param {Call} call @param {AbortSignal} signal @param {number} firstByteMs
   * @returns {AsyncGenerator<any>}
   */
  async *stream(call, signal, firstByteMs) {
    const scope = new Scope(signal);
    try {
      scope.allow(Math.min(firstByteMs, this.silenceMs));
      const { body } = await this.#send(call, scope.signal);
      const reader = /** @type {ReadableStream} */ (body).getReader();
      const decoder = new TextDecoder();
      for (let unfinished = ''; ; scope.allow(this.silenceMs)) {
        const { done, value } = await reader.read();
        if (done) return;
        scope.allow();
        const lines = decoder.decode(value, { stream: true }).split('\n');
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop() ?? '';
        // An event is one line of JSON, which repeats what the other fields say.
        for (const line of lines) {
          signal.throwIfAborted();
          if (line.startsWith('data:')) yield parseJson(line.slice('data:'.length));
        }
      }
    } finally {
      scope.close();
    }
  }
}

// ---- subscribeQuery: one lease, read by stream or in batches ----

class Lease {
  #gateway;
  #path;
  #body;
  #signal;
  /** @type {string | undefined} */
  #id;
  #lossCause = ''; // Why the lease before this one went.
  /** @type {{position: number, resume: string} | undefined} */
  #last;
  #cursor = 0; // The caller has had everything through this position.
  #backoff = new Backoff();
  #streamPauseMs = RETRY_FIRST_MS;
  #batchesUntil = 0;

  /** @param {Gateway} gateway @param {string} name @param {object} options
   * @param {AbortSignal} signal */
  constructor(gateway, name, options, signal) {
    this.#gateway = gateway;
    this.#path = `queries/${encodeURIComponent(name)}/subscriptions`;
    this.#body = stringifyJson(options);
    this.#signal = signal;
  }

  async *events() {
    try {
      while (!this.#signal.aborted) {
        try {
          for await (const event of this.#source()) {
            if (!this.#admit(event)) continue;
            yield event;
            if (event.kind === 'revoked' || this.#signal.aborted) return;
          }
        } catch (thrown) {
          if (!this.#signal.aborted) await this.#recover(asFreshetError(thrown));
        }
      }
    } finally {
      await this.#release();
    }
  }

  #source() {
    if (!this.#id) return this.#register();
    return performance.now() < this.#batchesUntil ? this.#batch() : this.#stream();
  }

  async *#register() {
    const call = { method: 'POST', path: this.#path, body: this.#body };
    const { subscriptionId, ...event } = await this.#gateway.ask(call, this.#signal);
    this.#id = subscriptionId;
    const anew = { kind: 'rehydrate', cause: this.#lossCause, coveredAfter: this.#last?.position };
    yield this.#last ? { ...event, ...anew } : event;
  }

  async *#batch() {
    const waitMs = Math.ceil(Math.min(LONG_POLL_MS, this.#batchesUntil - performance.now()));
    const search = `since_update_id=${this.#cursor}&wait_ms=${Math.max(waitMs, 0)}`;
    const call = { method: 'GET', path: `queries/subscriptions/${this.#id}/updates?${search}` };
    const { updates, position } = await this.#gateway.ask(call, this.#signal, waitMs);
    yield* updates;
    this.#backoff.reset();
    this.#cursor = Math.max(this.#cursor, position);
  }

  /** A stream that fails gives way to batches, for longer each time. */
  async *#stream() {
    const path = `queries/subscriptions/${this.#id}/stream`;
    const call = { method: 'GET', path, headers: { 'Last-Event-ID': String(this.#cursor) } };
    try {
      for await (const event of this.#gateway.stream(call, this.#signal, STREAM_OPEN_MS)) {
        if (event.resume) {
          this.#streamPauseMs = RETRY_FIRST_MS;
          this.#backoff.reset();
        }
        yield event;
      }
    } catch (thrown) {
      // If the fault is not the stream's own, the batch meets it too.
      if (thrown instanceof FreshetError && thrown.code === 'unauthenticated') throw thrown;
    }
    this.#batchesUntil = performance.now() + this.#streamPauseMs * (1 + Math.random());
    this.#streamPauseMs = Math.min(4 * this.#streamPauseMs, STREAM_RETRY_MAX_MS);
  }

  /** Whether the caller is to get this event. @param {any} event */
  #admit(event) {
    if (hasLostToken(event)) this.#closed('token_expired');
    if (event.kind === 'error') throw new FreshetError(event.error);
    if (event.kind === 'closed') this.#closed(event.cause);
    if (event.kind === 'closed' || event.kind === 'progress') return false;
    const isRepeat = event.resume && event.resume === this.#last?.resume; // A rehydrate can be.
    this.#cursor = event.position;
    this.#last = { position: event.position, resume: event.resume };
    return !isRepeat;
  }

  /** @param {string} cause */
  #closed(cause) {
    if (cause === 'fanout_buffer_full' || cause === 'stream_budget') return;
    if (cause === 'token_expired') this.#gateway.forgetToken();
    else if (cause !== 'shutdown') this.#release(cause);
    throw unavailable(`the subscription was closed: ${cause}`);
  }

  /** @param {api.FreshetError} error */
  async #recover(error) {
    if (error.code === 'query.subscription_not_found') this.#release('lease_expired');
    else if (error.code === 'query.resume_invalid') this.#release('history_unavailable');
    else if (!error.retryable) throw error;
    await sleep(this.#backoff.next(error), this.#signal);
  }

  async #release(cause = '') {
    this.#lossCause = cause;
    if (!this.#id) return;
    const call = { method: 'DELETE', path: `queries/subscriptions/${this.#id}` };
    this.#id = undefined;
    await this.#gateway.ask(call).catch(() => {}); // Failing that, it expires.
  }
}

/** @param {Gateway} gateway @param {string} name @param {api.Cancellable} options */
function subscribeQuery(gateway, name, { signal, ...options }) {
  const scope = new Scope(signal);
  const events = new Lease(gateway, name, options, scope.signal).events();
  // By itself, a generator's return() would wait for the next event.
  const finish = events.return.bind(events);
  events.return = (value) => (scope.close(), finish(value));
  return events;
}

// ---- live: stores that share one stream ----

/** @type {LiveState<any>} */
const LOADING = Object.freeze({ value: undefined, error: undefined, loading: true });

/** One request's result, folded from its events. */
class Watch {
  state = LOADING;
  /** @type {Set<(state: LiveState<any>) => void>} */
  listeners = new Set();
  /** @type {{resume: string, haveRows?: true, through?: number} | undefined} */
  #place;
  /** @type {RowOrder} */
  #order = () => 0;

  /** @param {any} request */
  constructor(request) {
    this.request = request.find || request.inner ? { query: request } : request;
  }

  /** @param {string} watchId */
  requestAs(watchId) {
    return { ...this.request, ...this.#place, watchId };
  }

  /** Whether there was a place to forget. */
  forgetPlace() {
    const had = this.#place !== undefined;
    this.#place = undefined;
    return had;
  }

  /** @param {number} position */
  progress(position) {
    if (!this.#place?.haveRows) return;
    this.#place.through = position;
    if (this.state.error) this.#publish({ ...this.state, error: undefined });
  }

  /** @param {any} event */
  update(event) {
    const { position, totalCount, nextCursor, columns = this.state.columns } = event;
    let value = event.value;
    if (this.request.function) {
      this.#place = { resume: event.resume }; // So that it waits for a service that is not yet back.
    } else {
      if (event.columns) this.#order = rowOrder(event);
      value = event.rows ?? applyDelta(this.state.value, event, this.#order);
      this.#place = { resume: event.resume, haveRows: true };
    }
    this.#publish({ ...LOADING, loading: false, value, position, columns, totalCount, nextCursor });
  }

  /** @param {FreshetError} error */
  fail(error) {
    const kept = error.code === 'forbidden' ? LOADING : this.state;
    this.#publish({ ...kept, error, loading: false });
  }

  /** @param {LiveState<any>} state */
  #publish(state) {
    this.state = state;
    for (const listener of [...this.listeners]) {
      try {
        if (this.listeners.has(listener)) listener(state);
      } catch (thrown) {
        // Reported as uncaught, without harm to the stream or the other listeners.
        queueMicrotask(() => {
          throw thrown;
        });
      }
    }
  }
}

/** A stream's requests are fixed, so to change them it is reopened, resuming those that stay. */
class SharedStream {
  #gateway;
  /** @type {Set<Watch>} */
  #watches = new Set();
  #current = new AbortController();
  #backoff = new Backoff();
  /** @type {number | undefined} */
  #downSince;
  /** @type {SharedStream | undefined} */
  #overflow;

  /** @param {Gateway} gateway */
  constructor(gateway) {
    this.#gateway = gateway;
  }

  /** Returns the stream that took it. @param {Watch} watch @returns {SharedStream} */
  add(watch) {
    if (this.#watches.size === WATCHES_PER_STREAM)
      return (this.#overflow ??= new SharedStream(this.#gateway)).add(watch);
    this.#watches.add(watch);
    this.#reopen();
    return this;
  }

  /** @param {Watch} watch */
  remove(watch) {
    if (this.#watches.delete(watch)) this.#reopen();
  }

  #reopen() {
    this.#current.abort();
    this.#current = new AbortController();
    this.#run(this.#current.signal);
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    await sleep(0, signal); // Gathers the changes of one rendering.
    while (!signal.aborted && this.#watches.size) {
      let error;
      try {
        await this.#read(signal);
      } catch (thrown) {
        if (signal.aborted) return;
        error = asFreshetError(thrown);
        this.#failAll(error);
      }
      if (this.#watches.size) await sleep(this.#backoff.next(error), signal);
    }
  }

  /** @param {FreshetError} error */
  #failAll(error) {
    this.#downSince ??= performance.now();
    if (error.retryable && performance.now() - this.#downSince < OUTAGE_UNREPORTED_MS) return;
    const watches = [...this.#watches];
    if (!error.retryable) this.#watches.clear();
    for (const watch of watches) watch.fail(error);
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const watches = [...this.#watches];
    const body = stringifyJson(watches.map((watch, index) => watch.requestAs(String(index))));
    const call = { method: 'POST', path: 'watch', body };
    const dropped = new Set(); // The others go on until it is time to ask for these again.
    let retry;
    try {
      for await (const event of this.#gateway.stream(call, signal, Infinity)) {
        this.#downSince = undefined;
        const advances = event.kind === 'progress' || event.coveredAfter != null;
        if (advances && !dropped.size) this.#backoff.reset();
        if (event.kind === 'progress') {
          for (const watch of this.#watches)
            if (!signal.aborted && !dropped.has(watch)) watch.progress(event.position);
        } else if (this.#deliver(watches[event.watchId], event)) {
          dropped.add(watches[event.watchId]);
          retry ??= setTimeout(() => this.#reopen(), this.#backoff.next(event.error));
        }
        if (!this.#watches.size) return;
      }
    } finally {
      clearTimeout(retry);
    }
  }

  /** Whether the watch has to be asked for again. @param {Watch} watch @param {any} event */
  #deliver(watch, event) {
    if (event.kind === 'closed' || hasLostToken(event)) {
      if (hasLostToken(event)) this.#gateway.forgetToken();
      if (event.cause === 'query.redefined') watch.forgetPlace();
      return true;
    }
    if (event.kind !== 'error' && event.kind !== 'revoked') {
      watch.update(event);
      return false;
    }
    const error = new FreshetError(event.error ?? REVOKED);
    if (error.code === 'query.resume_invalid' && watch.forgetPlace()) return true;
    const hasEnded = event.terminal !== false;
    if (hasEnded && !error.retryable) this.#watches.delete(watch);
    watch.fail(error);
    return hasEnded && error.retryable;
  }
}

/**
 * @param {SharedStream} stream @param {string} request
 * @param {Map<string, api.Live<any>>} inUse So that a component may call live() at each rendering.
 * @returns {api.Live<any>}
 */
function createStore(stream, request, inUse) {
  let watch = new Watch(parseJson(request));
  let carrier = stream;
  /** @type {api.Live<any>} */
  const store = {
    getSnapshot: () => watch.state,
    subscribe(listener) {
      /** One function may listen twice. @type {typeof listener} */
      const entry = (state) => listener(state);
      listener(watch.state);
      if (watch.listeners.add(entry).size === 1) {
        if (!inUse.has(request)) inUse.set(request, store);
        carrier = stream.add(watch);
      }
      return () => {
        if (!watch.listeners.delete(entry) || watch.listeners.size) return;
        if (inUse.get(request) === store) inUse.delete(request);
        carrier.remove(watch);
        watch = new Watch(watch.request);
      };
    },
  };
  return store;
}

// ---- The client ----

const uniqueId = () => [0, 0, 0].map(() => Math.random().toString(36).slice(2)).join('');

/** @type {typeof api.createClient} */
export function createClient(options) {
  const gateway = new Gateway(options);
  const stream = new SharedStream(gateway);
  const stores = new Map();
  /** @param {string} path @param {object} body @param {api.Cancellable} [options] */
  const post = async (path, body, { signal } = {}) =>
    gateway.insist({ method: 'POST', path, body: stringifyJson(body) }, signal);
  return {
    async commit(commit, options) {
      const receipt = await post('commits', { ...commit, id: commit.id ?? uniqueId() }, options);
      if (commit.id === undefined) delete receipt.duplicate; // Only our own resending.
      return receipt;
    },
    query: (/** @type {object} */ request, /** @type {api.Cancellable=} */ options) =>
      post('query', request, options),
    live(/** @type {object} */ request) {
      const text = stringifyJson(request);
      return stores.get(text) ?? createStore(stream, text, stores);
    },
    subscribeQuery: (name, options = {}) => subscribeQuery(gateway, name, options),
  };
}
