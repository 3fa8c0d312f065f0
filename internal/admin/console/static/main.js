// Chooses the page from the address, and keeps it up to date.
//
// A page is a function of {history, signal} and the rest of its address. It returns {title, element, refresh}, and refresh
// is called about once a second with {node, broker, queues}. signal aborts when the page is left.

import {get} from './api.js';
import {audit} from './audit.js';
import {clients} from './clients.js';
import {cluster, consoleLink} from './cluster.js';
import {deadLetters} from './deadletters.js';
import {h, show, svg} from './dom.js';
import {looksDead} from './figures.js';
import {compact} from './format.js';
import {History, sum} from './history.js';
import {overview} from './overview.js';
import {queue, queues} from './queues.js';
import {retained} from './retained.js';
import {has, learnRights, mayBrowseAny} from './rights.js';
import {scheduled} from './scheduled.js';
import {sessions} from './sessions.js';
import {accountButton, askToSignIn, enter} from './signin.js';
import {topics} from './topics.js';
import {linkTo, notice, sentence} from './widgets.js';

const SECTIONS = [
  {id: '', label: 'Overview', page: overview, icon: 'M1.5 8.5h3l2-5.5 3 10 2-4.5h3'},
  {id: 'queues', label: 'Queues', page: queues, detail: queue, icon: 'M2 4h12M2 8h12M2 12h7', count: s => s.queues.length},
  {id: 'topics', label: 'Topics', page: topics, icon: 'M2 8h12M6 8c3 0 3-5 8-5M6 8c3 0 3 5 8 5'},
  {id: 'dead-letters', label: 'Dead letters', page: deadLetters, icon: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1', count: s => sum(s.queues.filter(looksDead), 'depth'),
    offered: () => has('someQueue', 'browse')},
  {id: 'scheduled', label: 'Scheduled', page: scheduled, icon: 'M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5', count: s => s.broker.scheduled, offered: mayBrowseAny},
  {id: 'retained', label: 'Retained', page: retained, icon: 'M4 2h8v12l-4-3-4 3z', count: s => s.broker.retained, offered: () => has('someTopic', 'browse')},
  {id: 'clients', label: 'Clients', page: clients, icon: 'M5.5 2v3M10.5 2v3M3.5 5h9v2.5a4.5 4.5 0 01-9 0zM8 12v2.5', count: s => s.broker.connections},
  {id: 'sessions', label: 'MQTT sessions', page: sessions, icon: 'M4.5 4.5h7v7h-7zM6.5 2v2.5M9.5 2v2.5M6.5 11.5V14M9.5 11.5V14M2 8h2.5M11.5 8H14', count: s => s.broker.sessions},
  {id: 'audit', label: 'Audit trail', page: audit, icon: 'M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2', offered: () => has('broker', 'audit')},
  {id: 'cluster', label: 'Cluster', page: cluster, icon: 'M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1'},
];

const PERIOD_MS = {visible: 1000, hidden: 10_000};
/** A broker that is slow to answer is left alone this many times as long. */
const REST_FACTOR = 4;
const MAX_REST_MS = 30_000;

const byId = id => document.getElementById(id);
const history = new History();
let section, page, leaving;
let state = {};
let wake = () => {};
let stopWaiting = () => {};

function segments() {
  try {
    return location.hash.replace(/^#\/?/, '').split('/').map(decodeURIComponent);
  } catch {
    return ['']; // a mangled link leads to the overview
  }
}

function navigate() {
  const [id, ...rest] = segments();
  if (rest.at(-1) === '') rest.pop();
  section = SECTIONS.find(candidate => candidate.id === id) ?? SECTIONS[0];
  leaving?.abort();
  leaving = new AbortController();
  document.querySelectorAll('dialog').forEach(dialog => dialog.close());
  page = ((rest.length > 0 && section.detail) || section.page)({history, signal: leaving.signal}, ...rest);
  document.title = `${page.title} · KeelMQ`;
  byId('view').replaceChildren(h('div.stack', null, page.element));
  scrollTo(0, 0);
  drawFrame();
  stopWaiting();
  wake();
}

function drawFrame() {
  show(byId('sections'), SECTIONS.filter(s => s.offered?.() ?? true).map(s => {
    const n = state.broker && s.count?.(state);
    return h('a', {href: linkTo(s.id), 'aria-current': s === section && 'page'},
      svg('svg', {viewBox: '0 0 16 16', 'aria-hidden': 'true'}, svg('path', {d: s.icon})), s.label, n > 0 && h('small', null, compact(n)));
  }));
  if (state.node) show(byId('identity'), [state.node.user, state.node.brokerName].filter(Boolean).join(' at '), h('br'), state.node.version);
}

function troubles({node, broker}, error) {
  return [
    node && node.health.status !== 'ok' && notice('bad', `This node has ${node.health.status}.`, sentence(node.health.reason)),
    node && !node.leading && (node.leaderUrl
      ? notice('in', 'This node follows another.', 'Queues and clients are in the console of the leader, ', consoleLink(node.leaderUrl, node.leaderUrl), '.')
      : notice('bad', 'This node serves no clients.', 'The broker is starting, or this node is out of touch with its cluster. ', h('a', {href: linkTo('cluster')}, 'See the nodes'), '.')),
    broker?.diskFull && notice('bad', 'The disk is full.', 'Sends wait until messages are consumed or purged, or space is freed.'),
    error && notice('bad', sentence(error.message), 'What is shown may be out of date.'),
  ];
}

async function update() {
  const next = {};
  let error;
  try {
    next.node = await get('/node');
    if (next.node.leading) {
      const [broker, list] = await Promise.all([get('/broker'), get('/queues')]);
      Object.assign(next, {broker, queues: list.items});
      history.add(Date.now(), broker, list.items, page.queue);
    }
  } catch (e) {
    error = e;
  }
  if (!next.node && error.code === 'unauthenticated') await askToSignIn(await get('/session').catch(() => ({hasUsers: true, session: false})), 'your session has ended');
  state = next;
  learnRights(state);
  if (!state.broker) history.miss(Date.now());
  drawFrame();
  const shown = page;
  let fresh = Boolean(shown.needsNoLeader ? state.node : state.broker);
  try {
    // A page that is left is not waited for, however slow its requests.
    if (fresh) await new Promise((resolve, reject) => {
      stopWaiting = resolve;
      Promise.resolve(shown.refresh(state)).then(resolve, reject);
    });
  } catch (e) {
    [error, fresh] = [e, false];
  }
  if (shown !== page) return;
  show(byId('trouble'), troubles(state, error));
  document.body.classList.toggle('stale', !fresh);
}

async function poll() {
  for (;;) {
    const woken = new Promise(resolve => (wake = resolve));
    const began = performance.now();
    await update();
    const rest = Math.max(document.hidden ? PERIOD_MS.hidden : PERIOD_MS.visible, Math.min(REST_FACTOR * (performance.now() - began), MAX_REST_MS));
    await Promise.race([woken, new Promise(resolve => setTimeout(resolve, rest))]);
  }
}

function setUpTheme() {
  const {dataset} = document.documentElement;
  dataset.theme = localStorage.getItem('theme') ?? '';
  byId('theme').addEventListener('click', () => {
    const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    dataset.theme = dark ? 'light' : 'dark';
    localStorage.setItem('theme', dataset.theme);
  });
}

setUpTheme();
show(byId('account'), accountButton(await enter()));
addEventListener('hashchange', navigate);
addEventListener('refresh', () => wake());
document.addEventListener('visibilitychange', () => wake());
navigate();
poll();
