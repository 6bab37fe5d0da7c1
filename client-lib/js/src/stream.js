// ---- The stream that a client's stores share ----
import { asFreshetError, errorOf, hasLostToken, unavailable } from './errors.js';
import { stringifyJson } from './json.js';
import { Backoff, sleep } from './timing.js';

/** @import { FreshetError } from '../freshet.js' */
/** @import { Gateway } from './gateway.js' */
/** @import { Group } from './group.js' */
/** @import { Timer } from './timing.js' */
/** @import { Watch } from './watch.js' */

export const WATCHES_PER_STREAM = 1000; // The gateway's limit.

/** Each event's `watchId` is an index into `watches`.
 * @param {Gateway} gateway @param {Watch[]} watches @param {AbortSignal} signal */
export function openWatches(gateway, watches, signal) {
  const body = stringifyJson(watches.map((watch, index) => watch.requestAs(String(index))));
  return gateway.stream({ method: 'POST', path: 'watch', body }, signal);
}

/** Whether one request of a stream may be why all were refused. @param {FreshetError} error */
export const blamesBody = ({ code }) => code === 'query.invalid' || code === 'too_large';

/** A stream's requests are fixed, so to change them it is reopened, resuming those that stay. */
export class SharedStream {
  /** @type {Set<Watch>} */
  watches = new Set();
  #gateway;
  #group;
  #onRefused;
  #current = new AbortController();
  #backoff = new Backoff();
  /** Why it is down, and the timer after which the stores show that.
   * @type {{error: FreshetError, timer: Timer, isShown: boolean} | undefined} */
  #outage;

  /** @param {Gateway} gateway @param {Group} group
   * @param {(watch: Watch, error?: FreshetError) => void} onRefused Takes over a watch. */
  constructor(gateway, group, onRefused) {
    this.#gateway = gateway;
    this.#group = group;
    this.#onRefused = onRefused;
  }

  /** @param {Watch} watch */
  add(watch) {
    this.watches.add(watch);
    this.#reopen();
  }

  /** @param {Watch} watch */
  remove(watch) {
    if (this.watches.delete(watch)) this.#reopen();
  }

  #reopen() {
    this.#current.abort();
    this.#current = new AbortController();
    this.#run(this.#current.signal);
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    await sleep(0, signal); // Gathers the changes of one rendering.
    while (!signal.aborted && this.watches.size) {
      const error = await this.#read(signal).then(
        () => unavailable('the stream of events has ended'),
        asFreshetError,
      );
      if (signal.aborted) return;
      this.#fail(error);
      if (this.watches.size) await sleep(this.#backoff.next(error), signal);
    }
    if (!this.watches.size) this.#endOutage();
  }

  #doubtPositions() {
    for (const watch of this.watches) watch.isConfirmed = false;
  }

  /** @param {Watch} watch @param {FreshetError} [error] */
  #refuse(watch, error) {
    this.watches.delete(watch);
    watch.isCutOff = false;
    this.#onRefused(watch, error);
  }

  /** @param {FreshetError} error */
  #fail(error) {
    this.#doubtPositions();
    const untried = [...this.watches].filter((watch) => watch.status === 'loading');
    if (error.code === 'forbidden') {
      for (const watch of this.watches) this.#refuse(watch, error);
    } else if (blamesBody(error) && untried.length) {
      for (const watch of untried) this.#refuse(watch);
    } else if (this.watches.size) {
      const timer = this.#outage?.timer ?? setTimeout(this.#showOutage, this.#gateway.outageMs);
      this.#outage = { error, timer, isShown: this.#outage?.isShown || !error.retryable };
      if (this.#outage.isShown) this.#showOutage();
    }
    this.#group.settle();
  }

  #showOutage = () => {
    if (!this.#outage) return;
    this.#outage.isShown = true;
    for (const watch of this.watches) {
      watch.isCutOff = true;
      this.#group.showError(watch, this.#outage.error);
    }
    this.#group.settle();
  };

  #endOutage() {
    if (!this.#outage) return;
    clearTimeout(this.#outage.timer);
    this.#outage = undefined;
    for (const watch of this.watches) watch.isCutOff = false;
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const watches = [...this.watches];
    const closed = new Set(); // The others are read until it is time to ask for these again.
    let retry;
    this.#doubtPositions();
    try {
      for await (const events of openWatches(this.#gateway, watches, signal)) {
        for (const event of events) {
          const watch = watches[event.watchId];
          // A watch that fails keeps the last result that can be shown.
          if (!event.resume && watch?.pending.length) this.#group.settle();
          if (signal.aborted) break;
          if (event.kind === 'progress') {
            for (const each of this.watches) if (!closed.has(each)) each.progress(event.position);
          } else if (!this.#deliver(watch, event)) {
            closed.add(watch);
            watch.isConfirmed = false;
            retry ??= setTimeout(() => signal.aborted || this.#reopen(), this.#backoff.next());
          }
          if (closed.size) continue;
          this.#endOutage();
          if (event.kind === 'progress' || event.coveredAfter != null) this.#backoff.reset();
        }
        this.#group.settle();
        if (signal.aborted || !this.watches.size) return;
      }
    } finally {
      clearTimeout(retry);
    }
  }

  /** Returns false if the watch has to be asked for again. @param {Watch} watch @param {any} event */
  #deliver(watch, event) {
    if (event.kind === 'closed' || hasLostToken(event)) {
      if (event.cause === 'query.redefined') watch.forgetPlace();
      return false;
    }
    if (event.kind !== 'error' && event.kind !== 'revoked') {
      const wasThrough = watch.isConfirmed && watch.status === 'following' ? watch.through : -1;
      watch.update(event);
      if (event.kind === 'rehydrate' && event.position <= wasThrough) {
        // The database has gone back, so the others' positions are those of another history.
        this.#doubtPositions();
        this.#reopen();
      }
      return true;
    }
    const error = errorOf(event);
    if (error.code === 'query.resume_invalid' && watch.forgetPlace()) return false;
    if (event.terminal === false) {
      watch.stop('suspended');
      this.#group.showError(watch, error);
    } else {
      this.#refuse(watch, error);
    }
    return true;
  }
}
