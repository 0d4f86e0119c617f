import { expect, test } from '@jest/globals';
import { definition as changed } from '../../functions/changed.ts';
import { definition as dispatch } from '../../functions/dispatch.ts';
import { definition as notify } from '../../functions/notify.ts';
import { definition as reconcile } from '../../functions/reconcile.ts';
import { definition as sweep } from '../../functions/sweep.ts';
import { definition as webhook } from '../../functions/webhook.ts';
import { MemoryQueue } from '../../lab/memory/queue.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { history } from '../../shared/features/history/history.ts';
import { selftest } from '../../shared/features/selftest/selftest.ts';
import { loadTrials } from '../../shared/features/selftest/store.ts';
import { trialJob } from '../../shared/features/selftest/trial.ts';
import { sweep as sweepByHand } from '../../shared/features/sweep/sweep.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/model/duration.ts';
import { Refused, Unreachable } from '../../shared/model/errors.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const TOPIC = 'arn:aws:sns:us-east-1:123456789012:alarms';
const refuse = (status, message) => () => Promise.reject(new Refused(status, message));

/** The functions' own code over the twins. What triggers them, and CloudWatch, are stand-ins that a test can break. */
async function stack(names = ['a']) {
  const fleet = await inMemory({ credentials: { deployer: deployer() } }, { names });
  await fleet.run();
  const { deps } = fleet;
  const { clock } = deps;
  const queue = new MemoryQueue(clock);
  const on = { queue: true, tick: true, events: true };
  const secrets = Object.create(deps.secrets);
  const worker = {
    ...deps,
    queue,
    secrets,
    host: { apiUrl: 'https://api.invalid' },
    signingKeys: async () => [],
    http: (request) => on.chat(request),
  };
  const invoke = (definition, event = {}) =>
    definition.work(definition.event.parse(event), { ports: worker, remaining: () => 3 * MINUTE, count() {} });
  secrets.promote = async (arn, ...rest) => {
    await deps.secrets.promote(arn, ...rest);
    if (on.events) await invoke(changed, { resources: [arn], detail: {} });
  };
  const api = {
    async answer({ url, body }) {
      const result = await invoke(webhook, { pathParameters: { name: url.split('/').at(-1) }, body });
      return { status: result.statusCode, body: result.body };
    },
  };
  const monitoring = {
    alarms: async (all) => all.map((name) => ({ name, firing: false, actions: [TOPIC] })),
    hasData: async () => true,
    subscribers: async () => ({ confirmed: 1, pending: 0 }),
  };
  const handle = async (message) => {
    await invoke(reconcile, { Records: [{ messageId: '1', body: JSON.stringify(message) }] });
    queue.delete(message);
  };
  const drain = async () => {
    for (let batch; (batch = queue.receive(1)).length > 0;) await handle(batch[0]);
  };
  async function test(options = {}) {
    let running = true;
    const handled = [];
    const triggers = async () => {
      for (let second = 1; running; second++) {
        await clock.sleep(SECOND);
        if (on.tick && second % 60 === 0) await invoke(dispatch);
        if (on.chat && second % 60 === 0) await invoke(notify);
        if (on.queue) handled.push(...queue.receive().map(handle));
      }
    };
    const context = { deps: { ...deps, queue, http: (request) => api.answer(request) }, actor: 'me' };
    const result = selftest(context, { monitoring: async () => monitoring, ...options }).finally(
      () => (running = false),
    );
    await Promise.allSettled([result, triggers()]);
    await Promise.all(handled);
    return result;
  }
  /** Changes what the first cluster does with one verb. */
  const bend = (verb, bent) => {
    const cluster = fleet.clusters.a;
    const open = cluster.kube.bind(cluster);
    cluster.kube = (token) => ({ ...open(token), [verb]: (...args) => bent(open(token)[verb], ...args) });
  };
  const leftovers = async () => [
    ...Object.values(fleet.clusters)
      .flatMap(({ objects }) => [...objects.list(SECRET, {}), ...objects.list(SERVICE_ACCOUNT, {})])
      .filter(({ metadata }) => JSON.stringify(metadata).includes('selftest')),
    ...(await deps.secrets.list({ prefix: 'tokenwheel/selftest/' })),
  ];
  await invoke(sweep);
  await drain();
  return { ...fleet, on, worker, api, monitoring, invoke, drain, test, bend, leftovers };
}

const inState = ({ checks }, state) => checks.filter((check) => check.state === state);

