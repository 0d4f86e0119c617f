import { CreateClusterCommand, EKSClient, TagResourceCommand } from '@aws-sdk/client-eks';
import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { AWS_CLI, installTools } from '../../../lab/servers/install.ts';
import { outputOf } from '../../../lab/servers/process.ts';
import { check } from '../../../shared/features/check/check.ts';
import { eksClient } from '../../../shared/integrations/eks/client.ts';
import { credentialsOf } from '../../../shared/model/aws/roles.ts';
import { Refused } from '../../../shared/model/errors.ts';
import { parseKubeconfig } from '../../../shared/model/formats/kubeconfig.ts';
import { eksGateway, gateway, httpProxy, socksProxy } from '../../support/fronts.ts';
import { base64, clusterAt, kubeconfigOf, putSecret, statesOf } from '../../support/kubeconfigs.ts';
import { deployment, describeLab } from '../../support/lab.ts';

const ci = ({ namespace }) => ({ ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } });
const keep = (wheel, name, text) =>
  wheel.deps.secrets.create({ name: `${wheel.name}/${name}`, text, versionId: 'v'.repeat(32), tags: {} });
const unready = (list) => list.filter(({ state }) => state !== 'ready');

describeLab('stored kubeconfigs', () => {
  test('work in every shape, and consumers get an address that works for them', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { hub, edge } = wheel.clusters;
    const { namespace } = wheel;
    const user = { token: edge.login.token };
    const at = clusterAt(edge);
    const certificate = await edge.certificate('admin', { groups: ['system:masters'], days: 3 });
    const [http, socks] = [await httpProxy(), await socksProxy()];
    const prefix = '/k8s/clusters/c-1';
    const front = await gateway(edge, (call, forward) =>
      call.path.startsWith(`${prefix}/api`)
        ? forward({ ...call, path: call.path.slice(prefix.length) })
        : { status: 404 },
    );
    const several = JSON.parse(kubeconfigOf(at, user));
    several.contexts.unshift({ name: 'other', context: { cluster: 'it', user: 'plugin' } });
    several.users.push({ name: 'plugin', user: { exec: { command: 'kubelogin' } } });
    const inSecretsManager = {
      certificate: certificate.kubeconfig,
      context: JSON.stringify({ ...several, 'current-context': 'other' }),
      path: kubeconfigOf(clusterAt({ ...front, server: `${front.server}${prefix}/` }), user),
      named: kubeconfigOf({ ...at, 'tls-server-name': 'edge.lab.test' }, user),
      http: kubeconfigOf({ ...at, 'proxy-url': http.url.replace('//', '//me:hunter2@') }, user),
      socks: kubeconfigOf({ ...at, 'proxy-url': socks.url }, user),
      socksByName: kubeconfigOf(
        { ...at, server: edge.server.replace('127.0.0.1', 'localhost'), 'proxy-url': socks.url },
        user,
      ),
    };
    const tlsClientConfig = {
      caData: base64(edge.caCert),
      certData: base64(certificate.login.clientCert),
      keyData: base64(certificate.login.clientKey),
    };
    const inHub = {
      capi: { value: edge.kubeconfig },
      flux: { 'value.yaml': edge.kubeconfig },
      keyed: { config: edge.kubeconfig },
      argo: { name: 'edge', server: edge.server, config: JSON.stringify({ tlsClientConfig }) },
    };
    const clusters = {};
    for (const [name, text] of Object.entries(inSecretsManager))
      clusters[name] = { kubeconfigSecret: await keep(wheel, name, text) };
    for (const [name, fields] of Object.entries(inHub)) {
      await putSecret(hub.kube, namespace, name, fields);
      clusters[name] = { kubeconfigSecret: { cluster: 'hub', namespace, name } };
    }
    clusters.context.context = 'it';
    clusters.keyed.kubeconfigSecret.key = 'config';
    clusters.path.publish = { server: edge.server, caCert: edge.caCert };
    await wheel.configure({ clusters, credentials: ci(wheel) });

    const status = await wheel.run();
    expect(unready([...status.clusters, ...status.slots])).toEqual([]);
    for (const name of Object.keys(clusters))
      expect(await wheel.accepts((await wheel.mirror('ci', name)).kubeconfig)).toBe(true);
    expect((await wheel.mirror('ci', 'path')).server).toBe(edge.server);
    expect(parseKubeconfig((await wheel.mirror('ci', 'http')).kubeconfig).endpoint.proxyUrl).toBeUndefined();
    expect(http.asked[0]).toEqual({ target: new URL(edge.server).host, login: 'me:hunter2' });
    expect(new Set(socks.asked)).toEqual(new Set(['127.0.0.1', 'localhost']));
    expect(status.clusters.filter(({ warning }) => warning).map(({ name }) => name)).toEqual(['argo', 'certificate']);
  });

  test('that are broken are each listed by `check`, with the fix', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { hub, edge } = wheel.clusters;
    const { namespace } = wheel;
    const user = { token: edge.login.token };
    const at = clusterAt(edge);
    const closed = await edge.proxy('refuse');
    const { url } = await socksProxy();
    const texts = {
      plugin: kubeconfigOf(at, { exec: { command: 'gke-gcloud-auth-plugin' } }),
      down: closed.kubeconfig,
      away: closed.kubeconfig,
      authority: kubeconfigOf(clusterAt({ ...edge, caCert: hub.caCert }), user),
      misnamed: kubeconfigOf({ ...at, 'tls-server-name': 'hub.lab.test' }, user),
      misnamedBySocks: kubeconfigOf({ ...at, 'tls-server-name': 'hub.lab.test', 'proxy-url': url }, user),
      stale: kubeconfigOf(at, { token: 'stale' }),
      weak: (await edge.certificate('nobody')).kubeconfig,
      insecure: kubeconfigOf({ server: edge.server, 'insecure-skip-tls-verify': true }, user),
    };
    const clusters = {
      absent: { kubeconfigSecret: { cluster: 'hub', namespace, name: 'absent' } },
      behind: { kubeconfigSecret: { cluster: 'down', namespace, name: 'x' } },
    };
    for (const [name, text] of Object.entries(texts))
      clusters[name] = { kubeconfigSecret: await keep(wheel, name, text) };
    const credentials = { ...ci(wheel), shared: { secretsManager: { name: `${wheel.name}/none` } } };
    await wheel.configure({ settings: { mayBeOffline: ['away'] }, clusters, credentials });
    const callsBefore = (await wheel.awsCalls()).length;

    const { code, json } = await wheel.cli(['check', '--json']);
    const said = Object.fromEntries(
      json.clusters.map(({ name, state, problems }) => [
        name,
        [state, ...problems.map((each) => `${each.check}: ${each.reason}`)].join('\n'),
      ]),
    );
    const like = expect.stringMatching;
    expect(said).toEqual({
      '@aws': like(/^failing\nsource: shared: .*none/),
      hub: 'ready',
      absent: like(/^failing\nkubeconfig: .*is not in hub. Create it/),
      behind: like(/^failing\nkubeconfig: .*cannot be read from down/),
      plugin: like(/^failing\nkubeconfig: .*runs a program.*clusters add/),
      down: like(/^failing\nreach: .*refused the connection/),
      away: like(/^offline\nreach: /),
      authority: like(/^failing\ntls: .*certificate authority/),
      misnamed: like(/^failing\ntls: .*hub\.lab\.test/),
      misnamedBySocks: like(/^failing\ntls: .*hub\.lab\.test/),
      stale: like(/^failing\nidentity: .*Renew/),
      weak: like(
        /^failing\n[^]*may not create, delete, get, list secrets in ns-.*rbac weak --minimal[^]*serviceaccounts\/token "ci"/,
      ),
      insecure: like(/^ready\ntls: .*not checked/),
    });
    expect(code).toBe(1);
    expect(
      (await wheel.awsCalls())
        .slice(callsBefore)
        .filter(({ action }) => !/^(Get|BatchGet|Describe|List|Query)/.test(action)),
    ).toEqual([]);
  });
});

