// ---- Exact numbers ----
//
// The server's numbers are decimal, and may have more digits than a double. A cell holds the nearest
// double, so that arithmetic works on it. The digits that it lacks are kept in a WeakMap, under the
// object or array that holds the cell, so rows stay plain objects and ordinary numbers cost nothing.

/** @import * as api from '../freshet.js' */

const JSON_NUMBER = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
const BIGINT_DIGITS_MAX = 11_000; // Above the server's limit, and yet 1e999999999 takes no time.

/** @type {WeakMap<object, Map<string, string>>} */
const keptDigits = new WeakMap();

/** The value is sign × 0.digits × 10^exponent, and `digits` neither starts nor ends with a zero.
 * @param {string} text A number in JSON. */
function splitDecimal(text) {
  const parts = JSON_NUMBER.exec(text);
  if (!parts) throw new SyntaxError(`${text} is not a number in JSON`);
  const [, minus, whole, fraction = '', power = '0'] = parts;
  const all = whole + fraction;
  const start = all.search(/[1-9]/);
  if (start < 0) return { sign: 0, digits: '', exponent: 0 };
  let end = all.length;
  while (all[end - 1] === '0') end--;
  const exponent = whole.length - start + Number(power);
  return { sign: minus ? -1 : 1, digits: all.slice(start, end), exponent };
}

/** Negative, zero or positive, as for `sort`. @param {string} left @param {string} right */
export function compareDecimals(left, right) {
  if (left === right) return 0;
  const [a, b] = [splitDecimal(left), splitDecimal(right)];
  const byDigits = a.digits < b.digits ? -1 : Number(a.digits > b.digits);
  return a.sign - b.sign || a.sign * (a.exponent - b.exponent || byDigits);
}

/** Whether the nearest double stands for this number, with nothing lost. @param {string} text */
export function isOrdinaryNumber(text) {
  const nearest = Number(text);
  if (Math.abs(nearest) > Number.MAX_SAFE_INTEGER && /^-?\d{16,19}$/.test(text))
    if (BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return false; // Always a bigint.
  return isFinite(nearest) && compareDecimals(text, String(nearest)) === 0;
}

/** Stores a number that is not ordinary: an integer as a bigint, and any other as a double.
 * @param {any} holder @param {string} key @param {string} text */
export function setExactNumber(holder, key, text) {
  const { sign, digits, exponent } = splitDecimal(text);
  if (exponent >= digits.length && exponent <= BIGINT_DIGITS_MAX) {
    holder[key] = BigInt(sign) * BigInt(digits.padEnd(exponent, '0'));
  } else {
    holder[key] = Number(text);
    keptDigits.set(holder, (keptDigits.get(holder) ?? new Map()).set(key, text));
  }
}

/** The digits that the double at `holder[key]` was rounded from, if it was.
 * @param {any} holder @param {string} key */
export function roundedFrom(holder, key) {
  const text = keptDigits.get(holder)?.get(key);
  return text !== undefined && Number(text) === holder[key] ? text : undefined;
}

/** Gives `copy` the exact digits of the cells that it took from `original`, and returns it.
 * @template {object} T @param {object} original @param {T} copy */
export function withDigitsOf(original, copy) {
  const digits = keptDigits.get(original);
  if (digits) keptDigits.set(copy, digits);
  return copy;
}

/** A copy of `row` with these cells in place of its own, and the exact digits of both.
 * @template {object} T @param {T} row @param {object} cells @returns {T} */
export function withCells(row, cells) {
  const copy = { ...row, ...cells };
  const kept = [...(keptDigits.get(row) ?? [])].filter(([key]) => !Object.hasOwn(cells, key));
  const digits = new Map([...kept, ...(keptDigits.get(cells) ?? [])]);
  if (digits.size) keptDigits.set(copy, digits);
  return copy;
}

/** @type {typeof api.exactDigits} */
export function exactDigits(holder, key) {
  const value = /** @type {any} */ (holder)[key];
  if (typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  return roundedFrom(holder, String(key)) ?? String(value);
}

/** @implements {api.Decimal} */
export class Decimal {
  /** @param {string} digits */
  constructor(digits) {
    if (typeof digits !== 'string' || !JSON_NUMBER.test(digits))
      throw new TypeError('a decimal is made from the text of a number in JSON, such as "12.34"');
    this.digits = digits;
    Object.freeze(this);
  }

  toString() {
    return this.digits;
  }
}

/** @type {typeof api.decimal} */
export const decimal = (digits) => new Decimal(digits);
