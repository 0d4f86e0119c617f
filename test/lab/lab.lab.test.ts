import { CreateClusterCommand, DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { beforeAll, expect, test } from '@jest/globals';
import { Unreachable } from '../../shared/model/errors.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployment, describeLab } from '../support/lab.ts';

describeLab('the lab', () => {
  let wheel;
  beforeAll(async () => {
    wheel = await deployment({ register: ['hub', 'capped'] });
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken, ttl: '24h' } } });
    await wheel.run();
  });

  test('has clusters that share neither keys nor objects', async () => {
    const { hub, edge } = wheel.clusters;
    const { token, kubeconfig } = await wheel.mirror('ci', 'hub');
    expect(await wheel.accepts(kubeconfig)).toBe(true);
    expect(await wheel.accepts(token, edge)).toBe(false);
    expect(await hub.kube.list(SECRET, { namespace: wheel.namespace })).toHaveLength(1);
    expect(await edge.kube.list(SECRET, { namespace: wheel.namespace })).toHaveLength(0);
  });

  test('caps tokens at an hour in one cluster', async () => {
    const hoursLeft = async (cluster) =>
      Math.round((Date.parse((await wheel.mirror('ci', cluster)).expiresAt) - Date.now()) / 3_600_000);
    expect([await hoursLeft('hub'), await hoursLeft('capped')]).toEqual([24, 1]);
  });

  test('issues client certificates', async () => {
    const { hub } = wheel.clusters;
    const { kubeconfigFile } = await hub.certificate('reader', { groups: ['readers'] });
    expect(await hub.kubectl(['--kubeconfig', kubeconfigFile, 'auth', 'whoami'])).toMatch(/reader\n.*readers/);
  });

  test('cuts a cluster off, and lets it back', async () => {
    const door = await wheel.clusters.edge.proxy('refuse');
    await expect(wheel.accepts(door.kubeconfig)).rejects.toThrow(/refused/i);
    await door.set('silent');
    const impatient = await wheel.deps.dial(door.login, AbortSignal.timeout(500));
    await expect(impatient.list(SECRET)).rejects.toThrow();
    await door.set('open');
    expect(await wheel.accepts(door.kubeconfig)).toBe(true);
  });

  test('survives a write that starts after its time has run out', async () => {
    const late = await wheel.deps.dial(wheel.clusters.edge.login, AbortSignal.abort());
    const secret = { metadata: { namespace: wheel.namespace, name: 'late' } };
    await expect(late.create(SECRET, secret)).rejects.toThrow(Unreachable);
    expect(await wheel.clusters.edge.kube.get(SECRET, secret.metadata)).toBeUndefined();
  });

  test("records a deployment's AWS calls, without their values", async () => {
    const calls = await wheel.awsCalls();
    const created = calls.filter(({ action }) => action === 'CreateSecret').map(({ parameters }) => parameters.Name);
    expect(created.sort()).toEqual(
      ['clusters/capped', 'clusters/hub', 'credentials/ci/capped', 'credentials/ci/hub'].map(
        (path) => `${wheel.name}/${path}`,
      ),
    );
    expect(JSON.stringify(calls)).not.toContain((await wheel.mirror('ci', 'hub')).token);
  });

  test('never gives an EKS cluster an address at AWS', async () => {
    const eks = new EKSClient(wheel.aws);
    const { name } = wheel;
    const roleArn = 'arn:aws:iam::123456789012:role/eks';
    await eks.send(new CreateClusterCommand({ name, roleArn, resourcesVpcConfig: {} }));
    const endpoint = async () => (await eks.send(new DescribeClusterCommand({ name }))).cluster.endpoint;
    expect(await endpoint()).toBeUndefined();
    await wheel.pointEks(name, wheel.clusters.edge);
    expect(await endpoint()).toBe(wheel.clusters.edge.server);
  });
});
