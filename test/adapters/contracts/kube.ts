import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { MemoryWorld } from '../../../lab/memory/world.ts';
import { HOUR } from '../../../shared/model/duration.ts';
import { Unreachable } from '../../../shared/model/errors.ts';
import {
  ACCESS_REVIEW,
  CLUSTER_ROLE,
  NAMESPACE,
  ROLE_BINDING,
  SECRET,
  SELF_REVIEW,
  SERVICE_ACCOUNT,
  TOKEN_REVIEW,
} from '../../../shared/model/kube.ts';
import { contract } from '../../support/contract.ts';
import { deployment, eventually } from '../../support/lab.ts';

const status = (code) => ({ name: 'Refused', status: code });

const sides = {
  twin() {
    const deps = new MemoryWorld();
    const cluster = Object.assign(deps.addCluster('capped'), { longestToken: HOUR, enforcesRights: true });
    const down = Object.assign(deps.addCluster('down'), { down: true });
    return {
      kube: cluster.kube(cluster.adminToken),
      token: cluster.adminToken,
      down: down.kube(down.adminToken),
      namespace: 'default',
      clock: deps.clock,
    };
  },
  async real() {
    const { clusters, namespace, deps } = await deployment();
    const down = await deps.dial((await clusters.capped.proxy('refuse')).login, new AbortController().signal);
    return { kube: clusters.capped.kube, token: clusters.capped.login.token, down, namespace, clock: deps.clock };
  },
};

