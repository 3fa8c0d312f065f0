// What the user may do, so that a page offers nothing that the broker would refuse. A broker without users reports no rights.

/** @typedef {'monitor' | 'browse' | 'read' | 'write' | 'admin'} Action */
/** @typedef {{name: string, rights?: Action[]}} Queue */
/** @typedef {Record<'broker' | 'everyQueue' | 'everyTopic' | 'someQueue' | 'someTopic', string[]>} Rights */
/** @typedef {{node?: {user?: string}, broker?: {rights?: Rights}, queues?: Queue[]}} State */

/** @type {State} */
let known = {};

/**
 * Keeps the latest state that has the leader's figures, if there has been one.
 * @param {State} state
 * @returns {void}
 */
export function learnRights(state) {
  if (state.broker || !known.broker) known = state;
}

/**
 * @param {{rights?: Action[]}} item is a queue, a topic, a subscription, or a scheduled or a retained message
 * @param {Action} action
 * @returns {boolean}
 */
export const may = (item, action) => item.rights?.includes(action) ?? true;

/**
 * Only the leader reports rights, so a follower offers a user nothing that needs one.
 * @param {keyof Rights} scope
 * @param {string} right is an action, or for the scope "broker" a power
 * @returns {boolean}
 */
export const has = (scope, right) => known.broker?.rights?.[scope].includes(right) ?? !known.node?.user;

/**
 * @param {string} name
 * @param {Action} action
 * @returns {boolean}
 */
export function mayOnQueue(name, action) {
  const queue = known.queues?.find(candidate => candidate.name === name);
  return queue ? may(queue, action) : has('everyQueue', action);
}

/** @returns {boolean} whether there may be any message that the user can see */
export const mayBrowseAny = () => has('someQueue', 'browse') || has('someTopic', 'browse');

/** @returns {boolean} whether there may be any queue to which the user can move messages */
export const mayWriteAny = () => has('someQueue', 'write') || has('someTopic', 'write');

/**
 * @param {string | undefined} name
 * @returns {boolean}
 */
export const isUser = name => name != null && name === known.node?.user;
