import { describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';
import { definition as changed } from '../../functions/changed.ts';
import { LocalQueue } from '../../functions/local/queue.ts';
import { definition as reconcile } from '../../functions/reconcile.ts';
import { MemoryQueue } from '../../lab/memory/queue.ts';
import { eventBridge } from '../../shared/adapters/aws/events.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { run } from '../../shared/features/apply/run.ts';
import { MINUTE, SECOND } from '../../shared/model/duration.ts';
import { Unreachable } from '../../shared/model/errors.ts';
import { deployer, inMemory } from '../support/memory.ts';

function invoke(deps, bodies) {
  const deadline = deps.clock.now() + MINUTE;
  const Records = bodies.map((body, index) => ({ messageId: `m${index}`, body: JSON.stringify(body) }));
  return reconcile.work({ Records }, { ports: deps, remaining: () => deadline - deps.clock.now(), count() {} });
}

/** The world, with these clusters taking this long over each read of one object. */
function slowed(deps, names, delay) {
  async function dial(login, signal) {
    const kube = await deps.dial(login, signal);
    if (!names.some((name) => login.endpoint.server === `https://${name}.invalid`)) return kube;
    async function get(...args) {
      for (let left = delay; left > 0 && !signal.aborted; left -= SECOND) await deps.clock.sleep(SECOND);
      if (signal.aborted) throw new Unreachable('time ran out');
      return kube.get(...args);
    }
    return { ...kube, get };
  }
  return { ...deps, dial };
}

test('in `run`, many silent clusters hold up the rest for a second, and not for their whole time', async () => {
  const silent = Array.from({ length: 40 }, (_, index) => `a${index}`);
  const { deps, context } = await inMemory({ credentials: { deployer: deployer() } }, { names: [...silent, 'z'] });
  const start = deps.clock.now();
  const { slots } = await run({ ...context, deps: slowed(deps, silent, 9 * SECOND) }, {});
  expect(Date.parse(slots.find(({ cluster }) => cluster === 'z').issuedAt) - start).toBeLessThanOrEqual(2 * SECOND);
  expect(new Set(slots.map(({ state }) => state))).toEqual(new Set(['ready']));
});

describe('reconcile', () => {
  test('reports every message of a group whose pass broke off, and no other', async () => {
    const { deps, mirror, works } = await inMemory({ credentials: { deployer: deployer() } }, { names: ['a', 'b'] });
    const table = Object.create(deps.table);
    table.put = (row, expected) =>
      row.key.startsWith('b#') ? Promise.reject(new Error('the table is down')) : deps.table.put(row, expected);
    const batch = [{ cluster: 'b' }, { cluster: 'a' }, 'nonsense', { cluster: 'b' }, { cluster: 'a' }];
    const { batchItemFailures } = await invoke({ ...deps, table }, batch);
    expect(batchItemFailures.map(({ itemIdentifier }) => itemIdentifier)).toEqual(['m0', 'm2', 'm3']);
    expect(works((await mirror()).token)).toBe(true);
  });

  test('has a message whose pass broke off come back in seconds, and in time to find its cluster due', async () => {
    const { deps, mirror, works } = await inMemory({ credentials: { deployer: deployer() } });
    const table = Object.create(deps.table);
    table.put = (row, expected) =>
      row.key.startsWith('a#') ? Promise.reject(new Error('the table is down')) : deps.table.put(row, expected);
    const holdUps = [];
    const receive = (ports, times) => {
      const record = { messageId: 'm', receiptHandle: `r${times}`, body: '{"cluster":"a"}' };
      const Records = [{ ...record, attributes: { ApproximateReceiveCount: String(times) } }];
      let hiddenFor;
      const redeliver = async (receipt, after) => void holdUps.push(`${receipt} ${(hiddenFor = after) / SECOND}`);
      const invocation = { ports: { ...ports, redeliver }, remaining: () => MINUTE, count() {} };
      return reconcile
        .work(reconcile.event.parse({ Records }), invocation)
        .finally(() => deps.clock.advance(hiddenFor));
    };
    for (const times of [1, 2, 3, 4]) await receive({ ...deps, table }, times);
    expect(await receive(deps, 5)).toEqual({ batchItemFailures: [] });
    expect(holdUps.join()).toBe('r1 10,r1 5,r2 10,r2 10,r3 10,r3 15,r4 10,r4 20,r5 10');
    expect(works((await mirror()).token)).toBe(true);
  });

  test('keeps its message hidden for as long as it works, and for ten seconds more', async () => {
    const { deps } = await inMemory({ credentials: { deployer: deployer() } });
    let [hiddenUntil, shown] = [Infinity, false];
    const redeliver = async (_receipt, after) => {
      shown ||= deps.clock.now() >= hiddenUntil;
      hiddenUntil = deps.clock.now() + after;
    };
    const Records = [{ messageId: 'm', receiptHandle: 'r', body: '{"cluster":"a"}' }];
    const ports = { ...slowed(deps, ['a'], 25 * SECOND), redeliver };
    const start = deps.clock.now();
    await reconcile.work(reconcile.event.parse({ Records }), { ports, remaining: () => 3 * MINUTE, count() {} });
    const ended = deps.clock.now();
    await deps.clock.sleep(MINUTE);
    expect([ended - start > 20 * SECOND, shown]).toEqual([true, false]);
    expect(hiddenUntil - ended).toBeGreaterThan(0);
    expect(hiddenUntil - ended).toBeLessThanOrEqual(10 * SECOND);
  });

  test('acknowledges a cluster that is down, so that its group does not stall', async () => {
    const { deps } = await inMemory({ credentials: { deployer: deployer() } });
    deps.clusters.clear();
    expect(await invoke(deps, [{ cluster: 'a' }])).toEqual({ batchItemFailures: [] });
    expect((await loadStatus(deps)).clusters).toMatchObject([{ name: 'a', state: 'failing' }]);
  });

  test('in a crowd, sends a slow cluster to the back after a second, and then gives it its time', async () => {
    const { deps, mirror, works } = await inMemory({ credentials: { deployer: deployer() } }, { names: ['a', 'b'] });
    const queue = new MemoryQueue(deps.clock);
    const ports = { ...slowed(deps, ['a'], 3 * SECOND), queue };
    const start = deps.clock.now();
    await invoke(ports, [
      { cluster: 'a', crowded: true },
      { cluster: 'b', crowded: true },
    ]);
    expect(deps.clock.now() - start).toBe(SECOND);
    expect((await loadStatus(deps)).clusters.map(({ state }) => state)).toEqual(['pending', 'ready']);
    await invoke(ports, queue.receive());
    expect(works((await mirror()).token)).toBe(true);
  });

  test('stops before its deadline and leaves the rest due, with nothing failed or minted twice', async () => {
    const credentials = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`c${index}`, deployer()]));
    const { deps, anchors } = await inMemory({ credentials });
    const secrets = Object.create(deps.secrets);
    secrets.until = () => secrets;
    secrets.create = (secret) => deps.clock.sleep(7 * SECOND).then(() => deps.secrets.create(secret));
    const states = async () => new Set((await loadStatus(deps)).slots.map(({ state }) => state));
    const start = deps.clock.now();
    expect(await invoke({ ...deps, secrets }, [{ cluster: 'a' }])).toEqual({ batchItemFailures: [] });
    expect(deps.clock.now() - start).toBeLessThan(MINUTE);
    expect(await states()).toEqual(new Set(['ready', 'pending']));
    expect(await deps.table.due(deps.clock.now())).toContainEqual(expect.objectContaining({ key: 'a' }));
    await invoke(deps, [{ cluster: 'a' }]);
    expect(await states()).toEqual(new Set(['ready']));
    expect(anchors()).toHaveLength(200);
  });
});

