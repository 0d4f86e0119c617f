/** Runs in the browser, as part of the script: draws one row of `rows.ts`. Times count from when the report was made. */
export const DRAW_ROW = String.raw`
// A row is first described, so that the filter reads the very words that are drawn without drawing every row.
const element = (tag, className, ...children) => ({ tag, className, children: children.filter(Boolean) });

function draw(part) {
  if (typeof part === 'string') return part;
  const node = document.createElement(part.tag);
  if (part.className) node.className = part.className;
  Object.assign(node.style, part.style);
  node.append(...part.children.map(draw));
  return node;
}

const wordsIn = (part) => (typeof part === 'string' ? part : ' ' + part.children.map(wordsIn).join('') + ' ');

function span(milliseconds, round = Math.round) {
  const seconds = Math.abs(milliseconds) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([length]) => seconds >= 2 * length) ?? [1, 's'];
  return round(seconds / size) + unit;
}

const isPast = (time) => Date.parse(time) <= data.at;
const utc = (time) => time && new Date(time).toISOString().slice(0, 19).replace('T', ' ') + ' UTC';

// Time left is never overstated.
function relative(time) {
  const offset = Date.parse(time) - data.at;
  return isPast(time) ? span(offset) + ' ago' : 'in ' + span(offset, Math.floor);
}

// Nobody can subtract UTC times at night. The exact ones are a tap away.
function plainTimes(text) {
  return text.replace(/\b(at|since) (\d{4}-\d\d-\d\dT[\d:.]+Z)/g, (whole, word, time) => {
    if (Number.isNaN(Date.parse(time))) return whole;
    return word === 'at' ? relative(time) : isPast(time) ? 'for ' + span(data.at - Date.parse(time)) : whole;
  });
}

// A line must not break inside a flag.
function command(text) {
  return element('code', '', ...text.split(/( )/).map((word) => (word === ' ' ? word : element('span', '', word))));
}

// Only our own commands are set as code, so that a cluster's message cannot pass for advice.
function sentence(text) {
  const parts = plainTimes(text).replace(/^[a-z]+(?= )/, (word) => (word === 'tokenwheel' ? word : word[0].toUpperCase() + word.slice(1))).split(/\x60((?:tokenwheel |kubectl get )[^\x60]*)\x60/);
  return parts.map((part, index) => (index % 2 ? command(part) : part));
}

// Lifetimes run from minutes to months, so each row has its own scale, with now in the middle.
function track({ issuedAt, renewAt, expiresAt, earlier = [] }) {
  if (!issuedAt) return undefined;
  const node = element('span', 'track');
  const reach = Math.max(1, ...[issuedAt, expiresAt].map((time) => Math.abs(Date.parse(time) - data.at) || 0), Date.parse(expiresAt) - Date.parse(issuedAt) || 0);
  const place = (time) => (time ? Math.min(100, Math.max(0, 50 + (50 * (new Date(time) - data.at)) / reach)) : 100);
  const bar = (className, from, to) => {
    const style = { left: place(from) + '%', width: Math.max(0, place(to) - place(from)) + '%' };
    node.children.push({ ...element('i', className), style });
  };
  if (isPast(expiresAt)) bar('dead', issuedAt, expiresAt);
  else {
    bar('fresh', issuedAt, renewAt ?? expiresAt);
    if (renewAt) bar('late', renewAt, expiresAt);
  }
  for (const old of earlier) {
    const ends = [old.revokeAt && Math.max(data.at, Date.parse(old.revokeAt)), old.expiresAt && Date.parse(old.expiresAt)];
    bar('earlier', old.issuedAt, ends.filter(Boolean).sort((a, b) => a - b)[0]);
  }
  node.children.push(element('i', 'now'));
  return node;
}

function times(row) {
  const cell = (title, text, className) => element('span', className, element('small', '', title), ' ', text);
  const { issuedAt, renewAt, expiresAt, checkedAt, kind } = row;
  if (kind === 'cluster') return [cell('Checked', checkedAt ? relative(checkedAt) : 'never')];
  const expiry = expiresAt && cell(isPast(expiresAt) ? 'Expired' : 'Expires', relative(expiresAt), isPast(expiresAt) ? 'bad' : '');
  if (kind !== 'slot') return [expiry];
  if (!issuedAt) return [cell('Value', 'none')];
  return [
    cell(row.rolledBack ? 'Issued' : 'Rotated', relative(issuedAt)),
    !renewAt ? cell('Renews', 'not planned') : isPast(renewAt) ? cell('Renewal due', relative(renewAt), 'warn') : cell('Renews', relative(renewAt)),
    expiry,
  ];
}

function receivers({ receivers, moreReceivers, issuedAt }) {
  if (!receivers) return undefined;
  if (receivers.length === 0) return issuedAt && element('span', 'to', 'In Secrets Manager only');
  const each = receivers.flatMap(({ text, label, level }, index) => [index ? ', ' : 'To ', text, label !== 'ready' && element('b', level, ' ' + label)]);
  return element('span', 'to', ...each, moreReceivers && ' and ' + moreReceivers + ' more');
}

function impact({ affects }) {
  if (!affects) return undefined;
  const { text, expired, next } = affects;
  return element('span', 'impact', 'Affects ' + text + '.', expired && element('b', 'bad', ' ' + expired + ' expired.'), next && ' Next to expire: ' + next.credential + ', ' + relative(next.expiresAt) + '.');
}

function facts(row) {
  const credential = row.kind === 'slot' ? ' --credential ' + row.name : '';
  const history = row.cluster && command('tokenwheel --name ' + data.name + ' history --cluster ' + row.cluster + credential);
  const all = [
    ...Object.entries(row.facts ?? {}),
    ['Issued', utc(row.issuedAt)], ['Renewal', utc(row.renewAt)], ['Expiry', utc(row.expiresAt)], ['Checked', utc(row.checkedAt)],
    ...(row.earlier ?? []).map((old) => ['Earlier value', old.generation + (old.revokeAt ? ', to be revoked from ' + utc(old.revokeAt) : old.expiresAt ? ', valid until ' + utc(old.expiresAt) : '')]),
    ['What happened', history],
  ];
  return element('dl', '', ...all.flatMap(([title, value]) => (value ? [element('dt', '', title), element('dd', '', value)] : [])));
}

const PREFIXES = { cluster: 'cluster ', delivery: 'delivery ', owed: 'revocation of ', removals: 'removals', passes: 'passes' };

function describeRow(row) {
  const place = row.kind !== 'cluster' && row.cluster && element('span', 'place', ' in ', element('bdi', '', row.cluster === '@aws' ? 'AWS' : row.cluster));
  const cells = times(row).filter(Boolean);
  const summary = element('summary', cells.length ? '' : 'plain',
    element('span', 'badge ' + row.level, row.label),
    element('span', 'what', element(row.name ? 'span' : 'b', row.name && 'place', PREFIXES[row.kind]), element('b', '', row.name), place, row.object && element('span', 'to', row.object), receivers(row)),
    cells.length && element('span', 'times', ...cells),
    track(row),
    row.reason && element('span', 'why', ...sentence(row.reason)),
    impact(row),
  );
  return element('li', '', element('details', '', summary, facts(row)));
}
`;
