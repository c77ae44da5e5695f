import {get, post} from '../api.js';
import {h} from '../dom.js';
import {number, plural, sentence} from '../format.js';
import {ask, button, card, count, empty, field, link, none, searchForm, toast} from '../parts.js';
import {table} from '../table.js';
import {messageColumns, results} from './messages.js';

export const letters = {
  title: ({group}) => (group ? `Dead letters of ${group}` : 'Dead letters'),
  lead: 'Messages that a group has given up on. A redrive delivers them again, to that group alone.',
  load: (get, p) => (p.group ? {found: get('letters', p)} : {groups: get('groups')}),
  form(view) {
    const {group, error, key} = view.parameters;
    return group && searchForm(view, [field('Error contains', 'error', error), field('Key', 'key', key)], {group});
  },
  actions({found}, view) {
    const {group, error, key} = view.parameters;
    return found?.messages.length > 0 && button(error || key ? 'Redrive all that match…' : 'Redrive all…', () => redrive(view, {group, error, key}), 'primary');
  },
  draw: ({found, groups}, view) => (found ? list(found, view) : byGroup(groups.filter(group => group.dead_letters), view)),
};

function byGroup(groups, view) {
  return card(null, null, !groups.length ? empty('No dead letters', 'No group has given up on a message.') : table(view, 'groups', [
    {title: 'Group', sort: g => g.name, cell: g => link('letters', {group: g.name}, g.name)},
    {title: 'Members', numeric: true, sort: g => g.members, cell: g => count(g.members)},
    {title: 'Dead letters', numeric: true, sort: g => g.dead_letters, cell: g => count(g.dead_letters, 'bad')},
  ], groups, {sortBy: 'Dead letters', filter: g => g.name}));
}

function list(found, view) {
  return results(found, view, [
    messageColumns.name,
    {title: 'From', cell: ({message: m}) => m.origin?.topic ?? none()},
    {title: 'Last error', cell: ({message: m}) => (m.last_error ? h('span.bad.clip', null, m.last_error) : none())},
    {title: 'Attempts', numeric: true, cell: ({message: m}) => number(m.attempts)},
    {...messageColumns.stored, title: 'Given up'},
    {title: 'Action', numeric: true, cell: ({message: m}) => m.id && button('Redrive…', () => redrive(view, {group: view.parameters.group, id: m.id}), 'small')},
  ], empty('No dead letters'));
}

// redrive counts the letters that match, and asks before it moves them.
export async function redrive(view, selection) {
  const counted = await get('letters/count', selection);
  if (!counted.data) return toast(sentence(counted.error ?? 'no dead letter matches any more'), true);
  const answer = await ask(`Redrive ${plural(counted.data, 'dead letter')}?`,
    `Group ${selection.group} gets ${counted.data > 1 ? 'them' : 'it'} again, with attempts counted afresh. No other group does. ${counted.error ?? ''}`,
    'Redrive', counted.data > 1 && field('At most, per second', 'rate', '', {type: 'number', min: 1, placeholder: 'no limit'}));
  if (!answer) return;
  toast('Redriving. Closing this tab stops it safely.');
  const {data, error} = await post('letters/redrive', {...selection, ...answer});
  toast([data != null && `Redrove ${plural(data, 'message')}.`, error && sentence(error)].filter(Boolean).join(' '), !!error);
  if (view.name === 'message' && !error) view.go({id: selection.id}); // The copy that was open is gone.
  else view.refresh();
}
