import { DRAW_ROW } from './draw-row.ts';

/** Runs in the browser. It draws a few rows at a time, so that the size of the fleet hardly matters. */
export const SCRIPT = String.raw`
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const OLD_AFTER = 10 * 60 * 1000;
${DRAW_ROW}
const { lists } = data;
const labels = new Map(data.labels);
const known = new Set(['ready', 'pending', 'failing', 'offline', 'paused', 'removing', 'expired', 'revoked']);
for (const row of Object.values(lists).flat()) {
  const names = [row.name, row.cluster, row.state, row.label, ...(row.also ?? []), ...(labels.get(row.cluster) ?? [])];
  row.names = names.filter(Boolean).map((name) => name.toLowerCase());
  for (const name of row.names) known.add(name);
}
lists.expiring = [...lists.deliveries.filter(({ behind }) => behind), ...lists.slots, ...lists.access, ...lists.watched]
  .map((row) => [Date.parse(row.expiresAt), row])
  .filter(([time]) => time > data.at)
  .sort(([a], [b]) => a - b)
  .map(([, row]) => row);

function textOf(row) {
  row.text ??= [...row.names, wordsIn(describeRow(row))].join(' ').toLowerCase();
  return row.text;
}

// A word that is a name matches just that name: edge-1 is not edge-10, and "ready" is not "already".
function matcher(word) {
  const isPrefix = word.length > 1 && word.endsWith('*');
  if (!isPrefix && !known.has(word)) return (row) => textOf(row).includes(word);
  const name = (isPrefix ? word.slice(0, -1) : word).replace(/[^\w]/g, '\\$&');
  const whole = new RegExp('(?<![\\w-]|\\w\\.)' + name + (isPrefix ? '' : '(?![\\w-]|\\.\\w)'));
  return (row) => whole.test(textOf(row));
}

function fill(id, first, matchers) {
  const [section, all] = [byId(id), lists[id]];
  const rows = all.filter((row) => matchers.every((matches) => matches(row)));
  section.hidden = all.length === 0;
  section.querySelector('small').textContent = (rows.length < all.length ? rows.length + ' of ' : '') + all.length;
  const [list, more] = [element('ul', ''), element('button', '')].map(draw);
  const extend = () => {
    const drawn = list.children.length;
    list.append(...rows.slice(drawn, drawn + (drawn ? 50 : first)).map((row) => draw(describeRow(row))));
    more.textContent = 'Show more (' + (rows.length - list.children.length) + ' left)';
    more.hidden = list.children.length === rows.length;
    return list.children[drawn];
  };
  // The button moves down or goes, so the reader goes on from the first new row.
  more.onclick = () => extend().querySelector('summary').focus();
  extend();
  section.lastChild.replaceChildren(...(rows.length ? [list, more] : [draw(element('p', 'none', 'The filter hides ' + all.length + '.'))]));
}

// The verdict and the counts are the whole fleet's, whatever the filter.
function drawLists() {
  const matchers = byId('filter').value.toLowerCase().split(/\s+/).filter(Boolean).map(matcher);
  const first = { attention: 10, waiting: 3, expiring: 3, slots: 20, deliveries: 5, clusters: 5, watched: 5 };
  for (const [id, amount] of Object.entries(first)) fill(id, amount, matchers);
}

function drawAge() {
  const age = Date.now() - data.at;
  const old = age > OLD_AFTER;
  byId('taken').textContent = data.region + ', as of ' + utc(data.at);
  byId('old').hidden = !old;
  const warning = 'This page is ' + span(age) + ' old, and its times count from then. ' + data.refresh;
  if (byId('old').textContent !== warning.replaceAll('\x60', '')) byId('old').replaceChildren(...sentence(warning).map(draw));
  byId('verdict').className = old && data.verdict.level === 'good' ? 'quiet' : data.verdict.level;
}

// The filter lives in the address, so that an alert can link to a cluster and a reload keeps it.
function followAddress() {
  byId('filter').value = new URLSearchParams(location.hash.slice(1)).get('filter') ?? '';
  drawLists();
}

let typing;
byId('filter').oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    drawLists();
    history.replaceState(null, '', '#' + new URLSearchParams({ filter: byId('filter').value }));
  }, 150);
};

const { headline, details } = data.verdict;
document.title = data.name + ': ' + headline;
byId('title').textContent = data.name;
byId('verdict').append(...[element('h2', '', headline), ...details.map((text) => element('p', '', ...sentence(text)))].map(draw));
byId('counts').append(...data.tallies.map(({ title, total, states }) =>
  element('p', '', element('b', '', title[0].toUpperCase() + title.slice(1) + ' ', element('small', '', String(total))), ...states.map(({ amount, label, level }) => element('span', level, amount + ' ' + label)))).map(draw));
addEventListener('hashchange', followAddress);
// A phone stops timers while it sleeps.
document.addEventListener('visibilitychange', drawAge);
setInterval(drawAge, 15000);
drawAge();
followAddress();
`;
