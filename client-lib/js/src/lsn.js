// ---- Finding the position of a write that was made in PostgreSQL ----
import { errorOf, FreshetError, hasLostToken, unavailable } from './errors.js';
import { stringifyJson } from './json.js';

/** @import { Gateway } from './gateway.js' */

// The server lets a token with only the right `named` ask exactly this: see proto/slot.h.
const SLOT_REACHED = {
  in: ['?slot', '?wanted'],
  find: ['?state'],
  where: [
    ['?slot', ':pg_slot/lsn', '?lsn'],
    ['>=', '?lsn', '?wanted'],
    ['?slot', ':pg_slot/state', '?state'],
    ['!=', '?state', 'copying'],
  ],
};

/** @param {string} lsn */
function parseLsn(lsn) {
  const halves = /^([\da-f]{1,8})\/([\da-f]{1,8})$/i.exec(lsn);
  if (!halves) throw new TypeError('waitLsn takes an LSN, such as "16/B374D848"');
  return BigInt(`0x${halves[1]}${halves[2].padStart(8, '0')}`);
}

/**
 * Resolves to a position at which the follower of `slot` has passed `lsn`.
 * @param {Gateway} gateway @param {string} lsn @param {string} slot @param {AbortSignal} [signal]
 * @returns {Promise<number>}
 */
export function positionOfLsn(gateway, lsn, slot, signal) {
  if (!/^[a-z\d_]{1,63}$/.test(slot)) throw new TypeError('a slot has a name such as "freshet"');
  const bindings = { slot: `pg_slot:${slot}`, wanted: parseLsn(lsn) };
  const body = stringifyJson([{ query: SLOT_REACHED, bindings }]);

  return gateway.insist(async (trying) => {
    let isWatching = false;
    try {
      for await (const events of gateway.stream({ method: 'POST', path: 'watch', body }, trying)) {
        isWatching = true;
        for (const event of events) {
          if ((event.rows ?? event.adds)?.length) return event.position;
          if (event.error && event.terminal !== false && !hasLostToken(event)) throw errorOf(event);
        }
      }
    } catch (thrown) {
      if (!isWatching || !trying.aborted) throw thrown;
      const message = `slot ${slot} has not reached ${lsn}: is 'freshet follow-postgres' running?`;
      throw new FreshetError({ code: 'timeout', message, retryable: true });
    }
    throw unavailable('the stream of events has ended');
  }, signal);
}
