import { expect, test } from '@jest/globals';
import { MemoryTable } from '../../lab/memory/table.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { pause, revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { note } from '../../shared/features/history/history.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { identitiesAmong } from '../../shared/features/leaks/trace-search.ts';
import { wordsIn } from '../../shared/features/leaks/trace-words.ts';
import { trace } from '../../shared/features/leaks/trace.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { deployer, inMemory } from '../support/memory.ts';

const credential = 'deployer';
const config = { credentials: { deployer: deployer() } };

async function running() {
  const fleet = await inMemory(config, { names: ['a', 'b'] });
  await fleet.run();
  const shown = [];
  const { dial } = fleet.deps;
  fleet.deps.dial = async (login, signal) => {
    const kube = await dial(login, signal);
    return { ...kube, as: (token) => (shown.push([login.endpoint.server, token]), kube.as(token)) };
  };
  return { ...fleet, shown, first: await fleet.mirror() };
}

function withClaims(token, change) {
  const [header, payload, signature] = token.split('.');
  const claims = { ...JSON.parse(Buffer.from(payload, 'base64url').toString()), ...change };
  return [header, Buffer.from(JSON.stringify(claims)).toString('base64url'), signature].join('.');
}

test('a value goes to its own source alone, and an unknown or forged one goes nowhere and revokes nothing', async () => {
  const { context, shown, first, clusters, works } = await running();
  const foreign = withClaims(first.token, { 'kubernetes.io': { secret: { name: `tokenwheel-${'0'.repeat(16)}` } } });
  for (const [value, reason] of [
    ['hunter2', /no value of a kind/],
    [foreign, /no record, history or source/],
    [withClaims(first.token, { jti: 'another' }), /forged/],
  ])
    expect(await trace(context, { value, revoke: true })).toMatchObject({
      found: false,
      reason: expect.stringMatching(reason),
    });
  expect(shown).toEqual([]);
  expect(await trace(context, { value: JSON.stringify(first) })).toMatchObject({ cluster: 'a', accepted: true });
  expect(shown).toEqual([[clusters.a.server, first.token]]);

  const damaged = await trace(context, { value: first.token.slice(0, -2), revoke: true });
  expect(damaged).toMatchObject({ found: false, reason: expect.stringContaining(`--id ${first.generation}`) });
  expect(works(first.token)).toBe(true);
});

test('reports and revokes every value of ours in a text, and names what it could not place', async () => {
  const { context, first, mirror, works } = await running();
  const foreign = withClaims(first.token, { 'kubernetes.io': {} });
  const alone = await trace(context, { value: `${foreign}\n${first.token.slice(0, -2)}\n${first.token}done` });
  expect([alone.generation, alone.accepted, alone.all]).toEqual([first.generation, true, undefined]);
  await expect(trace(context, { id: first.token })).rejects.toThrow(/never as an argument/);

  const second = await mirror(credential, 'b');
  const stranger = withClaims(first.token, { 'kubernetes.io': { secret: { name: `tokenwheel-${'0'.repeat(16)}` } } });
  const value = `${stranger} twj.${'1'.repeat(16)}.${'2'.repeat(64)} ${first.token} ${btoa(second.token)}`;
  const { all, ...top } = await trace(context, { value, revoke: true });
  expect(all).toMatchObject([
    { cluster: 'a', generation: first.generation, revoked: true },
    { cluster: 'b', generation: second.generation, revoked: true },
    { found: false, reason: expect.stringContaining('0'.repeat(16)) },
    { found: false, reason: expect.stringContaining(`join token ${'1'.repeat(16)}`) },
  ]);
  expect(top).toEqual(all[0]);
  expect([works(first.token), works(second.token, 'b')]).toEqual([false, false]);
});

const foundIn = (text) => identitiesAmong(kinds, wordsIn(text));
const wrap = (text, width, margin = '', end = '\n') =>
  text.replace(new RegExp(`.{1,${width}}`, 'g'), (line) => margin + line + end);
const coded = (text, encoding = 'base64') => Buffer.from(text).toString(encoding);
const kubeconfig = (token) => `users:\n- name: "é???>>>"\n  user:\n    token: ${token}\n`;
const claims = { jti: 'id', 'kubernetes.io': { secret: { name: `tokenwheel-${'a'.repeat(16)}` } } };
const TOKENS = [
  [{ alg: 'RS256' }, claims, '???>>>'.repeat(40)].map((part) => coded(JSON.stringify(part), 'base64url')).join('.'),
  `${'0a'.repeat(12)}.${'Xy_-'.repeat(10)}end`,
];

