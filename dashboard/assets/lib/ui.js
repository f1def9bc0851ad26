import { fill, h, path, refill } from './dom.js';
import { none } from './format.js';

// load shows what render makes of fetcher's result, with a loading and an error state. With `every`, in milliseconds
// or as a function of the result, it fetches again for as long as it is on the page. Any "changed" event does so too.
export function load(fetcher, render, every) {
  const el = h('.load', { 'aria-busy': 'true' }, h('p.empty.loading', 'Loading…'));
  let shown, timer, latest = 0;
  el.reload = async () => {
    const turn = ++latest;
    let data;
    clearTimeout(timer);
    try {
      data = await fetcher();
      const text = JSON.stringify(data);
      if (turn !== latest) return;
      if (text !== shown) refill(el, render(data));
      shown = text;
    } catch (error) {
      if (turn !== latest) return;
      shown = undefined;
      fill(el, h('.notice.bad', { role: 'alert' }, error.message, h('button', { onclick: el.reload }, 'Try again')));
    }
    el.removeAttribute('aria-busy');
    const wait = typeof every === 'function' ? (data === undefined ? 5000 : every(data)) : every;
    const again = () => el.isConnected && (document.hidden ? (timer = setTimeout(again, wait)) : el.reload());
    if (wait) timer = setTimeout(again, wait);
  };
  el.reload();
  return el;
}

// changed has everything on the page fetched again, after the user has changed something.
export function changed(message) {
  if (message) toast(message);
  document.querySelectorAll('.load').forEach((el) => el.reload());
  dispatchEvent(new Event('changed'));
}

let toastTimer;
function toast(message) {
  const el = fill(document.getElementById('toast'), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(el), 6000);
}

export function heading(title, about, ...actions) {
  document.title = `${title} · Sastrugi`;
  return h('header.heading', h('', h('h1', title), about && h('p', about)), h('.row', actions));
}

// card takes its title as text, or as a list of the text and the controls beside it.
export function card(title, ...content) {
  const [text, ...actions] = [title].flat();
  return h('section.card', text && h('header', h('h2', text), h('.row', actions)), content);
}

export const columns = (...cards) => h('.columns', cards);
export const empty = (...text) => h('p.empty', text);
export const notice = (tone, ...text) => h(`.notice.${tone}`, text);
export const stats = (...items) => h('.stats', items);
export const stat = (label, value, note, tone = '') => h(`.stat.${tone}`, h('span.muted', label), h('b', value), note && h('small', note));
export const link = (route, ...text) => h('a', { href: `#${route}` }, text);
export const tableLink = (name) => (name ? link(path`/tables/${name}`, name) : none);
export const jobLink = (id) => (id ? link(path`/jobs/${id}`, `Job ${id}`) : none);
export const sql = (text) => (text ? h('details.sql', h('summary', text), h('pre', text)) : none);
export const json = (value) => h('pre', { tabindex: 0 }, JSON.stringify(value, null, 2));

// facts lists [label, value] pairs, without those that have no value.
export function facts(...pairs) {
  return h('dl', pairs.filter((pair) => pair && (pair[1] || pair[1] === 0)).map(([label, value]) => [h('dt', label), h('dd', value)]));
}

const tones = {
  good: ['succeeded', 'applied', 'improved', 'consistent', 'active', 'ok', 'fresh', 'created', 'restored', 'synced', 'granted', 'finished'],
  accent: ['running', 'waiting', 'proposed', 'applying', 'reverting', 'chosen', 'pending', 'syncing'],
  warn: ['paused', 'stopped', 'unknown', 'stale', 'behind', 'warning', 'dropped', 'starved', 'layout-undone', 'source-dropped', 'reverted', 'gave way', 'partly done'],
  bad: ['failed', 'unsound', 'missing', 'regressed', 'inconsistent', 'error', 'failing', 'diverged', 'broken', 'overdue', 'refused', 'purged'],
};

export function badge(status) {
  return h(`span.badge.${Object.keys(tones).find((tone) => tones[tone].includes(status)) ?? ''}`, status);
}

// meter draws a share from 0 to 1 as a bar, followed by its text.
export function meter(share, text, tone = 'accent') {
  const width = `${Math.min(Math.abs(share), 1) * 100}%`;
  return h(`span.meter.${share < 0 ? 'bad' : tone}`, h('span', { 'aria-hidden': 'true' }, h('i', { style: { width } })), text);
}

export class NoSuchPage extends Error {}

// tabs links [key, label] pairs to route?tab=key.
export function tabs(route, current, ...pairs) {
  if (!pairs.some(([key]) => key === current)) throw new NoSuchPage(`There is no tab ${current}.`);
  return h('.tabs', pairs.map(([key, label]) => h('a', { href: `#${route}?tab=${key}`, 'aria-current': key === current && 'page' }, label)));
}

// ifExists draws a page about one item, and replaces it if the API has no such item. Other failures are the page's to show.
export function ifExists(asked, what, ...content) {
  const page = h('.stack', content);
  asked.catch((error) => {
    if ([400, 404, 422].includes(error.status)) fill(page, heading(`No such ${what}`, error.message), card(null, empty(link('/', 'Go to the overview'))));
  });
  return page;
}
