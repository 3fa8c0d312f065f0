import {path, remove} from './api.js';
import {h} from './dom.js';
import {moment} from './format.js';
import {pager, preview, showMessage} from './messages.js';
import {may} from './rights.js';
import {ask, badge, button, column, heading} from './widgets.js';

function cancel({id, message}) {
  ask({title: 'Delete this scheduled message?', text: `It will not reach ${message.destination}, and nor will its repeats.`, verb: 'Delete', danger: true}, async () => {
    await remove(path`/schedules/${id}`);
    dispatchEvent(new Event('messageschange'));
  });
}

export function scheduled({signal}) {
  const columns = [
    column.plain('Due', s => moment(s.due)),
    column.text('Destination', s => s.message.destination),
    column.plain('Body', s => preview(s.message), '.wide'),
    column.plain('', s => h('div.row', null, !s.id && badge('warn', 'redelivery'),
      button('Open', () => showMessage(s.message), {subject: s.message.id}),
      s.id && may(s, 'admin') && button('Delete', () => cancel(s), {look: '.danger', subject: s.id}))),
  ];
  const list = pager({title: 'Not yet due', route: () => '/schedules', columns, empty: 'Nothing is scheduled.', signal});
  return {title: 'Scheduled', element: [heading('Scheduled'), list], refresh() {}};
}
