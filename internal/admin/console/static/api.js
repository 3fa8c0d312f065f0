const BASE = new URL('api/v1', location.origin + location.pathname).href;

/** A little over the broker's own limits, so that its answer comes first. */
const TIMEOUT_MS = {read: 22_000, change: 50_000};

/** With this header, a missing session does not open the browser's own dialog for a password. */
const MARK = {'KeelMQ-Console': '1'};

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** A template tag that keeps each value to one segment: path`/queues/${name}`. */
export function path(parts, ...values) {
  if (values.some(value => value === '.' || value === '..')) throw new Refusal('invalid', 'a browser cannot ask for the names "." and "..": use the keelmq command');
  return String.raw({raw: parts}, ...values.map(encodeURIComponent));
}

/** A Java long does not fit in a JavaScript number. */
const keepDigits = (key, value, context) => (Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === 'number' ? JSON.rawJSON?.(context.source) ?? value : value);

async function call(method, route, body, reviver) {
  let response, text;
  try {
    const signal = AbortSignal.timeout(method === 'GET' ? TIMEOUT_MS.read : TIMEOUT_MS.change);
    response = await fetch(BASE + route, {method, body, signal, redirect: 'manual', headers: {...MARK, ...(body && {'Content-Type': 'application/json'})}});
    text = await response.text();
  } catch {
    throw new Refusal('unreachable', `the broker does not answer${method === 'GET' ? '' : ', so the change may or may not have been made'}`);
  }
  if (response.type === 'opaqueredirect') throw new Refusal('not_leader', 'this node no longer leads');
  if (response.ok) return text ? JSON.parse(text, reviver) : null;
  if (!response.headers.get('Content-Type')?.includes('json')) throw new Refusal('http', `the answer was HTTP ${response.status}`);
  const {code, message} = JSON.parse(text);
  throw new Refusal(code, message);
}

function withQuery(route, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== '')).toString();
  return given ? `${route}?${given}` : route;
}

export const get = (route, query) => call('GET', withQuery(route, query));
export const getMessages = (route, query) => call('GET', withQuery(route, query), undefined, keepDigits);
export const post = (route, body) => call('POST', route, body && JSON.stringify(body));
export const put = route => call('PUT', route);
export const remove = route => call('DELETE', route);
export const urlOf = route => BASE + route;
