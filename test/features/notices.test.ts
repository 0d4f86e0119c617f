import { describe, expect, test } from '@jest/globals';
import { MemoryTable } from '../../lab/memory/table.ts';
import { pause } from '../../shared/features/credentials/orders.ts';
import { notify } from '../../shared/features/notices/notify.ts';
import { inert } from '../../shared/features/notices/formats.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { Refused, Unreachable } from '../../shared/model/errors.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const urlOf = (hook) => `https://private-${hook}.invalid/T000/secret-path`;
const names = (count) => Array.from({ length: count }, (_, index) => `edge-${index + 1}`);
const homeless = (namespace) => deployer({ serviceAccountToken: { namespace, name: 'ci', create: true } });

/** A fleet with a hook for everything, and one for each of these teams. */
async function watched(credentials, clusters = ['edge-1'], teams = [], rest = {}) {
  const fleet = await inMemory({}, { names: clusters });
  const { deps } = fleet;
  const hooks = [{ secret: 'all' }, ...teams.map((team) => ({ secret: team, team }))];
  const { compile } = deps;
  deps.compile = (document) => ({ ...compile(document), teams, notify: hooks });
  for (const { secret } of hooks)
    await deps.secrets.create({ name: secret, text: `${urlOf(secret)}\n`, versionId: '1'.repeat(32), tags: {} });
  await fleet.configure({ credentials, ...rest });
  await fleet.run();

  const posts = Object.fromEntries(hooks.map(({ secret }) => [secret, []]));
  const logged = [];
  const hook = { reply: async (_url) => ({ status: 200, body: 'ok' }), tries: 0, unsent: 0 };
  async function http({ url, body }) {
    hook.tries++;
    const reply = await hook.reply(url);
    if (reply.status === 200)
      posts[hooks.find(({ secret }) => urlOf(secret) === url).secret].push(JSON.parse(body).text);
    return reply;
  }
  const log = { info: (...line) => logged.push(line), warn: (...line) => logged.push(line) };
  const look = async (more = {}) =>
    (hook.unsent = await notify({ ...deps, http, log, ...more }, deps.clock.now() + MINUTE));
  /** Each minute has its passes, and then a look by a worker that remembers nothing. */
  async function minutes(count, { passes = true } = {}) {
    for (let minute = 0; minute < count; minute++) {
      deps.clock.advance(MINUTE);
      if (passes) await fleet.run();
      await look({ table: Object.create(deps.table) });
    }
  }
  const setDown = (down, some = clusters) => some.forEach((name) => (fleet.clusters[name].down = down));
  return { ...fleet, posts, logged, hook, look, minutes, setDown };
}

test('an outage that 30 clusters meet one after another is one notice, and its end one more', async () => {
  const { posts, minutes, setDown, run } = await watched({ deployer: deployer() }, names(30));
  await minutes(2);
  expect(posts.all).toEqual([]);
  for (const count of [5, 12, 20, 30]) {
    setDown(true, names(count));
    await run({ resync: true });
    await minutes(2);
  }
  await minutes(15);
  expect(posts.all).toHaveLength(1);
  expect(posts.all[0]).toMatch(
    /\*Failing\* in 5 clusters\n```\nCluster: edge-1, .*edge-5\nAffects: credential deployer\nCause: .*refused the connection.*\nNext: +Run 'tokenwheel status'/,
  );
  for (const count of [10, 20, 30]) {
    setDown(false, names(count));
    await run({ resync: true });
    await minutes(4);
  }
  await minutes(15);
  expect(posts.all.slice(1)).toEqual([
    expect.stringMatching(/\*Recovered\* in 30 clusters\n```\nCluster: edge-1, .*edge-30\n/),
  ]);
});

test('a hundred failures with one cause are one section, and another cause has its own', async () => {
  const credentials = Object.fromEntries(names(25).map((name) => [`app-${name}`, homeless(`ns-${name}`)]));
  const lost = deployer({ serviceAccountToken: { namespace: 'default', name: 'nobody' } });
  const { posts, minutes } = await watched({ ...credentials, lost }, names(4));
  await minutes(4);
  expect(posts.all).toHaveLength(1);
  expect(posts.all[0].match(/^Cause: .*/gm)).toEqual([
    expect.stringMatching(/the namespace ns-edge-1 does not exist \(as seen in edge-1\)/),
    expect.stringMatching(/the service account default\/nobody does not exist$/),
  ]);
  expect(posts.all[0]).toMatch(/ and \d+ more\n.*\nNext: +Create it, or name another\./);
});