export const kubeContract = contract('a cluster', sides, (it) => {
  const ref = () => ({ namespace: it.namespace, name: `x-${randomUUID()}` });
  const make = (resource, { metadata, ...rest } = {}) =>
    it.kube.create(resource, { metadata: { ...ref(), ...metadata }, ...rest });
  const refOf = ({ metadata: { namespace, name } }) => ({ namespace, name });
  const request = (account, spec = {}) =>
    it.kube.ask(
      SERVICE_ACCOUNT,
      { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec },
      { ...refOf(account), subresource: 'token' },
    );
  const boundTo = ({ metadata: { name, uid } }) => ({
    boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name, uid },
  });
  const whoIs = (token) => it.kube.as(token).ask(SELF_REVIEW, {});

  test('stores an object once, in a namespace that exists', async () => {
    const secret = await make(SECRET, { data: { key: 'dmFsdWU=' } });
    expect(secret).toMatchObject({ apiVersion: 'v1', kind: 'Secret', type: 'Opaque', data: { key: 'dmFsdWU=' } });
    expect(await it.kube.get(SECRET, refOf(secret))).toEqual(secret);
    expect(await it.kube.get(SECRET, ref())).toBeUndefined();
    await expect(make(SECRET, { metadata: refOf(secret) })).rejects.toMatchObject(status(409));
    await expect(make(SECRET, { metadata: { namespace: 'absent' } })).rejects.toMatchObject(status(404));
  });

  test.each([
    ['a name in capitals', { metadata: { name: 'Upper' } }],
    ['a name over 253 characters', { metadata: { name: 'x'.repeat(254) } }],
    ['a label value over 63 characters', { metadata: { labels: { key: 'x'.repeat(64) } } }],
    ['a label value with an @', { metadata: { labels: { key: '@access' } } }],
    ['a label key with two slashes', { metadata: { labels: { 'a/b/c': 'x' } } }],
    ['annotations over 256 KiB', { metadata: { annotations: { key: 'x'.repeat(256 * 1024) } } }],
    ['a data key with a slash', { data: { 'a/b': '' } }],
    ['data over 1 MiB', { data: { key: Buffer.alloc(1024 * 1024 + 1).toString('base64') } }],
    ['a TLS Secret with no key', { type: 'kubernetes.io/tls', data: { 'tls.crt': '' } }],
  ])('refuses %s', async (_, fault) => {
    await expect(make(SECRET, fault)).rejects.toMatchObject(status(422));
  });

  test('lets an account do what a role that is bound to it allows, while that role exists', async () => {
    const [account, secret, other] = [await make(SERVICE_ACCOUNT), await make(SECRET), await make(SECRET)];
    const kube = it.kube.as((await request(account)).status.token);
    const { name } = ref();
    await make(ROLE_BINDING, {
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', ...refOf(account) }],
    });
    await expect(kube.get(SECRET, refOf(secret))).rejects.toMatchObject(status(403));

    const rules = [
      { apiGroups: [''], resources: ['secrets'], verbs: ['get'], resourceNames: [secret.metadata.name] },
      { apiGroups: [''], resources: ['secrets'], verbs: ['patch'] },
    ];
    const role = await it.kube.create(CLUSTER_ROLE, { metadata: { name }, rules });
    await eventually(async () => expect(await kube.get(SECRET, refOf(secret))).toEqual(secret));
    await kube.apply(SECRET, { metadata: { ...refOf(other), labels: { applied: 'yes' } } });
    for (const refused of [
      () => kube.get(SECRET, refOf(other)),
      () => kube.get(SECRET, { ...refOf(secret), namespace: 'kube-system' }),
      () => kube.list(SECRET, { namespace: it.namespace }),
      () => kube.apply(SECRET, { metadata: ref() }),
      () => kube.delete(SECRET, secret.metadata),
    ])
      await expect(refused()).rejects.toMatchObject(status(403));
    const may = async (verb) => {
      const resourceAttributes = { verb, resource: 'secrets', namespace: it.namespace };
      return (await kube.ask(ACCESS_REVIEW, { spec: { resourceAttributes } })).status.allowed;
    };
    expect([await may('patch'), await may('delete')]).toEqual([true, false]);

    await it.kube.delete(CLUSTER_ROLE, role.metadata);
    await eventually(() => expect(kube.get(SECRET, refOf(secret))).rejects.toMatchObject(status(403)));
  });

  test('lists by label and by field, in the order of names', async () => {
    const batch = randomUUID();
    await make(SECRET, { metadata: { name: `b-${batch}`, labels: { batch } }, type: 'example.com/kind' });
    await make(SECRET, { metadata: { name: `a-${batch}`, labels: { batch, extra: 'yes' } } });
    const initials = async (options) =>
      (await it.kube.list(SECRET, { labelSelector: `batch=${batch}`, ...options })).map(
        ({ metadata }) => metadata.name[0],
      );
    expect(await initials()).toEqual(['a', 'b']);
    expect(await initials({ labelSelector: `batch in (${batch}),!extra` })).toEqual(['b']);
    expect(await initials({ fieldSelector: 'type=Opaque' })).toEqual(['a']);
    expect(await initials({ fieldSelector: `type!=Opaque,metadata.name=b-${batch}` })).toEqual(['b']);
    expect(await initials({ namespace: 'absent' })).toEqual([]);
  });

  test('lists on past a page of 500', async () => {
    const { metadata } = await it.kube.create(NAMESPACE, { metadata: { name: ref().name } });
    const namespace = metadata.name;
    await pMap(Array(501).keys(), () => make(SECRET, { metadata: { namespace } }), { concurrency: 16 });
    expect(await it.kube.list(SECRET, { namespace })).toHaveLength(501);
    await it.kube.delete(NAMESPACE, metadata);
  });

  test("applies: drops what it no longer sets, keeps others' keys, and writes nothing for no change", async () => {
    const metadata = ref();
    await it.kube.apply(SECRET, { metadata: { ...metadata, labels: { old: 'x' } }, data: { a: 'YQ==', b: 'Yg==' } });
    await it.kube.patch(SECRET, metadata, { data: { theirs: 'dA==' } });
    const applied = await it.kube.apply(SECRET, { metadata, data: { a: 'Yw==' } });
    expect([applied.data, applied.metadata.labels]).toEqual([{ a: 'Yw==', theirs: 'dA==' }, undefined]);
    const again = await it.kube.apply(SECRET, { metadata, data: { a: 'Yw==' } });
    expect(again.metadata.resourceVersion).toBe(applied.metadata.resourceVersion);
  });

  test('refuses a write or a delete that names a past version', async () => {
    const secret = await make(SECRET, { metadata: { labels: { gone: 'x', kept: 'x' } } });
    const { resourceVersion } = secret.metadata;
    const patched = await it.kube.patch(SECRET, refOf(secret), {
      metadata: { resourceVersion, labels: { gone: null } },
    });
    expect(patched.metadata.labels).toEqual({ kept: 'x' });
    const stale = { metadata: { ...refOf(secret), resourceVersion }, data: { key: '' } };
    await expect(it.kube.patch(SECRET, refOf(secret), stale)).rejects.toMatchObject(status(409));
    await expect(it.kube.apply(SECRET, stale)).rejects.toMatchObject(status(409));
    await expect(it.kube.delete(SECRET, secret.metadata, resourceVersion)).rejects.toMatchObject(status(409));
    await expect(it.kube.patch(SECRET, ref(), {})).rejects.toMatchObject(status(404));
  });

  test("never changes a Secret's type, immutable data, or a binding's role", async () => {
    const secret = refOf(await make(SECRET, { immutable: true, data: { key: 'YQ==' } }));
    for (const patch of [{ type: 'example.com/kind' }, { data: { key: 'Yg==' } }, { immutable: false }])
      await expect(it.kube.patch(SECRET, secret, patch)).rejects.toMatchObject(status(422));
    await it.kube.patch(SECRET, secret, { metadata: { labels: { still: 'free' } } });
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' };
    const binding = refOf(await make(ROLE_BINDING, { metadata: { name: `With:${randomUUID()}` }, roleRef }));
    await expect(it.kube.patch(ROLE_BINDING, binding, { roleRef: { name: 'edit' } })).rejects.toMatchObject(
      status(422),
    );
  });

  test('deletes one incarnation and not the next', async () => {
    const first = await make(SECRET);
    await it.kube.delete(SECRET, first.metadata);
    await it.kube.delete(SECRET, first.metadata);
    const second = await make(SECRET, { metadata: refOf(first) });
    await it.kube.delete(SECRET, first.metadata);
    await it.kube.delete(SECRET, first.metadata, first.metadata.resourceVersion);
    expect(await it.kube.get(SECRET, refOf(first))).toEqual(second);
  });

  test('answers a dry run as it would the write, and stores nothing', async () => {
    const dry = it.kube.dryRun();
    const data = { key: 'Yg==' };
    for (const write of ['create', 'apply']) {
      const metadata = ref();
      expect(await dry[write](SECRET, { metadata, data })).toMatchObject({ metadata, data, type: 'Opaque' });
      expect(await it.kube.get(SECRET, metadata)).toBeUndefined();
    }
    const secret = await make(SECRET, { data: { key: 'YQ==' } });
    expect(await dry.apply(SECRET, { metadata: refOf(secret), data })).toMatchObject({ data });
    expect(await dry.patch(SECRET, refOf(secret), { data })).toMatchObject({ data });
    await dry.delete(SECRET, secret.metadata);
    expect(await dry.get(SECRET, refOf(secret))).toEqual(secret);
  });

  test('refuses in a dry run what it would refuse', async () => {
    const dry = it.kube.dryRun();
    const secret = await make(SECRET, { immutable: true });
    const create = (metadata) => dry.create(SECRET, { metadata: { ...ref(), ...metadata } });
    await expect(create(refOf(secret))).rejects.toMatchObject(status(409));
    await expect(create({ namespace: 'absent' })).rejects.toMatchObject(status(404));
    await expect(create({ name: 'Upper' })).rejects.toMatchObject(status(422));
    await expect(dry.patch(SECRET, refOf(secret), { data: { key: 'YQ==' } })).rejects.toMatchObject(status(422));
    await expect(dry.patch(SECRET, ref(), {})).rejects.toMatchObject(status(404));
    await expect(dry.delete(SECRET, secret.metadata, '999999999')).rejects.toMatchObject(status(409));
  });

  test('stays a dry run under another token', async () => {
    const metadata = ref();
    await it.kube.dryRun().as(it.token).create(SECRET, { metadata });
    expect(await it.kube.get(SECRET, metadata)).toBeUndefined();
  });

  test('waits for finalizers, and then collects dependants', async () => {
    const owner = await make(SECRET, { metadata: { finalizers: ['example.com/hold'] } });
    const { name, uid } = owner.metadata;
    const owned = await make(SECRET, {
      metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'Secret', name, uid }] },
    });
    await it.kube.delete(SECRET, owner.metadata);
    expect((await it.kube.get(SECRET, refOf(owner))).metadata.deletionTimestamp).toBeTruthy();
    const more = { metadata: { finalizers: ['example.com/hold', 'example.com/late'] } };
    await expect(it.kube.patch(SECRET, refOf(owner), more)).rejects.toMatchObject(status(422));
    await it.kube.patch(SECRET, refOf(owner), { metadata: { finalizers: null } });
    await eventually(async () => expect(await it.kube.get(SECRET, refOf(owned))).toBeUndefined());
  });

  test('issues a token that names its account, shortened to the cap without a word', async () => {
    const account = await make(SERVICE_ACCOUNT);
    const { token, expirationTimestamp } = (await request(account, { expirationSeconds: 86_400 })).status;
    expect(Math.round((Date.parse(expirationTimestamp) - it.clock.now()) / HOUR)).toBe(1);
    expect((await whoIs(token)).status.userInfo.username).toBe(
      `system:serviceaccount:${it.namespace}:${account.metadata.name}`,
    );
  });

  test('refuses a token that is too short, for no account, or bound to a Secret that is not there', async () => {
    const [account, anchor] = [await make(SERVICE_ACCOUNT), await make(SECRET)];
    const other = { metadata: { ...anchor.metadata, uid: randomUUID() } };
    await expect(request(account, { expirationSeconds: 599 })).rejects.toMatchObject(status(422));
    await expect(request({ metadata: ref() })).rejects.toMatchObject(status(404));
    await expect(request(account, boundTo({ metadata: { ...ref(), uid: randomUUID() } }))).rejects.toMatchObject(
      status(404),
    );
    await expect(request(account, boundTo(other))).rejects.toMatchObject(status(409));
  });

  test('knows a token for another audience only by review', async () => {
    const account = await make(SERVICE_ACCOUNT);
    const { token } = (await request(account, { audiences: ['vault'] })).status;
    const review = async (audiences) => (await it.kube.ask(TOKEN_REVIEW, { spec: { token, audiences } })).status;
    await expect(whoIs(token)).rejects.toMatchObject(status(401));
    expect(await review(['vault', 'other'])).toMatchObject({
      authenticated: true,
      audiences: ['vault'],
      user: { username: `system:serviceaccount:${it.namespace}:${account.metadata.name}` },
    });
    // The field is left out, never false.
    expect((await review(['other'])).authenticated).toBeUndefined();
  });

  test('rejects a token once its Secret or its account is gone', async () => {
    const [kept, lost, anchor] = [await make(SERVICE_ACCOUNT), await make(SERVICE_ACCOUNT), await make(SECRET)];
    const replies = [await request(kept, boundTo(anchor)), await request(lost)];
    await it.kube.delete(SECRET, anchor.metadata);
    await it.kube.delete(SERVICE_ACCOUNT, lost.metadata);
    await make(SERVICE_ACCOUNT, { metadata: refOf(lost) });
    await Promise.all(
      replies.map((reply) => eventually(() => expect(whoIs(reply.status.token)).rejects.toMatchObject(status(401)))),
    );
  });

  test('is unreachable, and not empty, when it is down', async () => {
    await expect(it.down.get(NAMESPACE, { name: 'default' })).rejects.toThrow(Unreachable);
    await expect(it.down.list(SECRET)).rejects.toThrow(Unreachable);
  });
});
