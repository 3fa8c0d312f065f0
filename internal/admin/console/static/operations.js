// Purges, deletions, moves and replays. The broker does them in the background, so they outlive the page.

import {get, path, post} from './api.js';
import {h, show} from './dom.js';
import {count, plural} from './format.js';
import {button, notice, refreshNow, sentence, toast} from './widgets.js';

const POLL_MS = 250;
const WORDS = {purge: ['Purging', 'Purged'], delete: ['Deleting from', 'Deleted'], move: ['Moving from', 'Moved'], replay: ['Replaying', 'Replayed']};

/** Returns once the broker has started the operation, and reports on it from then on. */
export async function order(kind, queue, conditions) {
  follow(await post(path`/queues/${queue}/${kind}`, conditions));
}

async function follow(operation) {
  const progress = h('div');
  const route = path`/operations/${operation.id}`;
  document.getElementById('toasts').append(progress);
  try {
    while (operation.state === 'running') {
      show(progress, notice('plain', `${WORDS[operation.kind][0]} ${operation.queue}`, h('span.row', null,
        h('progress', {max: Math.max(operation.total, 1), value: operation.examined}),
        `${count(operation.examined)} of ${count(operation.total)}`,
        button('Stop', () => post(`${route}/cancel`), {look: '.end'}))));
      await new Promise(resolve => setTimeout(resolve, POLL_MS));
      operation = await get(route);
    }
    report(operation);
  } catch (error) {
    toast('bad', `lost track of the ${operation.kind}: ${error.message}`);
  }
  progress.remove();
  dispatchEvent(new Event('messageschange'));
  refreshNow();
}

function report({kind, state, error, handled, skipped, skipReason, unsettled}) {
  const remarks = [
    state === 'cancelled' && 'it was stopped before the end',
    error,
    skipped > 0 && `${count(skipped)} stayed: ${skipReason}`,
    unsettled > 0 && `consumers hold ${plural(unsettled, 'message')}, which nothing but a consumer can remove`,
  ].filter(Boolean);
  const tone = remarks.length > 0 ? 'warn' : 'good';
  toast(error ? 'bad' : tone, [`${WORDS[kind][1]} ${plural(handled, 'message')}`, ...remarks].map(sentence).join(' '));
}
