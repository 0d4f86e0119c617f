import { DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { CreateSecretCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, test } from '@jest/globals';
import { run } from '../../shared/features/apply/run.ts';
import { pause, rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR, MINUTE } from '../../shared/model/duration.ts';
import { SECRET, SERVICE_ACCOUNT, TOKEN_REVIEW } from '../../shared/model/kube.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const credential = 'ci';

function token(wheel, extra = {}, account = {}) {
  return {
    clusters: '*',
    serviceAccountToken: { namespace: wheel.namespace, name: 'ci', create: true, ...account },
    ...extra,
  };
}

async function generationsIn(wheel, cluster = 'hub'): Promise<string[]> {
  const anchors = await wheel.clusters[cluster].kube.list(SECRET, { namespace: wheel.namespace });
  return anchors.map(({ metadata }) => metadata.annotations['tokenwheel.dev/generation']).sort();
}

/** No token lasts under ten minutes, so tokenwheel's clock is put forward. The servers keep theirs. */
function later({ context }, offset: number) {
  return { ...context, deps: { ...context.deps, clock: { ...context.deps.clock, now: () => Date.now() + offset } } };
}

describeLab('service-account tokens on real API servers', () => {
  test('asked for 48 hours and granted one, it mints once and renews inside that hour', async () => {
    const wheel = await deployment({ register: ['capped'] });
    await wheel.configure({ credentials: { ci: token(wheel, { ttl: '48h' }) } });
    const [slot] = (await wheel.run()).slots;
    expect((Date.parse(slot.expiresAt) - Date.parse(slot.issuedAt)) / HOUR).toBeCloseTo(1, 1);
    await wheel.run({ resync: true });
    await run(later(wheel, 35 * MINUTE));
    expect(await generationsIn(wheel, 'capped')).toEqual([slot.generation]);
    await run(later(wheel, 41 * MINUTE));
    const renewed = await wheel.mirror(credential);
    expect(renewed.generation).not.toBe(slot.generation);
    expect(await wheel.accepts(renewed.kubeconfig)).toBe(true);
  });

  test('a token for another audience is verified and minted once', async () => {
    const wheel = await deployment({ register: ['hub'] });
    await wheel.configure({ credentials: { ci: token(wheel, {}, { audiences: ['vault'] }) } });
    await wheel.run();
    expect((await sweep(wheel.context)).status.slots).toMatchObject([{ state: 'ready' }]);
    const mirror = await wheel.mirror(credential);
    expect(await generationsIn(wheel)).toEqual([mirror.generation]);
    expect(await wheel.accepts(mirror.kubeconfig)).toBe(false);
    const review = await wheel.clusters.hub.kube.ask(TOKEN_REVIEW, {
      spec: { token: mirror.token, audiences: ['vault'] },
    });
    expect(review).toMatchObject({ status: { authenticated: true } });
  });

  test('both tokens work during the overlap; afterwards the old one gets 401', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const bindings = [{ clusterRole: 'view', namespaces: [wheel.namespace] }];
    await wheel.configure({ credentials: { ci: token(wheel, { overlap: '10m' }, { bindings }) } });
    await wheel.run();
    const old = await wheel.mirror(credential);
    const rotated = await wheel.cli(['rotate', credential, '--json']);
    const fresh = await wheel.mirror(credential);
    expect(rotated).toMatchObject({ code: 0, json: { state: 'done', slots: [{ generation: fresh.generation }] } });
    await run(later(wheel, 9 * MINUTE), { resync: true });
    expect([await wheel.accepts(old.kubeconfig), await wheel.accepts(fresh.kubeconfig)]).toEqual([true, true]);
    await run(later(wheel, 10 * MINUTE));
    await eventually(async () => expect(await wheel.accepts(old.kubeconfig)).toBe(false));
    const { stdout } = await wheel.cli(['get', credential, '--field', 'kubeconfig']);
    expect(
      await wheel.clusters.hub.kubectl(['--kubeconfig', wheel.file('k', stdout), 'get', 'sa', 'ci', '-o', 'name']),
    ).toContain('ci');
  });

  test('with no overlap, the sweep deletes the anchors of expired generations only, whatever maxRemovals', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const settings = { maxRemovals: 0 };
    await wheel.configure({ settings, credentials: { ci: token(wheel, { ttl: '10m' }) } });
    await wheel.run();
    await rotate(wheel.context, { credential });
    await wheel.configure({ settings, credentials: { ci: token(wheel, { ttl: '24h' }) } });
    const [earlier] = (await wheel.run()).slots;
    const [current] = (await rotate(wheel.context, { credential })).slots;
    await sweep(wheel.context);
    await run(later(wheel, 11 * MINUTE), { resync: true });
    expect(await generationsIn(wheel)).toHaveLength(4);
    expect((await sweep(later(wheel, 11 * MINUTE))).status.heldRemovals).toBe(0);
    expect(await generationsIn(wheel)).toEqual([earlier.generation, current.generation].sort());
  });

  test('a deleted anchor, or a recreated account, is replaced at the next resync', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { kube, kubectl } = wheel.clusters.hub;
    const account = { metadata: { namespace: wheel.namespace, name: 'ci' } };
    await kube.create(SERVICE_ACCOUNT, account);
    await wheel.configure({ credentials: { ci: token(wheel, {}, { create: false }) } });
    await wheel.run();
    const seen = [await wheel.mirror(credential)];
    for (const harm of [
      () => kubectl(['-n', wheel.namespace, 'delete', 'secret', `tokenwheel-${seen[0].generation}`]),
      () => kubectl(['-n', wheel.namespace, 'delete', 'sa', 'ci']).then(() => kube.create(SERVICE_ACCOUNT, account)),
    ]) {
      await harm();
      await wheel.run({ resync: true });
      seen.push(await wheel.mirror(credential));
      expect(await wheel.accepts(seen.at(-1).kubeconfig)).toBe(true);
    }
    expect(new Set(seen.map(({ generation }) => generation)).size).toBe(3);
  });

  test('ten idle passes, and a plan, write nothing and read no mirror', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const bindings = [{ clusterRole: 'view', namespaces: [wheel.namespace] }];
    await wheel.configure({
      credentials: { ci: token(wheel, { mirror: { tags: { team: 'ci' } } }, { bindings }), other: token(wheel) },
    });
    await wheel.run();
    const used = new Set();
    const watched = (kube) =>
      Object.fromEntries(Object.keys(kube).map((verb) => [verb, (...args) => (used.add(verb), kube[verb](...args))]));
    const deps = { ...wheel.deps, dial: (...args) => wheel.deps.dial(...args).then(watched) };
    const before = (await wheel.awsCalls()).length;
    for (let pass = 0; pass < 10; pass++) await run({ ...wheel.context, deps }, { resync: true });
    expect(used).toEqual(new Set(['get', 'list', 'signingKeys']));
    const calls = (await wheel.awsCalls()).slice(before).filter(({ service }) => service === 'secretsmanager');
    expect(new Set(calls.map(({ action, parameters }) => `${action} ${parameters.SecretId ?? ''}`))).toEqual(
      new Set(['ListSecrets ', `GetSecretValue ${wheel.name}/clusters/hub`]),
    );

    const planning = (await wheel.awsCalls()).length;
    const file = wheel.file(
      'next.json',
      JSON.stringify({ version: 1, credentials: { ci: token(wheel, { ttl: '2h' }) } }),
    );
    expect((await wheel.cli(['plan', file, '--json'])).json.steps.map(({ action }) => action)).toEqual([
      'publish',
      'configure',
      'remove',
      'remove',
    ]);
    expect(
      (await wheel.awsCalls()).slice(planning).filter(({ action }) => !/^(Get|List|Describe|Query)/.test(action)),
    ).toEqual([]);
    expect(await generationsIn(wheel)).toHaveLength(2);
  });

  test('a refusing cluster and a silent one do not delay a third', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const [refusing, silent] = [await wheel.clusters.edge.proxy(), await wheel.clusters.capped.proxy()];
    await wheel.register('a-refusing', refusing);
    await wheel.register('a-silent', silent);
    await Promise.all([refusing.set('refuse'), silent.set('silent')]);
    await wheel.configure({ credentials: { ci: token(wheel) } });
    expect((await wheel.cli(['run'])).code).toBe(1);
    const events = (await history(wheel.deps)).map(({ action, cluster }) => `${action} ${cluster}`);
    expect(events.slice(0, events.indexOf('failing a-silent'))).toContain('minted hub');
    const clusters = [
      { name: 'a-refusing', state: 'failing', reason: expect.stringContaining('refused the connection') },
      { name: 'a-silent', state: 'failing', reason: expect.stringContaining('did not answer') },
      { name: 'hub', state: 'ready' },
    ];
    expect(await wheel.cli(['status', '--json'])).toMatchObject({ code: 1, json: { clusters } });
  });

  test('two workers racing through 100 rotations leave each slot one current token and one anchor', async () => {
    const wheel = await deployment({ register: ['hub'] });
    // They race on one slot at a time. A single mirror has no room for 100 versions.
    const names = ['a', 'b', 'c', 'd', 'e'];
    await wheel.configure({
      credentials: Object.fromEntries(names.map((name) => [name, token(wheel, { overlap: '0s' })])),
    });
    await wheel.run();
    for (const name of names) {
      const worker = async () => {
        for (let turn = 0; turn < 10; turn++)
          expect((await rotate(wheel.context, { credential: name })).state).toBe('done');
      };
      await Promise.all([worker(), worker()]);
    }
    await wheel.run();
    const mirrors = await Promise.all(names.map((name) => wheel.mirror(name)));
    expect((await generationsIn(wheel)).sort()).toEqual(mirrors.map(({ generation }) => generation).sort());
    for (const { kubeconfig } of mirrors) expect(await wheel.accepts(kubeconfig)).toBe(true);
  }, 300_000);

  test('an edit that drops more than maxRemovals slots removes nothing until sweep --confirm', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    const settings = { maxRemovals: 3, removeAfter: '0s' };
    await wheel.configure({ settings, credentials: { ci: token(wheel), a: token(wheel), b: token(wheel) } });
    await wheel.run();
    await wheel.configure({ settings, credentials: { ci: token(wheel) } });
    expect(await wheel.cli(['sweep', '--json'])).toMatchObject({ code: 1, json: { removed: [], heldRemovals: 4 } });
    expect(await generationsIn(wheel)).toHaveLength(3);
    expect(await wheel.cli(['sweep', '--confirm', '--json'])).toMatchObject({
      code: 0,
      json: { slots: { length: 2 } },
    });
    const kept = await wheel.mirror(credential, 'hub');
    expect([await generationsIn(wheel), await wheel.accepts(kept.kubeconfig)]).toEqual([[kept.generation], true]);
    expect(await wheel.deps.secrets.describe(`${wheel.name}/credentials/a/hub`)).toMatchObject({ deleted: true });

    await wheel.configure({ settings, credentials: { ci: token(wheel), a: token(wheel) } });
    await wheel.run();
    expect(await wheel.accepts((await wheel.mirror('a', 'hub')).kubeconfig)).toBe(true);
  });

  test('with the table lost, nothing is minted again or revoked', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const config = {
      credentials: { ci: token(wheel, { overlap: '1h' }), held: token(wheel, { mirror: { field: 'token' } }) },
    };
    await wheel.configure(config);
    await wheel.run();
    await rotate(wheel.context, { credential });
    await pause(wheel.context, { credential: 'held' });
    const facts = ({ slots }) => slots.map(({ state, generation, expiresAt }) => ({ state, generation, expiresAt }));
    const before = [await generationsIn(wheel), facts(await wheel.run())];
    await new DynamoDBClient(wheel.aws).send(new DeleteTableCommand({ TableName: wheel.name }));
    expect(await wheel.cli(['status'])).toMatchObject({ code: 2, stderr: expect.stringContaining('tokenwheel init') });
    expect((await wheel.cli(['init'])).code).toBe(0);
    await wheel.configure(config);
    await wheel.run();
    const { status } = await sweep(later(wheel, 2 * HOUR));
    expect([await generationsIn(wheel), facts(status)]).toEqual(before);
  });

  test("a mirror takes an empty secret, and someone else's only with import", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const client = new SecretsManagerClient(wheel.aws);
    const [empty, taken] = [`${wheel.name}/empty`, `${wheel.name}/taken`];
    await client.send(new CreateSecretCommand({ Name: empty }));
    await client.send(
      new CreateSecretCommand({ Name: taken, SecretString: 'theirs', Tags: [{ Key: 'theirs', Value: 'kept' }] }),
    );
    const configure = (mirror) =>
      wheel.configure({
        credentials: {
          a: token(wheel, { mirror: { name: empty } }),
          b: token(wheel, { mirror: { name: taken, ...mirror } }),
        },
      });
    await configure({});
    expect((await wheel.run()).slots).toMatchObject([
      { state: 'ready' },
      { state: 'failing', reason: expect.stringContaining('mirror.import') },
    ]);
    expect(await generationsIn(wheel)).toHaveLength(1);

    await configure({ import: true, field: 'kubeconfig', kmsKeyId: 'alias/ci', tags: { team: 'ci' } });
    await wheel.run();
    expect(await wheel.accepts(Buffer.from((await wheel.deps.secrets.read(taken)).bytes).toString())).toBe(true);
    expect(await wheel.deps.secrets.describe(taken)).toMatchObject({
      kmsKeyId: 'alias/ci',
      tags: { theirs: 'kept', team: 'ci' },
    });
    expect(await wheel.accepts((await wheel.mirror('a')).kubeconfig)).toBe(true);
  });
});
