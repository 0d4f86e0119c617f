import { describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { MemoryEcr } from '../../../lab/integrations/ecr/memory.ts';
import { awsClientConfig } from '../../../lab/servers/aws.ts';
import { compileStored } from '../../../shared/config/compile.ts';
import { checkConfig } from '../../../shared/config/load.ts';
import { loadHistory } from '../../../shared/core/history/history.ts';
import { reconcile } from '../../../shared/core/reconcile/reconcile.ts';
import { loadStatus } from '../../../shared/core/status/load.ts';
import { storeConfiguration } from '../../../shared/features/apply/apply.ts';
import { resume, revoke, rollback, rotate } from '../../../shared/features/credentials/orders.ts';
import { rotateAll } from '../../../shared/features/leaks/emergency.ts';
import { trace } from '../../../shared/features/leaks/trace.ts';
import { needsAttention } from '../../../shared/features/monitor/attention.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { uninstall } from '../../../shared/features/uninstall/uninstall.ts';
import { aliasesOf } from '../../../shared/integrations/ecr/aliases.ts';
import { dockerConfigOf } from '../../../shared/integrations/kubernetes/secrets/docker-config-format.ts';
import { ecrClient } from '../../../shared/integrations/ecr/client.ts';
import { ecrStatements } from '../../../shared/integrations/ecr/iam.ts';
import { MINUTE } from '../../../shared/model/duration.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { inMemory } from '../../support/memory.ts';

const roleArn = 'arn:aws:iam::111122223333:role/pull';
const HOST = '111122223333.dkr.ecr.eu-west-1.invalid';
const LIVES = expect.stringMatching(/cannot revoke it, so it works until it expires at 20/);
const ECR = { credential: 'ecr' };
const configOf = (more = {}, spec = {}) => ({
  credentials: { ecr: { ecrLogin: { region: 'eu-west-1', roleArn, ...spec }, ...more } },
});

async function declared(config = configOf()) {
  const fleet = await inMemory(config);
  const ecr = new MemoryEcr(fleet.deps);
  Object.assign(fleet.deps, { services: async () => ecr, http: ecr.http });
  return { ...fleet, ecr, login: () => fleet.mirror('ecr', '@aws'), status: () => loadStatus(fleet.deps) };
}

async function running(config) {
  const fleet = await declared(config);
  await fleet.run();
  return fleet;
}

describe('a login', () => {
  test('is minted once in its lifetime, through resyncs and sweeps', async () => {
    const fleet = await declared(configOf({}, { registries: ['444455556666', '111122223333'] }));
    expect((await plan(fleet.deps)).steps).toMatchObject([
      { action: 'publish', reason: 'first value; no value of it can be revoked' },
    ]);
    expect(fleet.ecr.logins.size).toBe(0);
    await fleet.run();
    const first = await fleet.login();
    expect(first).toMatchObject({ username: 'AWS', registry: `${HOST},444455556666.dkr.ecr.eu-west-1.invalid` });
    for (let hour = 0; hour < 7; hour++) {
      await fleet.after('1h', { resync: true });
      await sweep(fleet.context, {});
    }
    expect([...fleet.ecr.logins.keys()]).toEqual([first.password]);
    await fleet.after('1h');
    expect([...fleet.ecr.logins.keys()]).toEqual([first.password, (await fleet.login()).password]);
    expect((await fleet.status()).slots).toMatchObject([
      {
        state: 'ready',
        reason: expect.stringMatching(/cannot be revoked/),
        earlier: [{ generation: first.generation }],
      },
    ]);
  });

  test('in a mirror of one field keeps its expiry when the table is lost', async () => {
    const config = configOf({ mirror: { field: 'password' } });
    const fleet = await running(config);
    const [{ expiresAt, jti }] = (await fleet.status()).slots;
    await fleet.loseTable();
    await fleet.configure(config);
    expect((await fleet.after('1h', { resync: true })).slots).toMatchObject([{ state: 'ready', expiresAt, jti }]);
    expect(fleet.ecr.logins.size).toBe(1);
  });

  test.each([
    [{ field: 'password' }, {}],
    [{}, { field: 'password' }],
  ])('stays listed, and is replaced, when the table is lost and mirror %j becomes %j', async (before, after) => {
    const fleet = await running(configOf({ mirror: before }));
    const [{ generation }] = (await fleet.status()).slots;
    await fleet.loseTable();
    await fleet.configure(configOf({ mirror: after }));
    const [slot] = (await fleet.after('1h', { resync: true })).slots;
    expect(slot).toMatchObject({ state: 'ready', earlier: [{ generation }] });
    expect(fleet.ecr.logins.size).toBe(2);
  });

  test.each([
    [401, /not published: the registry 4444.* rejects it \(401\)/],
    [403, /not published: the registry 4444.* denies it \(403\)/],
    [502, /answered 502 to a login/],
  ])('is not published if one of its registries answers %i', async (status, reason) => {
    const fleet = await declared(configOf({}, { registries: ['444455556666'] }));
    fleet.ecr.answers.set('444455556666.dkr.ecr.eu-west-1.invalid', status);
    expect((await fleet.run()).slots).toMatchObject([{ state: 'failing', reason: expect.stringMatching(reason) }]);
    await expect(fleet.login()).rejects.toThrow();
  });

  test('can be rolled back to', async () => {
    const fleet = await running();
    const { password } = await fleet.login();
    await rotate(fleet.context, ECR);
    expect((await rollback(fleet.context, ECR)).state).toBe('done');
    expect((await fleet.login()).password).toBe(password);
  });
});

describe('a login with no role', () => {
  const config = configOf({}, { roleArn: undefined });

  test('is not minted where there is no stack: run and plan say to name a role', async () => {
    const fleet = await declared(config);
    const reason = expect.stringMatching(/rights of this process. Set ecrLogin.roleArn/);
    expect((await plan(fleet.deps)).steps).toMatchObject([{ action: 'fail', reason }]);
    expect((await fleet.run()).slots).toMatchObject([{ state: 'failing', reason }]);
    expect(await rotate(fleet.context, ECR)).toMatchObject({ state: 'failing' });
    expect(fleet.ecr.logins.size).toBe(0);
  });

  test("is left to the stack's function by run and rotate, and refused by serve", async () => {
    const fleet = await declared({});
    const { deps, ecr } = fleet;
    const { document } = checkConfig({ version: 1, ...config }, 'test', kinds);
    await storeConfiguration(deps, { document, by: 'stack' }, 'test');
    const tick = (inStack) => {
      deps.clock.advance(MINUTE);
      return reconcile({ ...deps, inStack }, '@aws', deps.clock.now() + MINUTE);
    };
    expect((await plan(deps, document)).steps).toMatchObject([{ action: 'publish' }]);
    const reason = expect.stringMatching(/the stack mints it/);
    expect([(await fleet.run()).slots, ecr.logins.size]).toMatchObject([[{ state: 'pending', reason }], 0]);
    expect([(await tick(true)).status.slots, ecr.logins.size]).toMatchObject([[{ state: 'ready' }], 1]);

    expect([await rotate(fleet.context, ECR), ecr.logins.size]).toMatchObject([{ state: 'pending' }, 1]);
    expect([(await tick(false)).status.slots, ecr.logins.size]).toMatchObject([[{ state: 'failing' }], 1]);
    expect([(await tick(true)).status.slots, ecr.logins.size]).toMatchObject([[{ state: 'ready' }], 2]);
  });
});

describe('that it cannot be revoked is said by', () => {
  test('rotate --revoke-now, status, plan and history, until it has expired', async () => {
    const fleet = await running();
    const { generation, password, expiresAt } = await fleet.login();
    await fleet.after('1h');
    const answer = await rotate(fleet.context, { ...ECR, revokeNow: true });
    expect(answer).toMatchObject({ state: 'failing', outcomes: [{ outcome: 'owed', reason: LIVES }] });
    expect((await fleet.login()).password).not.toBe(password);
    const status = await fleet.after('1h', { resync: true });
    expect(status.owed).toMatchObject([{ generation, expiresAt, state: 'pending', reason: LIVES }]);
    expect([status.owed[0].reason.includes('cluster'), needsAttention(status)]).toEqual([false, false]);
    expect((await plan(fleet.deps)).steps).toMatchObject([{ action: 'wait', generation, reason: LIVES }]);
    expect((await fleet.after('11h', { resync: true })).owed).toEqual([]);
    const events = (await loadHistory(fleet.deps, 0)).filter((event) => event.generation === generation);
    expect(events).toMatchObject([{ action: 'minted' }, { action: 'irrevocable', actor: 'test', reason: LIVES }]);
  });

  test.each([403, 502])('rotate --all --revoke-now, even if the registry then answers %i', async (status) => {
    const fleet = await running();
    const { password } = await fleet.login();
    fleet.deps.http = async (request) =>
      request.headers.authorization.endsWith(btoa(`AWS:${password}`)) ? { status, body: '' } : fleet.ecr.http(request);
    expect(await rotateAll(fleet.context, { revokeNow: true })).toMatchObject({
      state: 'failing',
      dead: [],
      notYet: [{ credential: 'ecr', reason: LIVES }],
    });
  });

  test('revoke, which names the last expiry', async () => {
    const fleet = await running();
    await fleet.after('9h');
    const { expiresAt } = await fleet.login();
    const { state, outcomes } = await revoke(fleet.context, ECR);
    expect([state, outcomes]).toMatchObject([
      'failing',
      [{ outcome: 'owed', reason: expect.stringContaining(expiresAt) }],
    ]);
    expect((await fleet.status()).slots).toMatchObject([
      { state: 'paused', reason: expect.stringMatching(/^its values cannot be revoked, and work until they expire/) },
    ]);
    expect((await rotateAll(fleet.context, { revokeNow: true })).notYet).toMatchObject([{ reason: LIVES }]);
    expect((await resume(fleet.context, ECR)).state).toBe('done');
    expect([fleet.ecr.logins.size, (await fleet.status()).owed.length]).toEqual([3, 2]);
  });

  test('trace, which finds it in a pull Secret', async () => {
    const fleet = await running();
    const { generation, password } = await fleet.login();
    const dockerConfig = JSON.stringify({ auths: { [HOST]: { auth: btoa(`AWS:${password}`) } } });
    const value = `data:\n  .dockerconfigjson: ${btoa(dockerConfig)}\n`;
    const found = { found: true, generation, accepted: true, irrevocable: true };
    expect(await trace(fleet.context, { value })).toMatchObject({ ...found, current: true });
    expect(await trace(fleet.context, { id: generation })).toMatchObject(found);
    expect(await trace(fleet.context, { value: password.slice(0, -8) })).toMatchObject({ found: false });
    expect(await trace(fleet.context, { value, revoke: true })).toMatchObject({
      ...found,
      revoked: false,
      reason: LIVES,
      replacedBy: (await fleet.status()).slots[0].generation,
    });
    await fleet.after('13h');
    expect(await trace(fleet.context, { value })).toMatchObject({ accepted: false, reason: 'it has expired' });
  });

  test('the removal of its credential', async () => {
    const fleet = await running();
    const { generation } = await fleet.login();
    await fleet.configure({});
    await fleet.run();
    expect((await plan(fleet.deps)).steps[0].objects).toMatchObject([
      { action: 'delete', kind: 'Mirror' },
      { action: 'keep', name: generation, detail: LIVES },
    ]);
    await fleet.after('2h');
    await sweep(fleet.context, {});
    expect((await fleet.status()).owed).toMatchObject([{ generation, reason: LIVES }]);
    expect(await fleet.after('11h')).toMatchObject({ owed: [], slots: [] });
  });

  test.each([false, true])('uninstall, which ends once it has expired or is given up (%s)', async (abandon) => {
    const fleet = await running();
    const { generation } = await fleet.login();
    await fleet.after('9h');
    const last = await fleet.login();
    const confirm = async () => true;
    const first = await uninstall(fleet.context, { confirm });
    expect(first).toMatchObject({
      state: 'unfinished',
      unfinished: [{ cluster: '@aws', reason: expect.stringContaining(`expires at ${last.expiresAt}`) }],
    });
    expect(first.steps.find(({ kind }) => kind === 'credential')).toMatchObject({ action: 'keep', detail: LIVES });
    if (!abandon) fleet.deps.clock.advance(13 * 3_600_000);
    expect((await uninstall(fleet.context, { confirm, abandon })).state).toBe('done');
    expect(await fleet.status()).toMatchObject({ slots: [], owed: [] });
    const givenUp = (await loadHistory(fleet.deps, 0)).filter(({ action }) => action === 'abandoned');
    expect(givenUp).toMatchObject(abandon ? [{ generation, reason: LIVES }, { generation: last.generation }] : []);
  });
});

describe('the configuration', () => {
  const check = (config) => checkConfig({ version: 1, ...config }, 'test', kinds);

  test.each([
    [{ ttl: '1h' }, {}, /lasts 12h whatever is asked/],
    [{ renewAt: '13h' }, {}, /would expire first/],
    [{ overlap: '1h' }, {}, /cannot be revoked/],
    [{ clusters: '*' }, {}, /in no cluster/],
    [{}, { registries: ['4444-5555-6666'] }, /not an AWS account id/],
  ])('refuses %j %j', (more, spec, message) => {
    expect(() => check(configOf(more, spec))).toThrow(message);
  });

  test('needs IAM to pull from its registries and no more, or just to assume its role', () => {
    const arn = ({ service, region, account = 'HOME', resource }) => `${service}:${region}:${account}:${resource}`;
    const of = (config) => ecrStatements(compileStored({ version: 1, ...config }, kinds), arn);
    expect(of({})).toEqual([]);
    expect(of(configOf())).toEqual([{ actions: ['sts:AssumeRole'], resources: ['arn:aws:iam::*:role/pull'] }]);
    expect(of(configOf({}, { roleArn: undefined, registries: ['444455556666'] }))).toEqual([
      { actions: ['ecr:GetAuthorizationToken'], resources: ['*'] },
      {
        actions: [
          'ecr:BatchCheckLayerAvailability',
          'ecr:BatchGetImage',
          'ecr:BatchImportUpstreamImage',
          'ecr:GetDownloadUrlForLayer',
        ],
        resources: ['ecr:eu-west-1:HOME:repository/*', 'ecr:eu-west-1:444455556666:repository/*'],
      },
    ]);
  });
});

test("a registry's host has its partition's domain", () => {
  const { hostOf } = ecrClient({});
  expect(['us-gov-west-1', 'cn-north-1'].map((region) => hostOf('111122223333', region))).toEqual([
    '111122223333.dkr.ecr.us-gov-west-1.amazonaws.com',
    '111122223333.dkr.ecr.cn-north-1.amazonaws.com.cn',
  ]);
});

test.each([
  [undefined, /GetAuthorizationToken in eu-west-1 failed.* Allow this identity ecr:GetAuthorizationToken/],
  [roleArn, /AssumeRole on arn:.*role\/pull failed.* Let that role trust this identity/],
])("AWS's refusal names the right that is missing, with the role %s", async (role, message) => {
  const server = createServer((request, reply) => {
    const sts = '<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.</Message></Error></ErrorResponse>';
    const ecr = JSON.stringify({ __type: 'AccessDeniedException', message: 'No.' });
    reply.writeHead(400).end(request.headers['x-amz-target'] ? ecr : sts);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = ecrClient({ aws: awsClientConfig(`http://127.0.0.1:${server.address().port}`, 'LAB') });
  const login = client.login({ region: 'eu-west-1', roleArn: role });
  await expect(login.finally(() => server.close().closeAllConnections())).rejects.toThrow(message);
});

test.each([
  [
    'us-east-1.amazonaws.com',
    ['dkr-ecr.us-east-1.on.aws', 'dkr.ecr-fips.us-east-1.amazonaws.com', 'dkr-ecr-fips.us-east-1.on.aws'],
  ],
  ['eu-west-1.amazonaws.com', ['dkr-ecr.eu-west-1.on.aws']],
  ['cn-north-1.amazonaws.com.cn', ['dkr-ecr.cn-north-1.on.amazonwebservices.com.cn']],
  ['us-iso-east-1.c2s.ic.gov', []],
])('a pull Secret for %s names its dual-stack and FIPS hosts', (domain, others) => {
  const registry = `111122223333.dkr.ecr.${domain}`;
  const fields = { username: 'AWS', password: 'p', registry, registryAliases: aliasesOf(registry).join() };
  const hosts = [registry, ...others.map((host) => `111122223333.${host}`)];
  expect(Object.keys(JSON.parse(dockerConfigOf(fields)).auths)).toEqual(hosts);
});
