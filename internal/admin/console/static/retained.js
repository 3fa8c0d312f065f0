import {remove} from './api.js';
import {h} from './dom.js';
import {count, moment} from './format.js';
import {pager, preview, showMessage} from './messages.js';
import {may} from './rights.js';
import {ask, button, column, heading, toast} from './widgets.js';

/** @typedef {{topic: string, qos: number, rights?: string[], message: {destination: string, arrival: string, expires?: string}}} Retained */

/**
 * @param {string} what names the messages for the user
 * @param {string} filter is MQTT's, or a JMS name after topic://
 * @returns {void}
 */
function askToRemove(what, filter) {
  ask({title: `Remove ${what}?`, text: 'Present subscribers are not told. This cannot be undone.', verb: 'Remove', danger: true}, async () => {
    let removed = 0;
    let cursor = '';
    do {
      /** @type {{removed: number, next?: string}} */
      const answer = await remove(`/mqtt/retained?${new URLSearchParams({filter, cursor})}`);
      removed += answer.removed;
      cursor = answer.next ?? '';
    } while (cursor);
    toast('good', `Removed ${count(removed)} retained ${removed === 1 ? 'message' : 'messages'}`);
    dispatchEvent(new Event('messageschange'));
  });
}

/**
 * @param {{signal: AbortSignal}} context
 * @returns {{title: string, element: Element[], refresh: () => void}}
 */
export function retained({signal}) {
  const columns = [
    column.text('Topic', (/** @type {Retained} */ r) => r.topic),
    column.plain('Body', (/** @type {Retained} */ r) => preview(r.message), '.wide'),
    column.number('QoS', (/** @type {Retained} */ r) => r.qos),
    column.plain('Arrived', (/** @type {Retained} */ r) => moment(r.message.arrival)),
    column.plain('', (/** @type {Retained} */ r) => h('div.row', null,
      button('Open', () => showMessage(r.message), {subject: r.topic}),
      may(r, 'admin') && button('Remove', () => askToRemove(`the retained message of ${r.topic}`, r.message.destination), {look: '.danger', subject: r.topic}))),
  ];
  const list = pager({
    title: 'By topic', route: () => '/mqtt/retained', columns, empty: 'No topic has a retained message.', signal,
    search: {parameter: 'filter', label: 'Topic filter', example: 'home/+/heat'},
    actions: (/** @type {string} */ filter, /** @type {Retained[]} */ found) => found.every(r => may(r, 'admin')) &&
      button('Remove all that match', () => askToRemove(`the retained messages of ${filter}`, filter), {look: '.danger'}),
  });
  return {title: 'Retained', element: [heading('Retained messages'), list], refresh() {}};
}
