import { expect, test } from '@jest/globals';
import { dial } from '../../shared/adapters/kube/client.ts';
import { changeMembership } from '../../shared/core/members/membership.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { markDue } from '../../shared/core/store/schedule.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import { SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ACCESS_KINDS, accessOf, kindsOwned, secretsStored } from '../support/inventory.ts';
import { describeLab, deployment, eventually } from '../support/lab.ts';

const confirmed = { confirm: async () => true };

/** With nothing left to load on first use: jest refuses an import while any of these tests is ending. */
async function serving() {
  const wheel = await deployment();
  Object.assign(wheel.deps, { dial, events: undefined });
  const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
  await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken } } });
  return wheel;
}

function newGate() {
  const gate = {};
  return Object.assign(gate, { passed: new Promise((resolve) => (gate.open = resolve)) });
}

/** The same context, held just before it first stores a login. */
function heldBeforeStoring(context) {
  const [arrived, released] = [newGate(), newGate()];
  const { secrets } = context.deps;
  const create = async (secret) => {
    arrived.open();
    await released.passed;
    return secrets.create(secret);
  };
  return {
    context: { ...context, deps: { ...context.deps, secrets: { ...secrets, create } } },
    arrived: arrived.passed,
    release: released.open,
  };
}

const emptied = (wheel, cluster) =>
  eventually(async () => expect(await kindsOwned(wheel, cluster)).toEqual([]), { timeout: 120_000 });

describeLab('commands that overlap', () => {
  test.concurrent('a remove leaves alone the cluster that took the name while it was asking', async () => {
    const wheel = await serving();
    const { edge, hub } = wheel.clusters;
    await addCluster(wheel.context, 'edge', edge.login, {});
    await wheel.run();
    const confirm = () => addCluster(wheel.context, 'edge', hub.login, {}).then(() => true);
    await expect(removeCluster(wheel.context, 'edge', { confirm })).rejects.toThrow('was changed while this ran');
    expect(await wheel.run()).toMatchObject({
      clusters: [{ name: 'edge', state: 'ready' }],
      slots: [{ state: 'ready' }],
    });
    expect(await wheel.accepts((await wheel.mirror('ci', 'edge')).token, hub)).toBe(true);
  });

  test.concurrent("an add that lands between a remove's choice and its pass calls the removal off", async () => {
    const wheel = await serving();
    const { edge } = wheel.clusters;
    await addCluster(wheel.context, 'edge', edge.login, {});
    await wheel.run();
    const { token } = await wheel.mirror('ci', 'edge');
    const { table } = wheel.deps;
    let adding;
    const put = async (row, ...rest) => {
      const written = await table.put(row, ...rest);
      if (row.partition === 'documents') await (adding ??= addCluster(wheel.context, 'edge', edge.login, {}));
      return written;
    };
    const removal = await removeCluster(
      { ...wheel.context, deps: { ...wheel.deps, table: { ...table, put } } },
      'edge',
      confirmed,
    );
    expect(removal).toMatchObject({ state: 'unfinished', unfinished: [{ reason: expect.stringContaining('added') }] });
    expect((await sweep(wheel.context)).status).toMatchObject({
      clusters: [{ state: 'ready' }],
      slots: [{ state: 'ready' }],
    });
    expect([await wheel.accepts(token, edge), await wheel.accepts(await accessOf(wheel, 'edge'))]).toEqual([
      true,
      true,
    ]);
  });

  test.concurrent('of two adds of one name, the loser says so and leaves nothing in its cluster', async () => {
    const wheel = await serving();
    const { edge, hub } = wheel.clusters;
    const held = heldBeforeStoring(wheel.context);
    const loser = addCluster(held.context, 'shop', edge.login, {}).catch(({ message }) => message);
    await held.arrived;
    expect(await kindsOwned(wheel, 'edge')).toEqual(ACCESS_KINDS);
    await addCluster(wheel.context, 'shop', hub.login, {});
    held.release();
    expect(await loser).toContain('another command has changed shop');
    await emptied(wheel, 'edge');
    expect(await wheel.run()).toMatchObject({ clusters: [{ name: 'shop', state: 'ready' }], owed: [] });
    expect((await uninstall(wheel.context, confirmed)).state).toBe('done');
    await emptied(wheel, 'hub');
    expect(await secretsStored(wheel)).toEqual([]);
  });
});

describeLab('a name that a new table has yet to find', () => {
  test('keeps its access when an add of the same cluster under another name fails', async () => {
    const wheel = await serving();
    const { edge } = wheel.clusters;
    await addCluster(wheel.context, 'edge', edge.login, {});
    await changeMembership(wheel.deps, (membership) => void (membership.entries = []));
    const secrets = { ...wheel.deps.secrets, create: () => Promise.reject(new Error('no reply came')) };
    const failing = { ...wheel.context, deps: { ...wheel.deps, secrets } };
    await expect(addCluster(failing, 'annex', edge.login, {})).rejects.toThrow('no reply came');
    expect(await kindsOwned(wheel, 'edge')).toEqual(ACCESS_KINDS);
    await sweep(wheel.context);
    expect(await wheel.run()).toMatchObject({
      clusters: [{ name: 'edge', state: 'ready' }],
      slots: [{ state: 'ready' }],
    });
  });
});

describeLab('a worker that is frozen with a create on its way, and thaws after an uninstall', () => {
  /** `hold` gives deps in which one call goes through `gate`. A frozen worker's timers stand still. */
  async function thawedAfterUninstall(hold) {
    const wheel = await deployment();
    Object.assign(wheel.deps, { dial, events: undefined });
    const { deps, context, namespace, clusters } = wheel;
    await wheel.register('edge', clusters.edge);
    await wheel.run();
    const serviceAccountToken = { namespace, name: 'ci' };
    await clusters.edge.kube.create(SERVICE_ACCOUNT, { metadata: serviceAccountToken });
    await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken } } });
    await markDue(deps, ['edge']);
    const [arrived, thawed] = [newGate(), newGate()];
    const landed = [];
    const gate = async (write) => {
      arrived.open();
      await thawed.passed;
      landed.push(await write());
      return landed.at(-1);
    };
    const clock = { ...deps.clock, timeout: () => new AbortController().signal };
    const theirs = { ...deps, table: Object.create(deps.table), clock, ...hold(deps, gate) };
    const pass = reconcile(theirs, 'edge', deps.clock.now() + 10_000).catch(({ message }) => message);
    await arrived.passed;
    expect(await uninstall(context, confirmed)).toMatchObject({ state: 'done' });
    thawed.open();
    expect([await pass, landed.length]).toEqual([expect.stringContaining('taken over'), 1]);
    return wheel;
  }

  test.concurrent('revokes the token that it has minted', async () => {
    const wheel = await thawedAfterUninstall((_deps, gate) => ({
      dial: async (...call) => {
        const kube = await dial(...call);
        const create = (resource, ...rest) =>
          resource.kind === 'Secret' ? gate(() => kube.create(resource, ...rest)) : kube.create(resource, ...rest);
        return { ...kube, create };
      },
    }));
    expect(await kindsOwned(wheel, 'edge')).toEqual([]);
  });

  test.concurrent('deletes the mirror that it has created', async () => {
    const wheel = await thawedAfterUninstall(({ secrets }, gate) => {
      const held = { ...secrets, create: (secret) => gate(() => secrets.create(secret)), until: () => held };
      return { secrets: held };
    });
    expect(await secretsStored(wheel)).toEqual([]);
  });
});
