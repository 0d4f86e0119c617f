import { GetResourcePolicyCommand, GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, test } from '@jest/globals';
import { labelCluster } from '../../../shared/features/clusters/label.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { deliveryIn, resync, secretsIn } from '../../support/deliveries.ts';
import { deployment, describeLab, eventually } from '../../support/lab.ts';

function account({ namespace }, more = {}) {
  return { clusters: ['edge'], serviceAccountToken: { namespace, name: 'ci', create: true }, ...more };
}

describeLab('a token carried to another cluster', () => {
  test('works from there in both formats, through a rotation and a rollback', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    const { namespace, clusters } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    const to = { from: 'ci', clusters: ['hub'] };
    await wheel.configure({
      credentials: { ci: account(wheel) },
      secrets: {
        flux: { ...to, metadata: { namespace, name: '{{sourceCluster}}-kubeconfig' }, format: 'kubeconfig' },
        argo: {
          ...to,
          metadata: { namespace, name: 'cluster-{{sourceCluster}}' },
          format: 'argoCd',
          argoCd: { project: 'web', namespaces: ['web', 'api'], clusterResources: false },
        },
      },
    });
    const planned = (await plan(wheel.deps)).steps.filter(({ action }) => action === 'deliver');
    expect(planned.map(({ cluster, delivery }) => `${cluster} ${delivery}`).sort()).toEqual(['hub argo', 'hub flux']);
    expect(await hub.names()).toEqual([]);

    /** Uses both Secrets as their consumers would, and gives the token that they hold. */
    async function tokenInUse() {
      const [flux, argo] = [await hub.get('edge-kubeconfig'), await hub.get('cluster-edge')];
      const whoami = ['auth', 'whoami', '--kubeconfig', wheel.file('delivered', flux.fields.value)];
      expect(await clusters.edge.kubectl(whoami)).toContain(`system:serviceaccount:${namespace}:ci`);
      const { bearerToken, tlsClientConfig } = JSON.parse(argo.fields.config);
      const endpoint = { server: argo.fields.server, caCert: Buffer.from(tlsClientConfig.caData, 'base64').toString() };
      expect(await wheel.accepts(bearerToken, { login: { endpoint } })).toBe(true);
      expect(flux.fields.value).toContain(bearerToken);
      return bearerToken;
    }

    const status = await wheel.run();
    const first = await wheel.mirror('ci', 'edge');
    expect(deliveryIn(status, 'argo')).toMatchObject({
      cluster: 'hub',
      state: 'ready',
      id: `${namespace}/cluster-edge`,
      generation: first.generation,
    });
    expect(await hub.get('cluster-edge')).toMatchObject({
      metadata: { labels: { 'argocd.argoproj.io/secret-type': 'cluster' } },
      fields: { name: 'edge', project: 'web', namespaces: 'web,api', clusterResources: 'false' },
    });
    expect(await tokenInUse()).toBe(first.token);
    expect((await plan(wheel.deps)).steps).toEqual([]);

    await rotate(wheel.context, { credential: 'ci' });
    const second = await wheel.mirror('ci', 'edge');
    expect(second.token).not.toBe(first.token);
    expect(await tokenInUse()).toBe(second.token);

    expect(await wheel.cli(['rollback', 'ci', '--cluster', 'edge'])).toMatchObject({ code: 0 });
    expect(await tokenInUse()).toBe(first.token);
  });

  test('outlives its overlap while the target is down, and is revoked only once that has moved', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { namespace, clusters } = wheel;
    const door = await clusters.hub.proxy();
    await wheel.register('hub', door);
    await wheel.configure({
      credentials: { ci: account(wheel, { overlap: '1s' }) },
      secrets: { copy: { from: 'ci', clusters: ['hub'], metadata: { namespace, name: 'ci' } } },
    });
    await wheel.run();
    const first = await wheel.mirror('ci', 'edge');
    const delivered = async () => (await secretsIn(clusters.hub.kube, namespace).get('ci')).fields.token;
    // The API server remembers a token for 10 s, so only its anchor shows at once whether it has been revoked.
    const anchor = () => clusters.edge.kube.get(SECRET, { namespace, name: `tokenwheel-${first.generation}` });

    await door.set('refuse');
    await rotate(wheel.context, { credential: 'ci' });
    const slot = await eventually(async () => {
      const [seen] = (await resync(wheel.deps, 'hub', 'edge')).slots;
      return seen.heldBy !== undefined && seen;
    });
    expect(Date.parse(slot.earlier[0].revokeAt)).toBeLessThanOrEqual(Date.now());
    expect(slot.heldBy).toEqual([expect.stringMatching(/copy.*hub/)]);
    expect((await wheel.cli(['status'])).stdout).toContain(slot.heldBy[0]);
    expect((await plan(wheel.deps)).steps).toContainEqual(
      expect.objectContaining({ credential: 'ci', action: 'wait', reason: expect.stringContaining('copy') }),
    );
    expect(await delivered()).toBe(first.token);
    expect(await wheel.accepts(first.kubeconfig)).toBe(true);

    await door.set('open');
    await resync(wheel.deps, 'edge');
    expect(await anchor()).toBeDefined();
    await resync(wheel.deps, 'hub');
    expect(await delivered()).toBe((await wheel.mirror('ci', 'edge')).token);
    await wheel.run();
    expect(await anchor()).toBeUndefined();
    await eventually(async () => !(await wheel.accepts(first.kubeconfig)));
    expect(await wheel.accepts(await delivered(), clusters.edge)).toBe(true);
  });

  test('follows a relabelled cluster, and an Argo CD Secret is left behind', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { namespace, clusters } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    await wheel.register('hub', clusters.hub, { env: 'test' });
    const to = (selector, name, more = {}) => ({
      from: 'ci',
      clusters: selector,
      metadata: { namespace, name, labels: { env: '{{labels.env}}' } },
      ...more,
    });
    await wheel.configure({
      settings: { removeAfter: '1s' },
      credentials: { ci: account(wheel) },
      secrets: {
        test: to('env=test', 'test'),
        argo: to('env=test', 'argo', { format: 'argoCd' }),
        prod: to('env=prod', 'prod'),
        any: to('env', 'any'),
      },
    });
    await wheel.run();
    expect(await hub.names()).toEqual(['any', 'argo', 'test']);

    await labelCluster(wheel.context, 'hub', { env: 'prod' }, []);
    expect(deliveryIn(await wheel.run(), 'test').state).toBe('removing');
    expect(await hub.names()).toEqual(['any', 'argo', 'prod', 'test']);
    expect((await hub.get('any')).metadata.labels.env).toBe('prod');

    await eventually(async () => (await sweep(wheel.context)).status.deliveries.length === 2);
    expect(await hub.names()).toEqual(['any', 'argo', 'prod']);
    const { metadata } = await hub.get('argo');
    expect(metadata.labels).toEqual({ env: 'test', 'argocd.argoproj.io/secret-type': 'cluster' });
    expect(Object.keys(metadata.annotations)).toEqual(['tokenwheel.dev/kept']);
  });
});