test.each(
  Object.entries({
    base64: (token) => `token=${coded(token)}`,
    'URL-safe base64 in a path': (token) => `GET /v1/${coded(kubeconfig(token), 'base64url')}/x`,
    'wrapped base64': (token) => `data: |\n${wrap(coded(token), 64, '    ', '\r\n')}kind: Secret`,
    'wrapped base64 in a log': (token) => wrap(coded(kubeconfig(token)), 76, '2030-01-01T00:00:00.1234567Z '),
    'wrapped base64 in JSON': (token) => JSON.stringify({ out: wrap(coded(token), 76).trim(), next: 1 }),
    "a terminal's lines": (token) => wrap(`${'$ '.repeat(15)}${token} and more`, 36),
    'a Basic header': (token) => `Authorization: Basic ${coded(`ci:${token}`)}`,
    'a kubeconfig in a Secret in base64': (token) => wrap(coded(`value: ${coded(kubeconfig(token))}`), 76),
    'JSON in JSON': (token) => JSON.stringify(JSON.stringify(`a\n${token}\n`)),
    'escaped slashes and signs': (token) => coded(kubeconfig(token)).replace(/\//g, '\\/').replace(/\+/g, '\\u002B'),
    'a URL in a URL': (token) => encodeURIComponent(encodeURIComponent(`a=${coded(kubeconfig(token))}`)),
    'an escaped header': (token) => `Bearer%20${token.replaceAll('.', '%2E')}%0A`,
    colours: (token) => `INFO\x1b[1;31m${token}\x1b[0mdone`,
    "grep's colours, in JSON": (token) => JSON.stringify(`${token.slice(0, 9)}\x1b[m\x1b[K${token.slice(9)}`),
    "PowerShell's base64": (token) => Buffer.from(token, 'utf16le').toString('base64'),
    'a dotted word': (token) => `a.${TOKENS[0].replace(/.$/, 'x')}.${token}.b`,
  }),
)('finds a token in %s', (_name, paste) => {
  for (const token of TOKENS) expect(foundIn(paste(token)).map(({ fields }) => fields.token)).toContain(token);
});

// A pattern that started over would not get through these.
test.each(['eyJ-', '\\', '%25', '\x1b[1', 'VVVV', `${'A'.repeat(40)}\n`, ' '])(
  'finds a token after a flood of %j',
  (unit) => {
    const text = `${unit.repeat(240_000 / unit.length)} ${coded(TOKENS[0])}`;
    expect(foundIn(text)).toMatchObject([{ fields: { token: TOKENS[0] } }]);
  },
);

test('does not call a damaged copy refused while the real value works, though no mirror has it to compare', async () => {
  const fleet = await running();
  await rotate(fleet.context, { credential });
  await fleet.loseTable();
  await fleet.configure(config);
  await fleet.run();
  const damaged = fleet.first.token.slice(0, -2);
  expect(await trace(fleet.context, { value: damaged })).toMatchObject({
    found: false,
    reason: expect.stringContaining('damaged'),
  });
  expect(await trace(fleet.context, { value: `${damaged} ${fleet.first.token}` })).toMatchObject({ accepted: true });
});

test("a value that was abandoned is not called refused on another cluster's word", async () => {
  const { context, first, shown } = await running();
  const generation = 'b'.repeat(16);
  await note(context, { action: 'abandoned', cluster: 'a', credential, generation, reason: 'it never answered' });
  const value = withClaims(first.token, { 'kubernetes.io': { secret: { name: `tokenwheel-${generation}` } } });
  expect(await trace(context, { value, revoke: true })).toMatchObject({
    accepted: null,
    revoked: false,
    reason: expect.stringContaining('abandoned'),
  });
  expect(shown).toEqual([]);
});

test('finds and revokes an earlier value after the table was lost', async () => {
  const fleet = await running();
  await rotate(fleet.context, { credential });
  await fleet.loseTable();
  await fleet.configure(config);
  await fleet.run();
  const traced = await trace(fleet.context, { value: fleet.first.token, revoke: true });
  expect(traced).toMatchObject({ credential, cluster: 'a', current: false, revoked: true });
  expect([fleet.works(fleet.first.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
});

test("revokes the value of a slot that is no longer wanted, and says why it cannot a paused slot's", async () => {
  const fleet = await running();
  await pause(fleet.context, { credential });
  const order = { value: fleet.first.token, revoke: true };
  expect(await trace(fleet.context, order)).toMatchObject({
    accepted: true,
    revoked: false,
    reason: expect.stringMatching(/paused/),
  });
  await fleet.configure({});
  expect(await trace(fleet.context, order)).toMatchObject({ revoked: true });
  expect(fleet.works(fleet.first.token)).toBe(false);
});

test('the emergency keeps to its selector, and counts revoked slots as dead and unwanted ones as not', async () => {
  const credentials = { ...config.credentials, ended: deployer(), dropped: deployer() };
  const fleet = await inMemory({ credentials }, { names: ['a', 'b'] });
  await labelCluster(fleet.context, 'a', { env: 'prod' }, []);
  await fleet.run();
  const [inside, outside] = [await fleet.mirror(), await fleet.mirror(credential, 'b')];
  await revoke(fleet.context, { credential: 'ended' });
  await fleet.configure({ credentials: { ...credentials, dropped: deployer({ clusters: ['b'] }) } });
  expect(await rotateAll(fleet.context, { clusters: 'env=prod', revokeNow: true })).toMatchObject({
    state: 'failing',
    dead: [{ credential, cluster: 'a', generations: [inside.generation] }, { credential: 'ended' }],
    notYet: [{ credential: 'dropped', reason: expect.stringMatching(/no longer wanted/) }],
  });
  expect([fleet.works(inside.token), fleet.works(outside.token, 'b')]).toEqual([false, true]);
});

test('says that the table is new, and not that a value is unknown, until the clusters have been recovered', async () => {
  const fleet = await running();
  fleet.deps.table = new MemoryTable();
  await fleet.configure(config);
  await fleet.run();
  await expect(trace(fleet.context, { value: fleet.first.token })).rejects.toThrow('the table is new');
  await expect(rotate(fleet.context, { credential })).rejects.toThrow('the table is new');
  await expect(fleet.mirror()).rejects.toThrow('the table is new');
});
