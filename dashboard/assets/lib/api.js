// The token lives in session storage, so it goes with the tab and is never sent by the browser on its own.
const tokenKey = 'sastrugi-token';

export const session = {
  system: null, // the last reply of /system
  get token() { return sessionStorage.getItem(tokenKey); },
  set token(value) { value ? sessionStorage.setItem(tokenKey, value) : sessionStorage.removeItem(tokenKey); },
};

// can says whether to offer a control. The server decides for itself.
export function can(role) {
  return ['admin', role].includes(session.system?.you.role);
}

export const get = (route, query) => request('GET', route, undefined, query);
export const post = (route, body, query) => request('POST', route, body, query);
export const put = (route, body, query) => request('PUT', route, body, query);
export const remove = (route, query) => request('DELETE', route, undefined, query);

async function request(method, route, body, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const headers = { 'Content-Type': 'application/json' };
  if (session.token) headers.Authorization = `Bearer ${session.token}`;
  const response = await fetch(`api/v1${route}?${search}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error('The daemon cannot be reached.');
  });
  const text = await response.text();
  if (!response.ok) throw Object.assign(new Error(describe(response, text)), { status: response.status });
  return JSON.parse(text || 'null', keepLongIntegers);
}

// Snapshot ids need 64 bits, which a JavaScript number would round.
function keepLongIntegers(key, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value;
}

function describe(response, text) {
  try {
    const { detail, errors } = JSON.parse(text);
    return errors?.map((e) => `${e.location?.replace(/^\w+\.?/, '') || 'request'}: ${e.message}`).join('; ') ?? detail.replace(/^invalid request: /, '');
  } catch {
    return `The server answered ${response.status} ${response.statusText}.`;
  }
}
