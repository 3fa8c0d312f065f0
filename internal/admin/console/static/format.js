const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const NONE = '–';

export const count = n => (n == null ? NONE : whole.format(n));
export const compact = n => short.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export function rate(n) {
  if (n == null) return NONE;
  return n > 0 && n < 9.95 ? n.toFixed(1) : count(n);
}

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${unit > 0 && n < 10 ? n.toFixed(1) : Math.round(n)} ${units[unit]}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return '< 1 s';
  const s = Math.floor(seconds);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor((s % 86400) / 3600)} h`;
}

export const clock = time => new Date(time).toLocaleTimeString('en-GB');

export function moment(time) {
  const date = new Date(time);
  if (!time || Number.isNaN(date.getTime())) return NONE;
  return `${date.toLocaleDateString('sv')} ${clock(date)}`; // Swedish writes dates as ISO does
}