describeLab('EKS', () => {
  const roleArn = 'arn:aws:iam::444455556666:role/tokenwheel';

  async function eksCluster(wheel, name, region, front, tags = {}, role?) {
    const client = new EKSClient({ ...wheel.aws, region, credentials: credentialsOf(wheel.aws, role) });
    const { cluster } = await client.send(new CreateClusterCommand({ name, roleArn, resourcesVpcConfig: {}, tags }));
    if (front) await wheel.pointEks(name, front);
    return (more) => client.send(new TagResourceCommand({ resourceArn: cluster.arn, tags: more }));
  }

  test('the token is the one that the AWS CLI makes for the same keys and time', async () => {
    const wheel = await deployment();
    const bin = await installTools(AWS_CLI);
    for (const [region, sessionToken] of [['us-east-1'], ['cn-north-1', 'a/session+token==']]) {
      const credentials = { ...wheel.aws.credentials, sessionToken };
      // The CLI only signs here, and calls nothing. With an endpoint set, it would sign for that and not for STS.
      const env = { ...wheel.env, AWS_ENDPOINT_URL: undefined, AWS_SESSION_TOKEN: sessionToken, HOME: wheel.folder };
      const printed = await outputOf(
        join(bin, 'aws'),
        ['--region', region, 'eks', 'get-token', '--cluster-name', 'prod'],
        { env },
      );
      const { token } = JSON.parse(printed).status;
      const url = (text) => Buffer.from(text.split('.')[1], 'base64url').toString();
      const time = Date.parse(
        new URL(url(token)).searchParams.get('X-Amz-Date').replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:'),
      );
      const ours = await eksClient({
        deployment: wheel.deps.deployment,
        now: () => time,
        aws: { ...wheel.aws, credentials },
      }).token({
        name: 'prod',
        region,
      });
      expect(url(ours)).toBe(url(token));
      expect(ours).toBe(token);
    }
  }, 600_000);

  test('is reached from `eks:`, from exec arguments, and with a role in another account', async () => {
    const wheel = await deployment();
    const front = await eksGateway(wheel.clusters.edge);
    const { name } = wheel;
    await eksCluster(wheel, name, 'eu-west-1', front);
    await eksCluster(wheel, name, 'ap-south-1', front, {}, roleArn);
    const exec = {
      command: 'aws',
      args: ['--region', 'ap-south-1', 'eks', 'get-token', '--cluster-name', name, '--role-arn', roleArn],
    };
    const file = wheel.file('eks', kubeconfigOf(clusterAt(front), { exec }));
    expect(await wheel.cli(['clusters', 'add', 'byExec', '--kubeconfig', file, '--as-is'])).toMatchObject({
      code: 0,
      stderr: '',
    });
    const clusters = { byName: { eks: { name, region: 'eu-west-1' } }, absent: { eks: { name, region: 'eu-west-2' } } };
    await wheel.configure({ clusters, credentials: ci(wheel) });

    expect(statesOf((await wheel.run()).clusters)).toEqual({ byName: 'ready', byExec: 'ready', absent: 'failing' });
    for (const each of ['byName', 'byExec'])
      expect(await wheel.accepts((await wheel.mirror('ci', each)).kubeconfig)).toBe(true);
    const { accessKeyId } = wheel.aws.credentials;
    const signers = front.signers
      .map((scope) => scope.split('/'))
      .map(([key, , region]) => `${key === accessKeyId ? 'self' : 'role'} ${region}`);
    expect(new Set(signers)).toEqual(new Set(['self eu-west-1', 'role ap-south-1']));
    expect((await wheel.awsCalls()).find(({ action }) => action === 'AssumeRole').parameters.RoleArn).toBe(roleArn);
  });

  test("a hub's Secret borrows an AWS identity only if allowed, and only for the cluster that EKS vouches for", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { name, namespace } = wheel;
    const [real, other] = [await eksGateway(wheel.clusters.edge), await eksGateway(wheel.clusters.edge)];
    await eksCluster(wheel, name, 'us-east-1', real);
    const clusters = {};
    for (const [each, front] of Object.entries({ real, other })) {
      const config = { awsAuthConfig: { clusterName: name }, tlsClientConfig: { insecure: true } };
      await putSecret(wheel.clusters.hub.kube, namespace, each, {
        server: front.server,
        config: JSON.stringify(config),
      });
      clusters[each] = { kubeconfigSecret: { cluster: 'hub', namespace, name: each } };
    }
    await wheel.configure({ clusters, settings: { allowedRoles: [roleArn] } });
    expect(unready((await wheel.run()).clusters).map(({ reason }) => /allowedRoles. Add "self"/.test(reason))).toEqual([
      true,
      true,
    ]);
    expect(real.connections() + other.connections()).toBe(0);

    await wheel.configure({ clusters, settings: { allowedRoles: ['self'] } });
    expect(unready((await check(wheel.deps)).clusters)).toMatchObject([
      { name: 'other', problems: [{ check: 'tls' }] },
    ]);
    expect(other.signers).toEqual([]);
  });

  test('a kubeconfig in Secrets Manager is held to that authority too', async () => {
    const wheel = await deployment();
    const [real, other] = [await eksGateway(wheel.clusters.edge), await eksGateway(wheel.clusters.edge)];
    await eksCluster(wheel, wheel.name, 'us-east-1', real);
    const clusters = {};
    for (const [each, [front, name]] of Object.entries({
      real: [real, wheel.name],
      other: [other, wheel.name],
      kops: [other, 'kops'],
    })) {
      const exec = { command: 'aws-iam-authenticator', args: ['token', '-i', name] };
      clusters[each] = { kubeconfigSecret: await keep(wheel, each, kubeconfigOf(clusterAt(front), { exec })) };
    }
    await wheel.configure({ clusters });
    expect(unready((await check(wheel.deps)).clusters)).toMatchObject([
      { name: 'kops', problems: [{ reason: expect.stringMatching(/no EKS cluster kops.*allowedServers/) }] },
      { name: 'other', problems: [{ check: 'tls' }] },
    ]);
    expect(other.signers).toEqual([]);
    await wheel.configure({ clusters, settings: { allowedServers: [other.server] } });
    expect(unready((await check(wheel.deps)).clusters)).toMatchObject([{ name: 'other' }]);

    const denial = new Refused(400, 'DescribeCluster on it failed: AccessDeniedException');
    const services = async (service) => ({
      ...(await wheel.deps.services(service)),
      describe: () => Promise.reject(denial),
    });
    const unchecked = async () => (await check({ ...wheel.deps, services }, { cluster: 'real' })).clusters;
    real.signers.length = 0;
    expect(await unchecked()).toMatchObject([
      { problems: [{ reason: expect.stringMatching(/AccessDenied.*is not in settings.allowedServers/) }] },
    ]);
    expect(real.signers).toEqual([]);
    await wheel.configure({ clusters, settings: { allowedServers: [real.server] } });
    expect(await unchecked()).toMatchObject([{ state: 'ready', problems: [] }]);
  });

  test('clusters are discovered by their tags', async () => {
    const wheel = await deployment();
    const front = await eksGateway(wheel.clusters.edge);
    const { name } = wheel;
    const region = 'sa-east-1';
    const tags = { wheel: name };
    const retag = await eksCluster(wheel, `${name}-a`, region, front, { ...tags, env: 'prod', team: 'web' });
    await eksCluster(wheel, `${name}-untagged`, region, front);
    await eksCluster(wheel, `${name}-spaced`, region, front, { ...tags, env: 'not a label' });
    await eksCluster(wheel, `${name}-new`, region, undefined, tags);
    await wheel.configure({
      discover: [{ kind: 'eks', regions: [region], tags, copyLabels: ['env'] }],
      credentials: ci(wheel),
    });

    const { clusters, findings } = await wheel.run();
    expect(clusters.map((each) => [each.name, each.state, each.labels])).toEqual([
      [`${name}-a`, 'ready', { env: 'prod' }],
    ]);
    expect(await wheel.accepts((await wheel.mirror('ci', `${name}-a`)).kubeconfig)).toBe(true);
    expect(findings.map(({ reason }) => reason).sort()).toEqual([
      expect.stringContaining('env cannot be copied'),
      expect.stringContaining('no address'),
    ]);
    await retag({ wheel: 'off' });
    expect(statesOf((await wheel.run({ resync: true })).clusters)).toEqual({ [`${name}-a`]: 'removing' });
  });
});