test('it proves every link, and leaves the configuration, the fleet and the table as they were', async () => {
  const it = await stack();
  const before = [(await loadInventory(it.deps)).applied, await it.mirror()];
  const result = await it.test();
  expect(result).toMatchObject({ state: 'passed', cluster: 'a' });
  expect(result.checks.filter(({ state }) => state !== 'passed').map(({ link }) => link)).toEqual(['notices']);
  expect([await it.leftovers(), await loadTrials(it.deps)]).toEqual([[], []]);
  expect([(await loadInventory(it.deps)).applied, await it.mirror()]).toEqual(before);
  expect([...it.clusters.a.tokens.keys()].filter((token) => it.works(token))).toEqual([before[1].token]);
  expect(await history(it.deps)).toContainEqual(
    expect.objectContaining({ actor: 'me', action: 'selftest', reason: 'passed' }),
  );
  expect(JSON.stringify(result)).not.toContain('eyJ');
});

test.each([
  ['queue', /queue trigger is on/, (it) => (it.on.queue = false)],
  ['queue', /serve` answered in place of/, (it) => (it.worker.host.servingSince = 1)],
  ['tick', /dispatch schedule is enabled/, (it) => (it.on.tick = false)],
  [
    'sweep',
    /has not run since .* its schedule is enabled/,
    (it) => (it.deps.clock.advance(2 * HOUR), sweepByHand(it.context)),
  ],
  [
    'mirror',
    /CreateSecret is denied/,
    (it) =>
      Object.assign(it.worker.secrets, {
        create: refuse(400, 'CreateSecret is denied'),
        destroy: refuse(400, 'so is this'),
      }),
  ],
  ['mirror', /PutSecretValue is denied/, (it) => (it.worker.secrets.put = refuse(400, 'PutSecretValue is denied'))],
  ['events', /EventBridge rules are enabled/, (it) => (it.on.events = false)],
  ['token', /^a: .*refused the connection/, (it) => (it.clusters.a.down = true)],
  [
    'token',
    /forbidden.*--namespace/,
    (it) => ['create', 'list'].forEach((verb) => it.bend(verb, refuse(403, 'that is forbidden.'))),
  ],
  [
    'delivery',
    /a policy forbids it/,
    (it) =>
      ['create', 'apply'].forEach((verb) =>
        it.bend(verb, (real, resource, manifest) =>
          manifest.data?.token ? refuse(400, 'a policy forbids it')() : real(resource, manifest),
        ),
      ),
  ],
  [
    'rotation',
    /one is enough/,
    (it) => {
      let minted = 0;
      it.bend('ask', (real, ...args) => (args[2] && minted++ > 0 ? refuse(500, 'one is enough')() : real(...args)));
    },
  ],
  [
    'revocation',
    /the old token still works/,
    (it) => {
      const userOf = it.clusters.a.userOf.bind(it.clusters.a);
      const cache = new Map();
      it.clusters.a.userOf = (token) => cache.set(token, cache.get(token) ?? userOf(token)).get(token);
    },
  ],
  ['api', /with 500.*webhook function's log/, (it) => (it.api.answer = async () => ({ status: 500, body: '' }))],
  ['api', /with 401, and not with tokenwheel's/, (it) => (it.api.answer = async () => ({ status: 401, body: '{}' }))],
  ['alarms', /9 alarms are missing/, (it) => (it.monitoring.alarms = async () => [])],
  ['alarms', /Passes has no data/, (it) => (it.monitoring.hasData = async (metric) => metric !== 'Passes')],
  [
    'subscriber',
    /tell nobody.*alarmTopic/,
    (it) => (it.monitoring.alarms = async (all) => all.map((name) => ({ name, actions: [] }))),
  ],
  ['subscriber', /is not confirmed/, (it) => (it.monitoring.subscribers = async () => ({ confirmed: 0, pending: 1 }))],
  ['notices', /the secret chat does not exist/, (it) => it.configure({ notify: [{ secret: 'chat' }] })],
  [
    'notices',
    /notify schedule is enabled/,
    async (it) => {
      await it.deps.secrets.create({ name: 'chat', text: 'https://chat.invalid', versionId: '1'.repeat(32), tags: {} });
      await it.configure({ notify: [{ secret: 'chat' }] });
    },
  ],
])('it names %s, and no other link, with %s', async (link, detail, breakIt) => {
  const it = await stack();
  await breakIt(it);
  const result = await it.test();
  expect(inState(result, 'failed')).toEqual([{ link, state: 'failed', detail: expect.stringMatching(detail) }]);
  expect([result.state, await it.leftovers(), await loadTrials(it.deps)]).toEqual(['failed', [], []]);
});

test('what it cannot delete it names, and a sweep deletes once it can', async () => {
  const it = await stack();
  it.worker.secrets.destroy = () => Promise.reject(new Unreachable('no answer'));
  expect(inState(await it.test(), 'failed')).toMatchObject([{ link: 'cleanup' }]);
  it.deps.clock.advance(HOUR);
  await it.invoke(sweep);
  await it.drain();
  expect([(await it.leftovers()).length, (await loadTrials(it.deps)).length]).toEqual([1, 1]);
  await sweepByHand(it.context);
  expect([await it.leftovers(), await loadTrials(it.deps)]).toEqual([[], []]);
});

test('wherever its worker is killed, the next sweep clears up', async () => {
  let stranded = 0;
  for (let lastCall = 1, ended = false; !ended; lastCall++) {
    const it = await stack();
    let calls = 0;
    let kill;
    const killed = new Promise((resolve) => (kill = resolve));
    const dying = (real, ...args) => (++calls > lastCall ? (kill(), new Promise(() => {})) : real(...args));
    const secrets = Object.create(it.deps.secrets);
    for (const verb of ['create', 'put', 'destroy'])
      secrets[verb] = (...args) => dying(it.deps.secrets[verb].bind(it.deps.secrets), ...args);
    const dial = async (...args) => {
      const kube = await it.deps.dial(...args);
      const writes = ['create', 'apply', 'patch', 'delete'].map((verb) => [
        verb,
        (...call) => dying(kube[verb], ...call),
      ]);
      return { ...kube, ...Object.fromEntries(writes) };
    };
    const args = { place: { cluster: 'a', namespace: 'default' }, events: false };
    ended = await Promise.race([
      killed.then(() => false),
      trialJob.run({ deps: { ...it.deps, secrets, dial } }, args).then(() => true),
    ]);
    stranded += (await it.leftovers()).length;
    await it.invoke(sweep);
    await it.drain();
    expect([lastCall, await it.leftovers()]).toEqual([lastCall, []]);
    it.deps.clock.advance(HOUR);
    await it.invoke(sweep);
    await it.drain();
    expect([await loadTrials(it.deps), it.works((await it.mirror()).token)]).toEqual([[], true]);
  }
  expect(stranded).toBeGreaterThan(20);
});

test('a sweep in the middle of it is no failure', async () => {
  const it = await stack();
  let swept;
  it.bend('ask', async (real, ...args) => {
    if (args[2] && !swept) await (swept = sweepByHand(it.context));
    return real(...args);
  });
  expect([(await it.test()).state, swept !== undefined, await it.leftovers()]).toEqual(['passed', true, []]);
});

test('it takes a cluster that is not failing, refuses a wrong name, and does not pass with no cluster', async () => {
  const it = await stack(['a', 'b']);
  it.clusters.a.down = true;
  await it.run({ resync: true });
  expect(await it.test()).toMatchObject({ state: 'passed', cluster: 'b' });
  await expect(it.test({ cluster: 'bb' })).rejects.toThrow('there is no cluster "bb". Did you mean "b"?');
  await expect(it.test({ namespace: 'No' })).rejects.toThrow('--namespace: "No" is not a namespace name');
  expect(inState(await (await stack([])).test(), 'failed')).toMatchObject([
    { link: 'token', detail: expect.stringContaining('clusters add') },
  ]);
});

test.each([
  [200, { state: 'passed' }],
  [404, { state: 'failed', detail: expect.stringMatching(/test notice was not posted: .* answered 404/) }],
])('the notify function posts one test notice, and its %i is told', async (status, verdict) => {
  const it = await stack();
  await it.deps.secrets.create({ name: 'chat', text: 'https://chat.invalid', versionId: '1'.repeat(32), tags: {} });
  await it.configure({ notify: [{ secret: 'chat' }] });
  const posts = [];
  it.on.chat = async ({ body }) => (posts.push(JSON.parse(body).text), { status, body: '' });
  expect((await it.test()).checks.find(({ link }) => link === 'notices')).toMatchObject(verdict);
  expect(posts).toEqual([expect.stringContaining('This is a test notice')]);
});
