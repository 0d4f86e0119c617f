import { CreateClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { parse } from 'yaml';
import { serve } from '../../functions/local/serve.ts';
import { check } from '../../shared/features/check/check.ts';
import { join } from '../../shared/features/join/join.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { accessRoleName, groupSubject } from '../../shared/model/access.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { POLICY } from '../../shared/model/grant.ts';
import { CLUSTER_ROLE_BINDING, NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { clusterSecret, legacyTokenSecret } from '../support/argo-cd.ts';
import { eksGateway } from '../support/fronts.ts';
import { describeLab, eventually } from '../support/lab.ts';
import { secretTexts } from '../support/objects.ts';
import { confinedIn, fateOf, mintByHand } from './support.ts';

const tokenIn = (namespace, clusters = '*') => ({
  clusters,
  serviceAccountToken: { namespace, name: 'ci', create: true },
});

async function expectConfined(wheel, name) {
  const thief = await wheel.steal(name);
  expect(await fateOf(thief.list(SECRET))).toBe(403);
  expect(await fateOf(mintByHand(thief, { namespace: wheel.at('ci'), name: 'ci' }, 600))).toBe(403);
  expect((await check(wheel.deps, { cluster: name })).clusters).toMatchObject([{ problems: [] }]);
}

describeLab('`rights: minimal`, by each way into the fleet', () => {
  test('a cluster that joins gets what its labels call for, and learns nothing else', async () => {
    const wheel = await confinedIn('edge', ['ci']);
    const { at, cluster, context, deps } = wheel;
    await wheel.configure({
      settings: { join: true, allowedServers: [cluster.server] },
      credentials: { ci: tokenIn(at('ci'), 'env=edge'), elsewhere: tokenIn('payments', 'env=core') },
    });
    const serving = await serve(deps, 0);
    const heard = [];
    const http = async (request) => (heard.push(await deps.http(request)), heard.at(-1));
    try {
      const { token: joinToken } = await createJoinToken(context, { labels: { env: 'edge' } });
      const order = { url: serving.url, joinToken, name: 'edge', labels: {}, admin: cluster.login };
      expect(await join({ ...deps, http, say() {} }, order)).toMatchObject({
        replaced: true,
        rights: { mode: 'minimal' },
      });
    } finally {
      await serving.stop();
    }
    await wheel.converged();
    const told = JSON.stringify([
      heard.map(({ body }) => String(body)),
      await cluster.kube.get(POLICY, { name: accessRoleName(deps.deployment) }),
    ]);
    expect([told.includes(at('ci')), told.includes('payments')]).toEqual([true, false]);
    await expectConfined(wheel, 'edge');
  });

  test.each(['configured', 'discovered'])(
    'a %s EKS cluster, behind a stand-in for its authenticator, is confined by its group',
    async (origin) => {
      const wheel = await confinedIn('edge', ['ci']);
      const { name, cluster } = wheel;
      const group = groupSubject(wheel.deps.deployment).name;
      const front = await eksGateway(cluster, { 'impersonate-user': 'role/wheel', 'impersonate-group': group });
      const roleArn = 'arn:aws:iam::111122223333:role/eks';
      await new EKSClient({ ...wheel.aws, region: 'eu-west-1' }).send(
        new CreateClusterCommand({ name, roleArn, resourcesVpcConfig: {}, tags: { wheel: name } }),
      );
      await wheel.pointEks(name, front);
      const source = `${name}/shared/password`;
      await wheel.deps.secrets.create({ name: source, text: '{"password":"one"}', versionId: randomUUID(), tags: {} });
      await wheel.configure({
        ...(origin === 'configured'
          ? { clusters: { [name]: { eks: { name, region: 'eu-west-1' } } } }
          : { discover: [{ kind: 'eks', regions: ['eu-west-1'], tags: { wheel: name } }] }),
        credentials: { ci: tokenIn(wheel.at('ci')), password: { secretsManager: { name: source } } },
        secrets: {
          password: { from: 'password', clusters: '*', metadata: { namespace: wheel.at('ci'), name: 'password' } },
        },
      });
      if (origin === 'discovered') {
        await wheel.run();
        await cluster.kubectl(['apply', '--server-side', '-f', '-'], (await wheel.cli(['rbac', name])).stdout);
        // kubectl does not wait for a new policy to count, as `clusters add` does.
        await eventually(async () => expect(await wheel.cli(['check'])).toMatchObject({ code: 0 }));
      } else {
        const admin = wheel.file(
          'admin',
          formatKubeconfig('admin', { ...cluster.login, endpoint: { server: front.server, caCert: front.caCert } }),
        );
        expect(await wheel.cli(['clusters', 'add', name, '--kubeconfig', admin])).toMatchObject({
          code: 0,
          stderr: expect.stringContaining(`needs the Kubernetes group ${group}`),
        });
      }
      expect((await wheel.converged()).clusters).toMatchObject([{ origin, rights: 'minimal' }]);
      expect(await wheel.accepts((await wheel.mirror('ci', name)).token, cluster)).toBe(true);
      expect(await secretTexts(cluster.kube, wheel.at('ci'), 'password')).toEqual({ password: 'one' });
      await expectConfined(wheel, name);
    },
  );

  test('`migrate argo-cd` gives a cluster minimal rights, and ends its legacy token', async () => {
    const wheel = await confinedIn('hub');
    const {
      namespace,
      clusters: { hub, edge },
    } = wheel;
    await edge.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'argo' } });
    await edge.kube.create(CLUSTER_ROLE_BINDING, {
      metadata: { name: namespace },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'argo' }],
    });
    await edge.kube.create(SECRET, legacyTokenSecret(namespace, 'argo', 'argo'));
    const token = await eventually(async () => (await secretTexts(edge.kube, namespace, 'argo')).token ?? false);
    await eventually(() => edge.kube.as(token).get(NAMESPACE, { name: namespace }));
    await hub.kube.create(
      SECRET,
      clusterSecret(namespace, 'edge', { name: 'edge', server: edge.server, caCert: edge.caCert, token }),
    );
    const settings = { allowedServers: [edge.server] };
    await wheel.configure({ settings });
    await wheel.add();
    const both = [hub, edge].map(({ kubeconfigFile }) => kubeconfigFile).join(':');
    const migrate = (...flags) =>
      wheel.cli([
        'migrate',
        'argo-cd',
        '--cluster',
        'hub',
        '--namespace',
        namespace,
        '--kubeconfig',
        hub.kubeconfigFile,
        '--confirm',
        ...flags,
      ]);

    const printed = await migrate('--config');
    expect(printed).toMatchObject({ code: 0 });
    await wheel.configure({ ...parse(printed.stdout), settings });
    expect(await wheel.cli(['clusters', 'add', '--all-contexts', '--kubeconfig', both])).toMatchObject({ code: 0 });
    expect((await wheel.converged()).clusters.map(({ rights }) => rights)).toEqual(['minimal', 'minimal']);
    expect(await migrate()).toMatchObject({ code: 0, stdout: expect.stringContaining('its token is refused (401)') });
    const { bearerToken } = JSON.parse((await secretTexts(hub.kube, namespace, 'edge')).config);
    expect([await wheel.accepts(token, edge), await wheel.accepts(bearerToken, edge)]).toEqual([false, true]);
  });
});