test('a later outage is news beside an old one, and a part that recovers names what has not', async () => {
  const { posts, minutes, setDown } = await watched({}, names(3));
  setDown(true, ['edge-1']);
  await minutes(30);
  setDown(true);
  await minutes(15);
  setDown(false, ['edge-2']);
  await minutes(30);
  expect(posts.all.map((text) => text.match(/^(\*|Cluster: ).*/gm).join(' '))).toEqual([
    '*Failing* in 1 cluster Cluster: edge-1',
    expect.stringMatching(/^\*Failing\* .* Cluster: edge-[23]/),
    '*Recovered* in 1 cluster Cluster: edge-2 *Not yet recovered* in 1 cluster Cluster: edge-3',
  ]);
});

test('a blip is not posted, and what keeps flapping is soon left open until it has been well for long', async () => {
  const { posts, minutes, setDown, run, look } = await watched({});
  const flip = async (down, lasting) => {
    setDown(down);
    await run({ resync: true });
    await look();
    await minutes(lasting);
  };
  await flip(true, 0);
  await flip(false, 5);
  expect(posts.all).toEqual([]);
  for (let round = 0; round < 10; round++) {
    await flip(true, 3);
    await flip(false, 8);
  }
  const headings = () => posts.all.map((text) => /\*(\w+)\*/.exec(text)[1]);
  expect(headings()).toEqual(['Failing', 'Recovered', 'Failing']);
  await minutes(15);
  expect(headings()).toEqual(['Failing', 'Recovered', 'Failing', 'Recovered']);
});

