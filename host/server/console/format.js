/** @param {number} value */
export const count = (value) => value.toLocaleString('en-US');

/** @param {number} value @param {string} noun @param {string} nouns */
export const plural = (value, noun, nouns = `${noun}s`) => `${count(value)} ${value === 1 ? noun : nouns}`;

/** @param {string} name */
export const words = (name) => name.replaceAll('_', ' ');

/** Leaves a name or a path at its start as it is. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z']*([ ,:]|$))/, (letter) => letter.toUpperCase());

/** @param {number} value */
const two = (value) => String(value).padStart(2, '0');

/** In the browser's time zone, like the next. @param {number} ms */
export function day(ms) {
  const date = new Date(ms);
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
}

/** @param {number} ms */
export function clock(ms) {
  const date = new Date(ms);
  return `${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${two(seconds % 60)} s`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h ${two(Math.floor(seconds / 60) % 60)} min`;
  return `${Math.floor(seconds / 86_400)} days`;
}

/** @param {number} us */
export const latency = (us) => `${Number((us / 1000).toPrecision(2))} ms`;

/** A length of time that does not tick. @param {number} seconds */
export const span = (seconds) => duration(seconds * 1000).replace(/ 00 \w+$/, '');