test("serve's queue runs groups side by side, each one at a time, and drops no wake-up", async () => {
  const started = [];
  const finish = new Map();
  const queue = new LocalQueue((group) => new Promise((resolve) => (started.push(group), finish.set(group, resolve))));
  await queue.send(['a', 'b']);
  await queue.send(['a', 'a']);
  expect(started).toEqual(['a', 'b']);
  finish.get('a')();
  await turn();
  expect(started).toEqual(['a', 'b', 'a']);
  await queue.send(['b']);
  const closing = queue.close().then(() => 'closed');
  finish.get('b')();
  expect(await Promise.race([closing, turn('open')])).toBe('open');
  finish.get('a')();
  await closing;
  expect(started).toHaveLength(3);
});

describe('changed', () => {
  const version = (digit) => digit.repeat(32);
  const labelUpdated = (name, versionId = version('9')) => ({
    detail: { name, labelUpdated: 'AWSCURRENT', versionId },
  });
  const call = (eventName, secretId, more = {}) => ({
    detail: { eventName, requestParameters: { secretId }, responseElements: null, ...more },
  });

  async function watched() {
    const fleet = await inMemory({}, { names: ['a', 'b'] });
    const { deps } = fleet;
    const create = (name, text, tags = {}) => deps.secrets.create({ name, text, tags, versionId: version('1') });
    const arn = await create('platform/c', deps.addCluster('c').kubeconfig);
    await create('shared/registry', 'one');
    await fleet.configure({
      clusters: { c: { kubeconfigSecret: arn } },
      credentials: { deployer: deployer(), registry: { secretsManager: { name: 'shared/registry' } } },
    });
    await fleet.run();
    /** Gives the clusters that are then due. */
    const tell = async (event) => {
      await changed.work(changed.event.parse(event), { ports: deps });
      const due = (await deps.table.due(deps.clock.now())).map(({ key }) => key);
      await fleet.run();
      await fleet.after('10m');
      return due.sort();
    };
    return { ...fleet, arn, create, tell };
  }

  test('wakes just the cluster whose kubeconfig it is, by name or by ARN', async () => {
    const { tell, arn } = await watched();
    expect(await tell(labelUpdated('tokenwheel/clusters/a'))).toEqual(['@aws', 'a']);
    expect(await tell(labelUpdated('platform/c'))).toEqual(['c']);
    expect(await tell(call('PutSecretValue', arn))).toEqual(['c']);
  });

  test('ignores mirrors, strangers and failed calls, and wakes no cluster for a tag', async () => {
    const { tell, arn } = await watched();
    expect(await tell(labelUpdated('tokenwheel/credentials/deployer/a'))).toEqual([]);
    expect(await tell(labelUpdated('platform/c2'))).toEqual([]);
    expect(await tell(call('PutSecretValue', arn, { errorCode: 'AccessDenied' }))).toEqual([]);
    expect(await tell(call('TagResource', 'tokenwheel/clusters/a'))).toEqual(['@aws']);
  });

  test('takes in a cluster that another tool registers, relabels and deletes', async () => {
    const { tell, create, deps, mirror, works } = await watched();
    const arn = await create('tokenwheel/clusters/d', deps.addCluster('d').kubeconfig);
    const known = async () => (await loadInventory(deps)).clusters.get('d');
    expect(await tell(labelUpdated('tokenwheel/clusters/d'))).toEqual(['@aws']);
    expect((await mirror('deployer', 'd')).server).toContain('d');
    await deps.secrets.tag(arn, { 'label:env': 'prod' });
    expect(await tell(call('TagResource', arn))).toEqual(['@aws']);
    expect((await known()).labels).toEqual({ env: 'prod' });
    await deps.secrets.remove(arn);
    expect(await tell(call('DeleteSecret', arn))).toContain('@aws');
    expect(await known()).toBeUndefined();
    expect(works((await mirror()).token)).toBe(true);
  });

  test("brings a read source's new value to its mirror without waiting for a resync", async () => {
    const { tell, deps, mirror, run } = await watched();
    await deps.secrets.put('shared/registry', { text: 'two', versionId: version('2'), stage: 'AWSCURRENT' });
    await run();
    expect((await mirror('registry', '@aws')).value).toBe('one');
    expect(await tell(labelUpdated('shared/registry'))).toEqual(['@aws']);
    expect((await mirror('registry', '@aws')).value).toBe('two');
  });
});