test('a failure that an outage hides has not recovered', async () => {
  const { posts, minutes, setDown, clusters } = await watched({ ci: homeless('missing') });
  await minutes(3);
  setDown(true);
  await minutes(30);
  expect(posts.all.join()).not.toMatch(/Recovered|No longer/);
  clusters['edge-1'].objects.create(NAMESPACE, { metadata: { name: 'missing' } });
  setDown(false);
  await minutes(20);
  expect(posts.all.slice(2)).toEqual([
    expect.stringMatching(/Recovered.*\n```\nCluster: edge-1\nAffects: credential ci/),
  ]);
});

test('a team hears only of its own, and of a cluster only where it has something', async () => {
  const { posts, minutes, setDown } = await watched(
    {
      'web-ci': { ...homeless('missing'), clusters: ['edge-1'] },
      'api-ci': deployer({ clusters: ['edge-2'] }),
      platform: deployer(),
    },
    names(3),
    ['web', 'api', 'idle'],
  );
  setDown(true, ['edge-2', 'edge-3']);
  await minutes(15);
  const mentioned = (hook) => [...new Set(posts[hook].join().match(/edge-\d|\w+-ci|platform/g))].sort();
  expect(mentioned('web')).toEqual(['edge-1', 'web-ci']);
  expect(mentioned('api')).toEqual(['api-ci', 'edge-2']);
  expect(mentioned('all')).toEqual(expect.arrayContaining(['edge-1', 'platform', 'web-ci']));
  expect(posts.idle).toEqual([]);
});

test('a paused credential is posted when it comes to be at risk, though no pass says so', async () => {
  const { posts, minutes, context } = await watched({ deployer: deployer({ ttl: '2h' }) });
  await pause(context, { credential: 'deployer' });
  await minutes(115);
  expect(posts.all).toEqual([
    expect.stringMatching(
      /At risk[^]*credential deployer\nCause: +it expires at .*\nNext: .*resume deployer --cluster edge-1'/,
    ),
  ]);
});

test('a fleet whose passes have stopped is one notice', async () => {
  const { posts, minutes } = await watched({ deployer: deployer() }, names(5));
  await minutes(60, { passes: false });
  expect(posts.all).toEqual([
    expect.stringMatching(/Failing[^]*edge-5[^]*has not been checked since .*is the schedule running/),
  ]);
  expect(posts.all[0]).toContain('*Failing* in 5 clusters\n```\nCluster: edge-1,');
});

test('what an offline hub holds is posted when it is at risk, and when it has been replaced', async () => {
  const { posts, minutes, setDown } = await watched(
    { deployer: deployer({ clusters: ['edge-1'], ttl: '1h' }) },
    ['edge-1', 'hub'],
    [],
    {
      settings: { mayBeOffline: ['hub'] },
      secrets: { copy: { from: 'deployer', clusters: ['hub'], metadata: { name: 'copy' } } },
    },
  );
  setDown(true, ['hub']);
  await minutes(70);
  expect(posts.all).toEqual([
    expect.stringMatching(/At risk[^]*hub\nAffects: delivery copy\nCause: +it holds a value/),
  ]);
  setDown(false, ['hub']);
  await minutes(25);
  expect(posts.all.slice(1)).toEqual([expect.stringMatching(/Recovered[^]*delivery copy/)]);
});

test('each command in a notice names a deployment that is not the default', async () => {
  const { posts, look, deps, setDown, run } = await watched({});
  setDown(true);
  await run({ resync: true });
  for (let minute = 0; minute < 3; minute++) {
    deps.clock.advance(MINUTE);
    await look({ table: Object.create(deps.table), deployment: { ...deps.deployment, name: 'shops' } });
  }
  expect(posts.all[0]).toContain("'tokenwheel status --name shops', and 'tokenwheel history --since 1h --name shops'");
});

test('a well fleet costs a few small reads a minute, and one reading of its records for each resync', async () => {
  const { deps, look, run } = await watched({ deployer: deployer() }, names(3));
  const calls = [];
  const table = Object.create(deps.table);
  for (const verb of ['get', 'query', 'put', 'delete'])
    table[verb] = (key, ...rest) => (calls.push(`${verb} ${key.partition ?? key}`), deps.table[verb](key, ...rest));
  await look({ table });
  calls.length = 0;
  for (let minute = 0; minute < 30; minute++) {
    deps.clock.advance(MINUTE);
    await run();
    await look({ table, secrets: undefined });
  }
  const made = (pattern) => calls.filter((call) => pattern.test(call)).length;
  expect([made(/query state/), made(/^put/), made(/^delete/)]).toEqual([3, 6, 0]);
  expect(calls.length).toBeLessThanOrEqual(30 * 5);
});

test('two workers that look at once post once, and a lost table repeats a notice', async () => {
  const { posts, look, deps, configure, minutes } = await watched({ ci: homeless('missing') });
  await look();
  deps.clock.advance(MINUTE);
  await Promise.all([look(), look()]);
  expect(posts.all).toHaveLength(1);
  deps.table = new MemoryTable();
  await configure({ credentials: { ci: homeless('missing') } });
  await minutes(3);
  expect(posts.all).toHaveLength(2);
});

describe('a hook that does not take its notice', () => {
  test.each([
    ['is silent', (url) => Promise.reject(new Unreachable(`${url} did not answer`)), /did not answer/],
    ['is gone', async (url) => ({ status: 404, body: `no service at ${url}` }), /answered 404/],
    ['redirects', async () => ({ status: 302, body: '' }), /redirects \(302\), which is not followed/],
  ])(
    'because it %s is tried ever less, holds up no other, and is named only by its secret',
    async (_how, reply, why) => {
      const { posts, minutes, hook, logged, deps } = await watched(
        { 'web-ci': homeless('missing') },
        ['edge-1'],
        ['web'],
      );
      const well = hook.reply;
      hook.reply = (url) => (url === urlOf('all') ? reply(url) : well(url));
      await minutes(20);
      expect([posts.all.length, posts.web.length, hook.unsent]).toEqual([0, 1, 1]);
      expect(hook.tries).toBeLessThan(9);
      expect(logged).toContainEqual(['a notice was not posted', { secret: 'all', reason: expect.stringMatching(why) }]);
      expect(JSON.stringify([logged, await deps.table.query('notices')])).not.toMatch(/private-|secret-path/);
      hook.reply = well;
      await minutes(11);
      expect([posts.all.length, posts.web.length, hook.unsent]).toEqual([1, 1, 0]);
    },
  );

  test.each(['http://plain.invalid/secret-path', '{"url": "https://json.invalid/secret-path"}'])(
    'is not called if its secret holds %s',
    async (text) => {
      const { minutes, hook, logged, deps } = await watched({ ci: homeless('missing') });
      await deps.secrets.put('all', { text, versionId: '2'.repeat(32), stage: 'AWSCURRENT' });
      await minutes(3);
      expect([hook.tries, hook.unsent]).toEqual([0, 1]);
      expect(JSON.stringify(logged)).toMatch(/does not hold an https URL/);
      expect(JSON.stringify(logged)).not.toContain('secret-path');
    },
  );
});

test("what a cluster says stays text in the notice's block", async () => {
  const { posts, minutes, clusters } = await watched({});
  const said =
    '```\n<!channel> <@U1> @here <https://a.example|click> [x](//b.example) www.c.example Bearer abcdefghijklmnopqrstuv';
  clusters['edge-1'].kube = () => ({ get: () => Promise.reject(new Refused(500, said)) });
  await minutes(13);
  const [, block, ...after] = posts.all[0].split('```');
  expect(after).toHaveLength(1);
  expect(block).toContain('&lt;!channel&gt;');
  expect(block).not.toMatch(/[<>]|@\w|:\/\/|\]\(|\w\.example|abcdefgh/);
  expect(inert('edge-1 at 10.0.0.1:6443 & so on. Next')).toBe('edge-1 at 10.0.0.1:6443 &amp; so on. Next');
});
