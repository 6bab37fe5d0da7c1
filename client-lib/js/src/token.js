// ---- The access token ----
import { FreshetError, unavailable } from './errors.js';
import { Scope, unlessAborted } from './timing.js';

/** @import * as api from '../freshet.js' */

/**
 * One call of the application's token function.
 * @typedef {object} TokenCall
 * @property {Promise<string>} token
 * @property {number} deadline If it has not settled by then, the function is called again.
 * @property {boolean} hasSettled
 */

/** Calls the token function once for all who wait, and keeps its token until that is refused. */
export class TokenSource {
  #give;
  #timeoutMs;
  /** @type {TokenCall | undefined} */
  #current;

  /** @param {api.ClientOptions['token']} token @param {number} timeoutMs */
  constructor(token, timeoutMs) {
    this.isRenewable = typeof token === 'function';
    this.#give = typeof token === 'function' ? token : () => token;
    this.#timeoutMs = timeoutMs || Infinity;
  }

  /** `isFresh` says that it was not at hand before. `forget` does nothing once there is a newer one.
   * @param {AbortSignal} signal */
  async get(signal) {
    signal.throwIfAborted();
    let call = this.#current;
    if (!call || (!call.hasSettled && performance.now() >= call.deadline)) call = this.#call();
    const isFresh = !call.hasSettled;
    const forget = () => {
      if (this.#current === call) this.#current = undefined;
    };
    const scope = new Scope(signal);
    if (isFresh && isFinite(call.deadline)) scope.allow(call.deadline - performance.now() + 1);
    try {
      return { bearer: await unlessAborted(call.token, scope.signal), isFresh, forget };
    } catch (thrown) {
      if (signal.aborted && !(signal.reason instanceof FreshetError)) throw thrown;
      if (!signal.aborted) forget();
      throw scope.signal.aborted ? unavailable('the token function has not answered') : thrown;
    } finally {
      scope.close();
    }
  }

  #call() {
    const deadline = performance.now() + this.#timeoutMs;
    const call = { token: this.#ask(), deadline, hasSettled: false };
    call.token.then(
      () => (call.hasSettled = true),
      () => (call.deadline = 0), // Even if no one waits any more, the next to ask calls again.
    );
    return (this.#current = call);
  }

  async #ask() {
    const token = await this.#give();
    // fetch would quote it in its complaint.
    if (typeof token !== 'string' || !/^[!-~]+\s*$/.test(token))
      throw new FreshetError({ code: 'unauthenticated', message: 'the token is malformed' });
    return token;
  }
}