describe('the event bus, against a stand-in that fails entries', () => {
  const event = (action, credential) => ({ at: '2030-01-01T00:00:00Z', actor: 'me', action, credential, reason: '' });

  async function publish(events, fails, timeLimit = MINUTE) {
    const calls = [];
    const server = createServer(async (request, response) => {
      const { Entries } = await json(request);
      const details = Entries.map(({ DetailType, Detail }) => ({ type: DetailType, ...JSON.parse(Detail) }));
      calls.push(details);
      if (!fails) return;
      const results = details.map((detail) => (fails(detail) ? { ErrorCode: 'InternalFailure' } : { EventId: '1' }));
      response.end(JSON.stringify({ Entries: results }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const endpoint = `http://127.0.0.1:${server.address().port}`;
    const aws = { endpoint, region: 'us-east-1', credentials: { accessKeyId: 'test', secretAccessKey: 'test' } };
    const error = await eventBridge('wheel', aws, timeLimit)
      .publish(events)
      .catch(({ message }) => message);
    server.close().closeAllConnections();
    return { calls, error };
  }

  test('sends four kinds and no other', async () => {
    const actions = ['minted', 'rotated', 'rolledBack', 'delivered', 'revoked', 'swept', 'failing', 'recovered'];
    const { calls } = await publish(
      actions.map((action) => event(action, 'c')),
      () => false,
    );
    expect(
      calls
        .flat()
        .map(({ type }) => type)
        .join(),
    ).toBe('rotated,rotated,rotated,revoked,failing,recovered');
    expect((await publish([event('delivered', 'c')], () => false)).calls).toEqual([]);
  });

  test('sends ten at a time, repeats just what failed, and reports what keeps failing', async () => {
    const events = Array.from({ length: 23 }, (_, index) => event('rotated', `c${index}`));
    const failOnce = new Set(['c12']);
    const { calls, error } = await publish(
      events,
      ({ credential }) => credential === 'c3' || failOnce.delete(credential),
    );
    expect(calls.map(({ length }) => length).sort((a, b) => a - b)).toEqual([1, 1, 1, 3, 10, 10]);
    expect(error).toBe('the bus refused 1 events: InternalFailure');
  });

  test('gives up on a bus that never answers', async () => {
    expect((await publish([event('rotated', 'c')], undefined, 50)).error).toMatch(
      /PutEvents failed: (Abort|Timeout)Error/,
    );
  });
});
