import { expect, test } from '@jest/globals';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { secretsIn } from '../support/deliveries.ts';
import { deployment, describeLab } from '../support/lab.ts';

describeLab('one cluster under two names', () => {
  test('has one owner for a Secret, which passes over before its token is revoked', async () => {
    const wheel = await deployment();
    const { namespace, clusters, context, deps } = wheel;
    const { kube } = clusters.edge;
    const edge = secretsIn(kube, namespace);
    await wheel.register('old', clusters.edge);
    await wheel.configure({
      credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } },
      secrets: {
        ci: { from: 'ci', metadata: { namespace, name: 'ci' } },
        note: { clusters: '*', metadata: { namespace, name: 'note' }, data: { a: 'b' } },
      },
    });
    await wheel.run();
    const versions = async () =>
      Promise.all(['ci', 'note'].map(async (name) => (await edge.get(name)).metadata.resourceVersion));
    const [before, first] = [await versions(), await wheel.mirror('ci', 'old')];

    await wheel.register('new', clusters.edge);
    await wheel.run();
    await rotate(context, { credential: 'ci', cluster: 'new' });
    const { deliveries } = await wheel.run({ resync: true });
    const yielding = { cluster: 'new', state: 'paused', reason: expect.stringContaining('also in the fleet as old') };
    expect(deliveries).toMatchObject([
      yielding,
      yielding,
      { cluster: 'old', state: 'ready' },
      { cluster: 'old', state: 'ready' },
    ]);
    expect([await versions(), (await plan(deps)).steps]).toEqual([before, []]);

    const heldAtRevocation = [];
    const dial = async (...given) => {
      const real = await deps.dial(...given);
      const remove = async (resource, ref, ...rest) => {
        if (ref.name === `tokenwheel-${first.generation}`) heldAtRevocation.push((await edge.get('ci')).fields.token);
        return real.delete(resource, ref, ...rest);
      };
      return { ...real, delete: remove };
    };
    expect(
      await removeCluster({ ...context, deps: { ...deps, dial } }, 'old', { confirm: async () => true }),
    ).toMatchObject({ state: 'done' });
    const { token } = await wheel.mirror('ci', 'new');
    expect(heldAtRevocation).toEqual([token]);
    expect([await wheel.accepts(first.kubeconfig), await wheel.accepts(token, clusters.edge)]).toEqual([false, true]);
    expect((await wheel.run({ resync: true })).deliveries).toMatchObject([
      { cluster: 'new', state: 'ready' },
      { cluster: 'new', state: 'ready' },
    ]);
  });
});