describeLab("a mirror's readers and replicas", () => {
  const reader = 'arn:aws:iam::444455556666:role/ci';
  const theirs = { Sid: 'Audit', Effect: 'Deny', Principal: '*', Action: 'secretsmanager:RotateSecret', Resource: '*' };

  test("reach a later cluster, leave other people's alone, and do not stop a removal", async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { secrets } = wheel.deps;
    const mirrorOf = (cluster) => `${wheel.name}/credentials/ci/${cluster}`;
    const configure = (mirror) => wheel.configure({ credentials: { ci: account(wheel, { clusters: '*', mirror }) } });
    const statementsOf = async (cluster) => {
      const command = new GetResourcePolicyCommand({ SecretId: mirrorOf(cluster) });
      return JSON.parse((await new SecretsManagerClient(wheel.aws).send(command)).ResourcePolicy ?? '{}').Statement;
    };
    const regionsOf = async (cluster) =>
      ((await secrets.describe(mirrorOf(cluster))).replicas ?? []).map(({ region }) => region);
    const ours = expect.objectContaining({ Effect: 'Allow', Principal: { AWS: reader } });

    await configure({});
    await wheel.run();
    await secrets.setPolicy(mirrorOf('edge'), JSON.stringify({ Version: '2012-10-17', Statement: theirs }));
    await secrets.addReplicas(mirrorOf('edge'), [{ region: 'eu-north-1' }]);
    await configure({ readers: [reader], replicas: [{ region: 'us-west-2' }] });
    await wheel.run();
    await wheel.register('hub', wheel.clusters.hub);
    expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }, { state: 'ready' }]);
    expect([await statementsOf('edge'), await statementsOf('hub')]).toEqual([[theirs, ours], [ours]]);
    expect([await regionsOf('edge'), await regionsOf('hub')]).toEqual([['eu-north-1', 'us-west-2'], ['us-west-2']]);
    const replica = await new SecretsManagerClient({ ...wheel.aws, region: 'us-west-2' }).send(
      new GetSecretValueCommand({ SecretId: mirrorOf('hub') }),
    );
    expect(JSON.parse(replica.SecretString)).toEqual(await wheel.mirror('ci', 'hub'));

    await configure({ replicas: [{ region: 'us-west-1' }] });
    await wheel.run();
    expect([await statementsOf('edge'), await statementsOf('hub')]).toEqual([[theirs], undefined]);
    expect(await regionsOf('edge')).toEqual(['eu-north-1', 'us-west-1']);

    await wheel.configure({ settings: { removeAfter: '1s' } });
    await eventually(async () => (await sweep(wheel.context)).status.slots.length === 0);
    expect(await secrets.describe(mirrorOf('hub'))).toMatchObject({ deleted: true });
    expect(await regionsOf('hub')).toEqual([]);
  });
});
