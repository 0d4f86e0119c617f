import { expect, test } from '@jest/globals';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { secretsManager } from '../../shared/adapters/aws/secrets.ts';
import { access } from '../../shared/features/access/access.ts';
import { isRefused } from '../../shared/model/errors.ts';
import { CLUSTER_ROLE, ROLE_BINDING, SECRET, secretFields } from '../../shared/model/kube.ts';
import { whoIs } from '../../shared/ports/services/kube.ts';
import { legacyTokenSecret } from '../support/argo-cd.ts';
import { listen } from '../support/fronts.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const ROLE = { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' };

async function withAccount() {
  const wheel = await deployment({ register: ['edge'] });
  const { namespace } = wheel;
  const { edge } = wheel.clusters;
  await wheel.configure({
    credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } },
  });
  await wheel.run();
  let roles = 0;
  const grant = async (subject, verbs, resourceNames?) => {
    const metadata = { namespace, name: `r${roles++}` };
    await edge.kube.create(ROLE, {
      metadata,
      rules: [{ apiGroups: [''], resources: ['secrets'], verbs, resourceNames }],
    });
    const subjects = [typeof subject === 'string' ? { kind: 'User', name: subject } : subject];
    await edge.kube.create(ROLE_BINDING, { metadata, roleRef: { kind: 'Role', name: metadata.name }, subjects });
  };
  const granted = async () => {
    const { readers, complete } = await access(wheel.deps, { credential: 'ci' });
    expect(complete).toBe(true);
    return readers.filter(({ through }) => /RoleBinding r\d/.test(through));
  };
  return { ...wheel, edge, grant, granted };
}

describeLab('access lists as able to mint', () => {
  test('exactly those who can have the cluster fill a Secret with a token, and then read it', async () => {
    const { namespace, edge, deps, grant, granted } = await withAccount();
    const rights = {
      both: [[['create', 'get']]],
      apart: [[['create']], [['list']]],
      named: [[['create']], [['get'], ['named']]],
      patcher: [[['create', 'patch']]],
      applier: [[['create', 'patch'], ['applier']]],
      creator: [[['create']]],
      reader: [[['get', 'list', 'patch']]],
      'named-creator': [[['create', 'get'], ['named-creator']]],
    };
    for (const [user, rules] of Object.entries(rights)) for (const rule of rules) await grant(user, ...rule);

    /** The user tries each way that there is, on a Secret of their own name. */
    const getsToken = async (name) => {
      const kube = await deps.dial((await edge.certificate(name)).login, new AbortController().signal);
      const unlessForbidden = (call) =>
        call.catch((error) => {
          if (!isRefused(error, 403)) throw error;
        });
      const [manifest, ref] = [legacyTokenSecret(namespace, 'ci', name), { namespace, name }];
      if (!(
        (await unlessForbidden(kube.create(SECRET, manifest))) ?? (await unlessForbidden(kube.apply(SECRET, manifest)))
      ))
        return false;
      await eventually(async () => 'token' in secretFields(await edge.kube.get(SECRET, ref)));
      const secret =
        (await unlessForbidden(kube.get(SECRET, ref))) ??
        (await unlessForbidden(kube.patch(SECRET, ref, {}))) ??
        (await unlessForbidden(kube.list(SECRET, { namespace })))?.find(({ metadata }) => metadata.name === name);
      const bearer = secret && (await eventually(() => whoIs(edge.kube.as(secretFields(secret).token))));
      await edge.kube.delete(SECRET, (await edge.kube.get(SECRET, ref)).metadata);
      return bearer === `system:serviceaccount:${namespace}:ci`;
    };
    const listed = await granted();
    const minters = [];
    for (const user of Object.keys(rights).sort()) if (await getsToken(user)) minters.push(user);
    expect(minters).toEqual(['apart', 'applier', 'both', 'named', 'patcher']);
    expect(listed.map(({ subject, can }) => `${subject} ${can}`)).toEqual(minters.map((user) => `${user} mint`));
    expect(listed[0]).toMatchObject({
      namespace,
      verbs: ['create', 'list'],
      on: `secrets ${namespace}/*`,
      through: 'RoleBinding r1 to Role r1 and RoleBinding r2 to Role r2',
    });
  });

  test('an account that has one half through a group that it is always in', async () => {
    const { grant, granted } = await withAccount();
    await grant({ kind: 'Group', name: 'system:serviceaccounts:web' }, ['get']);
    for (const namespace of ['web', 'db']) await grant({ kind: 'ServiceAccount', namespace, name: 'job' }, ['create']);
    expect(await granted()).toMatchObject([{ subject: 'system:serviceaccount:web:job', can: 'mint' }]);
  });

  test("the readers of the account's legacy token, and not those of another account's", async () => {
    const { namespace, edge, grant, granted } = await withAccount();
    await eventually(() => edge.kubectl(['get', 'serviceaccount', 'default', '-n', namespace]));
    for (const account of ['ci', 'default']) {
      await edge.kube.create(SECRET, legacyTokenSecret(namespace, account, `${account}-token`));
      await grant(`reads-${account}`, ['get'], [`${account}-token`]);
    }
    expect(await granted()).toMatchObject([
      { subject: 'reads-ci', can: 'mint', verbs: ['get'], on: `secrets ${namespace}/ci-token` },
    ]);
  });
});

describeLab('access', () => {
  test('lists the accounts that a secret is replicated to or from', async () => {
    const { deps, aws } = await withAccount();
    const arnIn = (account) => `arn:aws:secretsmanager:us-east-1:${account}:secret:copy-AbCdEf`;
    // A stand-in, since moto knows no such replicas. The SDK and the adapter are the real ones.
    const server = createServer(async (request, reply) => {
      const { SecretId } = JSON.parse(await text(request));
      const secret = {
        ARN: arnIn('123456789012'),
        Name: SecretId,
        CrossAccountReplicas: [{ ReplicaSecretARN: arnIn('111122223333'), ReplicationStatus: 'InSync' }],
        CrossAccountPrimary: { PrimarySecretARN: arnIn('444455556666'), ReplicationStatus: 'Detached' },
      };
      reply.writeHead(200, { 'content-type': 'application/x-amz-json-1.1' }).end(JSON.stringify(secret));
    });
    const standIn = secretsManager('us-east-1', {
      ...aws,
      endpoint: `http://127.0.0.1:${(await listen(server)).port}`,
    });
    const secrets = { ...deps.secrets, describe: standIn.describe, getPolicy: standIn.getPolicy };
    const { readers } = await access({ ...deps, secrets }, { credential: 'ci' });
    const holder = (account, through) => ({
      subject: `arn:aws:iam::${account}:root`,
      can: 'read',
      on: `secret ${arnIn(account)}`,
      through: expect.stringMatching(through),
    });
    expect(readers.filter(({ via }) => via === 'iam')).toMatchObject([
      holder('111122223333', /cross-account replica .*InSync/),
      holder('444455556666', /cross-account primary .*Detached/),
    ]);
  });
});
