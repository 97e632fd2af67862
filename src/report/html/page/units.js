// Numbers as the text report has them.

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} names
 * @returns {string}
 */
function scaled(value, step, names) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < names.length; unit++) value /= step;
  return `${value.toFixed(unit && Number(value < 99.95) + Number(value < 9.995))} ${names[unit]}`;
}

/** @type {(ns: number) => string} */
export const timeText = (ns) => scaled(ns, 1000, ['ns', 'µs', 'ms', 's']);

/** @type {(bytes: number) => string} */
export const bytesText = (bytes) => scaled(bytes, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);

/** @type {(bytesPerSecond: number) => string} */
export const rateText = (bytesPerSecond) => scaled(bytesPerSecond, 1000, ['B/s', 'kB/s', 'MB/s', 'GB/s', 'TB/s']);

/** @type {(operationsPerSecond: number) => string} */
export const flopRateText = (operationsPerSecond) => scaled(operationsPerSecond, 1000, ['', 'k', 'M', 'G', 'T', 'P'].map((prefix) => `${prefix}FLOP/s`));

/** @type {(count: number) => string} */
export const countText = (count) => count.toLocaleString('en-US');

/** @type {(part: number, whole: number) => string} */
export const percentText = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : '-');

/**
 * How the value of each gauge reads, by the style of its track.
 * @type {Map<string, (value: number) => string>}
 */
export const LEVEL_TEXTS = new Map([
  ['memory', bytesText],
  ['power', (watts) => `${watts} W`],
  ['clock', (megahertz) => `${countText(megahertz)} MHz`],
  ['temperature', (celsius) => `${celsius} °C`],
  ['throttled', (percent) => `${percent}%`],
]);

/**
 * A moment, with the digits that tell it from one `step` later.
 * @param {number} ns
 * @param {number} step
 * @returns {string}
 */
export function momentText(ns, step) {
  const [size, unit] = ns >= 1e9 || step >= 1e9 ? [1e9, 's'] : [1e6, 'ms'];
  return `${(ns / size).toFixed(Math.max(0, Math.min(9, Math.ceil(Math.log10(size / step) - 1e-9))))} ${unit}`;
}

/** @type {(source: import('./types.js').Source) => string} */
export const placeText = ({ file, line, function: owner }) => [file?.split('/').pop() ?? owner, line].filter(Boolean).join(':');

/** @type {(source: import('./types.js').Source) => string} */
export const lineKey = ({ file, line }) => `${file}:${line}`;

/**
 * The text report keeps to ASCII, and the page does not.
 * @type {(text: string) => string}
 */
export const withMicro = (text) => text.replaceAll(/(\d) us\b/g, '$1 µs');
