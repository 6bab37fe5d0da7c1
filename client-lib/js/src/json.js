// ---- JSON that keeps every digit ----
//
// Node 20 gives a reviver no source text and has no JSON.rawJSON. So a long number crosses JSON.parse
// and JSON.stringify as a string that starts with half a surrogate pair, which no UTF-8 text can hold.
import { Decimal, isOrdinaryNumber, roundedFrom, setExactNumber } from './numbers.js';

/** @import * as api from '../freshet.js' */

const MARK = '\udc00';

// A double holds any number of up to 15 digits whose exponent has up to two.
const LONG_NUMBER = String.raw`-?\d(?:[\d.]{15}|[\d.]{0,14}[eE][+-]?\d{3})[\d.eE+-]*`;
const SEEMING_LONG_NUMBER = new RegExp(String.raw`(?:^|[:,[\s])(${LONG_NUMBER})`, 'g');
const QUOTE_OR_LONG_NUMBER = new RegExp(`"|${LONG_NUMBER}`, 'g');

/** A quick test that does not tell strings from numbers. @param {string} text */
function mayLoseDigits(text) {
  SEEMING_LONG_NUMBER.lastIndex = 0;
  for (let match; (match = SEEMING_LONG_NUMBER.exec(text)); ) {
    const nearest = Number(match[1]);
    if (Math.abs(nearest) > Number.MAX_SAFE_INTEGER || String(nearest) !== match[1]) return true;
  }
  return false;
}

/** The index after the string that opens at `start`. @param {string} text @param {number} start */
function endOfString(text, start) {
  for (let quote = start; (quote = text.indexOf('"', quote + 1)) >= 0; ) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/** Turns each number that a double would change into a marked string. @param {string} text */
function markLongNumbers(text) {
  let marked = '';
  let copied = 0;
  QUOTE_OR_LONG_NUMBER.lastIndex = 0;
  for (let match; (match = QUOTE_OR_LONG_NUMBER.exec(text)); ) {
    if (match[0] === '"') {
      QUOTE_OR_LONG_NUMBER.lastIndex = endOfString(text, match.index);
    } else if (!isOrdinaryNumber(match[0])) {
      marked += `${text.slice(copied, match.index)}"${MARK}${match[0]}"`;
      copied = QUOTE_OR_LONG_NUMBER.lastIndex;
    }
  }
  return marked + text.slice(copied);
}

/** Turns marked strings back into numbers, at any depth. @param {any} holder */
function restoreNumbers(holder) {
  for (const key of Object.keys(holder)) {
    const value = holder[key];
    if (typeof value === 'string' && value[0] === MARK) setExactNumber(holder, key, value.slice(1));
    else if (typeof value === 'object' && value) restoreNumbers(value);
  }
  return holder;
}

/** @type {typeof api.parseJson} */
export function parseJson(text) {
  const marked = mayLoseDigits(text) ? markLongNumbers(text) : text;
  const value = JSON.parse(marked);
  return marked.length === text.length ? value : restoreNumbers([value])[0];
}

/**
 * JSON.stringify turns NaN, and a hole in an array, into null, which in a commit retracts.
 * @this {unknown} @param {string} key @param {unknown} value
 */
function markNumber(key, value) {
  if (/\p{Surrogate}/u.test(key) || (typeof value === 'string' && /\p{Surrogate}/u.test(value)))
    throw new TypeError(`the text at ${JSON.stringify(key)} holds half a surrogate pair`);
  if (typeof value === 'bigint' || value instanceof Decimal) return MARK + value;
  const digits = typeof value === 'number' && roundedFrom(this, key);
  if (digits) return MARK + digits;
  if (typeof value === 'number' ? !isFinite(value) : value === undefined && Array.isArray(this))
    throw new TypeError(`${value} at ${JSON.stringify(key)} is not a value`);
  return value;
}

/** @type {typeof api.stringifyJson} */
export function stringifyJson(value) {
  return JSON.stringify(value, markNumber).replace(/"\\udc00([^"]+)"/g, '$1');
}
