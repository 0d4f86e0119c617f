import { beforeAll, expect, test } from '@jest/globals';
import { X509Certificate } from 'node:crypto';
import { installCrds } from '../../../lab/crds.ts';
import { ConfigConnector } from '../../../lab/integrations/config-connector/stand-in.ts';
import { issueCertificate } from '../../../lab/servers/certificates.ts';
import { rbac } from '../../../shared/features/rights/rbac.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import {
  CERTIFICATE,
  CERTIFICATE_V1ALPHA1,
  MAP_ENTRY,
} from '../../../shared/integrations/config-connector/resources.ts';
import { DAY, timestamp } from '../../../shared/model/duration.ts';
import { accessAccount } from '../../../shared/model/names.ts';
import { BRISK, deliveryIn, dyingAfter, recording, resync, secretsIn } from '../../support/deliveries.ts';
import { deployment, describeLab, eventually, lab } from '../../support/lab.ts';

const projectRef = { external: 'projects/demo' };
const ENTRIES = ['api', 'www'];
let authority;

async function newPair(days = 30) {
  const request = { name: 'example.com', altNames: ['DNS:example.com'], days };
  const { cert, key } = await issueCertificate(lab().bin, request, authority);
  return { 'tls.crt': cert + authority.cert, 'tls.key': key };
}

/** Hub, with Config Connector's stand-in, two map entries, and a pair in the Secret `origin`. */
async function withConnector(register = ['hub']) {
  const wheel = await deployment({ register });
  const { namespace } = wheel;
  const { kube } = wheel.clusters.hub;
  await installCrds(kube, CERTIFICATE, MAP_ENTRY);
  const [connector, hub, pair] = [new ConfigConnector(kube, namespace), secretsIn(kube, namespace), await newPair()];
  const addEntry = (name, certificatesRefs = []) =>
    kube.create(MAP_ENTRY, {
      metadata: { namespace, name },
      spec: { projectRef, mapRef: { name: 'map' }, hostname: `${name}.example.com`, certificatesRefs },
    });
  await Promise.all([hub.create('origin', pair), ...ENTRIES.map((name) => addEntry(name))]);
  const pass = async (deps = wheel.deps) => deliveryIn(await resync(deps, 'hub'), 'edge');
  return {
    ...wheel,
    kube,
    connector,
    hub,
    pair,
    addEntry,
    pass,
    certificates: () => kube.list(CERTIFICATE, { namespace }),
    refs: async (name) => (await kube.get(MAP_ENTRY, { namespace, name })).spec.certificatesRefs,
    declare: (edge, settings = {}) =>
      wheel.configure({
        settings: { ...BRISK, ...settings },
        credentials: { origin: { clusters: ['hub'], kubernetesSecret: { namespace, name: 'origin' } } },
        certificates: edge ? { edge: { from: 'origin', namespace, projectRef, mapEntries: ENTRIES, ...edge } } : {},
      }),
    /** Takes turns with the stand-in until the delivery is in this state. */
    until: (state) =>
      eventually(
        async () => {
          await connector.step();
          const delivery = await pass();
          expect(delivery).toMatchObject({ state });
          return delivery;
        },
        { interval: 0 },
      ),
  };
}

describeLab('certificates through Config Connector', () => {
  beforeAll(async () => {
    authority = await issueCertificate(lab().bin, { name: 'authority' });
  });

  test('a rotation leaves no gap, though it is interrupted after every single write', async () => {
    const wheel = await withConnector();
    const { connector, hub } = wheel;
    const metadata = { labels: { team: 'web' }, annotations: { 'cnrm.cloud.google.com/deletion-policy': 'none' } };
    await wheel.declare({ metadata, description: 'for {{cluster}}', scope: 'EDGE_CACHE', resourceID: 'Edge_cert' });
    const { id } = await wheel.until('ready');
    const [first] = await wheel.certificates();
    const { name } = first.metadata;
    expect(id).toBe(`${wheel.namespace}/${name}`);
    expect(first.metadata).toMatchObject(metadata);
    expect(first.spec).toEqual({
      description: 'for hub',
      location: 'global',
      projectRef: { external: 'demo' },
      scope: 'EDGE_CACHE',
      resourceID: name.replace('edge', 'Edge_cert'),
      selfManaged: {
        pemCertificate: wheel.pair['tls.crt'],
        pemPrivateKey: { valueFrom: { secretKeyRef: { name, key: 'tls.key' } } },
      },
    });

    const next = await newPair();
    await hub.edit('origin', next);
    const gaps = [];
    const look = async () => void gaps.push(...(await connector.gaps()));
    let interruptions = 0;
    await eventually(
      async () => {
        // Twice, so that tokenwheel also has a turn in which the controller has not moved.
        for (let turn = 0; turn < 2; turn++) {
          const { state } = await wheel.pass(dyingAfter(wheel.deps, 1, look));
          if (state === 'failing') interruptions++;
          if (state === 'ready') return true;
        }
        await connector.step();
        await look();
        return false;
      },
      { interval: 0 },
    );
    expect(gaps).toEqual([]);
    // The key, the certificate, two entries, the earlier certificate and its key.
    expect(interruptions).toBe(6);
    const [second, ...others] = await wheel.certificates();
    const now = second.metadata.name;
    expect([second.spec.selfManaged.pemCertificate, others]).toEqual([next['tls.crt'], []]);
    expect([...connector.served.values()]).toEqual([[now], [now]]);
    expect(await hub.names()).toEqual([now, 'origin']);
    expect((await hub.get(now)).fields).toEqual({ 'tls.key': next['tls.key'] });

    const { deps, calls } = recording(wheel.deps);
    await wheel.pass(deps);
    expect(calls.filter((call) => !/^(get|list) /.test(call))).toEqual([]);

    await hub.delete(now);
    await wheel.kube.patch(CERTIFICATE, second.metadata, { metadata: { labels: { team: null } } });
    await wheel.until('ready');
    expect((await hub.get(now)).fields).toEqual({ 'tls.key': next['tls.key'] });
    expect(await wheel.certificates()).toMatchObject([{ metadata: { uid: second.metadata.uid, ...metadata } }]);
  });

  test('a certificate and a key that `kubectl replace` has stripped are repaired, and later pruned', async () => {
    const wheel = await withConnector();
    const { hub, namespace } = wheel;
    await wheel.declare({});
    await wheel.until('ready');
    const [
      {
        metadata: { name, uid },
        spec,
      },
    ] = await wheel.certificates();
    const metadata = { namespace, name };
    const items = [
      { apiVersion: CERTIFICATE.apiVersion, kind: CERTIFICATE.kind, metadata, spec },
      { apiVersion: 'v1', kind: 'Secret', metadata },
    ];
    const replace = () =>
      wheel.clusters.hub.kubectl(['replace', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    await replace();
    await wheel.until('ready');
    const labels = { 'tokenwheel.dev/owner': wheel.deps.deployment.owner };
    expect(await wheel.certificates()).toMatchObject([{ metadata: { uid, labels } }]);
    expect(await hub.get(name)).toMatchObject({ metadata: { labels }, fields: { 'tls.key': wheel.pair['tls.key'] } });

    await replace();
    await hub.edit('origin', await newPair());
    const [, next] = (await wheel.until('ready')).id.split('/');
    expect(await wheel.certificates()).toMatchObject([{ metadata: { name: next } }]);
    expect(await hub.names()).toEqual([next, 'origin']);
  });

  test('one that was kept is ours again when its entry returns', async () => {
    const wheel = await withConnector();
    await wheel.declare({ onRemove: 'keep' });
    await wheel.until('ready');
    const owners = async () =>
      (await wheel.certificates()).map(({ metadata }) => [metadata.uid, metadata.labels?.['tokenwheel.dev/owner']]);
    const before = await owners();
    await wheel.declare(undefined, { removeAfter: '0s' });
    await sweep(wheel.context);
    expect(await owners()).toEqual([[before[0][0], undefined]]);
    await wheel.declare({ onRemove: 'keep' });
    await wheel.until('ready');
    expect(await owners()).toEqual(before);
  });

  test('the sweep finds one that no record names, and it goes as its latest onRemove said', async () => {
    const wheel = await withConnector();
    const { deps, context, connector, hub } = wheel;
    const sweepWithoutRecords = async () => {
      await wheel.declare(undefined, { removeAfter: '0s' });
      for (const row of await deps.table.query('state')) await deps.table.delete(row);
      expect(await wheel.pass()).toMatchObject({ state: 'removing' });
      let swept = false;
      const [{ status }] = await Promise.all([
        sweep(context).finally(() => (swept = true)),
        eventually(async () => (await connector.step(), swept)),
      ]);
      expect(status.deliveries).toEqual([]);
      return [(await wheel.certificates()).length, (await hub.names()).length];
    };
    for (const onRemove of ['delete', 'keep']) {
      await wheel.declare({ mapEntries: [], onRemove });
      await wheel.until('ready');
    }
    expect(await sweepWithoutRecords()).toEqual([1, 2]);
    await wheel.declare({ mapEntries: [] });
    await wheel.until('ready');
    expect(await sweepWithoutRecords()).toEqual([0, 1]);
  });

  test('a bad pair is refused, and the earlier one stays', async () => {
    const wheel = await withConnector();
    await wheel.declare({});
    const { generation } = await wheel.until('ready');
    const before = [await wheel.certificates(), await wheel.refs('www'), await wheel.hub.names()];
    const good = await newPair(1);
    const clock = { ...wheel.deps.clock, now: () => Date.now() + 2 * DAY };
    for (const [pair, cause, deps] of [
      [{ ...good, 'tls.key': wheel.pair['tls.key'] }, 'the key is not', wheel.deps],
      [{ ...good, 'tls.crt': authority.cert + good['tls.crt'] }, 'out of order', wheel.deps],
      [{ ...good, 'tls.crt': 'not PEM' }, 'not readable', wheel.deps],
      [good, 'expired', { ...wheel.deps, clock }],
    ]) {
      await wheel.hub.edit('origin', pair);
      // The mirror would hold most of these back, and the delivery would never see them.
      await rotate({ ...wheel.context, deps }, { credential: 'origin', force: true });
      expect(await wheel.pass(deps)).toMatchObject({
        state: 'failing',
        reason: expect.stringContaining(cause),
        generation,
      });
      expect([await wheel.certificates(), await wheel.refs('www'), await wheel.hub.names()]).toEqual(before);
    }
  });

  test("other people's references stay, and nothing that an entry needs is deleted", async () => {
    const wheel = await withConnector();
    const { namespace, kube, connector } = wheel;
    const theirs = { external: 'projects/demo/locations/global/certificates/theirs' };
    await kube.patch(MAP_ENTRY, { namespace, name: 'www' }, { spec: { certificatesRefs: [theirs] } });
    await wheel.declare({});
    await wheel.until('ready');
    const [first] = await wheel.refs('api');
    expect(await wheel.refs('www')).toEqual([theirs, first]);

    await wheel.addEntry('unnamed', [theirs, first]);
    await wheel.hub.edit('origin', await newPair());
    expect((await wheel.until('failing')).reason).toContain('unnamed still points at an earlier certificate');
    expect(await connector.gaps()).toEqual([]);
    await wheel.declare({ mapEntries: ['unnamed'], exclusive: true });
    await wheel.until('ready');
    const [second] = await wheel.refs('api');
    expect(await wheel.refs('unnamed')).toEqual([second]);

    await wheel.declare(undefined, { removeAfter: '1ms' });
    await eventually(async () =>
      deliveryIn((await sweep(wheel.context)).status, 'edge').reason.includes('api still needs it'),
    );
    expect(await connector.gaps()).toEqual([]);
    for (const name of ['api', 'unnamed']) {
      await kube.patch(MAP_ENTRY, { namespace, name }, { spec: { certificatesRefs: [theirs] } });
    }
    await eventually(async () => (await connector.step(), (await wheel.pass()) === undefined), { interval: 0 });
    expect([await wheel.certificates(), await wheel.refs('www'), await wheel.hub.names()]).toEqual([
      [],
      [theirs],
      ['origin'],
    ]);
  });

  test('a managed certificate is used only once Google has issued it', async () => {
    const wheel = await withConnector();
    const { connector } = wheel;
    const declare = (managed) => wheel.declare({ from: undefined, clusters: ['hub'], managed });
    const byDns = { domains: ['{{cluster}}.example.com'], dnsAuthorizationsRefs: [{ name: 'dns' }] };
    await declare(byDns);
    await wheel.until('ready');
    expect(await wheel.certificates()).toMatchObject([
      { spec: { managed: { ...byDns, domains: ['hub.example.com'] } } },
    ]);
    const first = await wheel.refs('www');

    connector.issuance = { state: 'FAILED', provisioningIssue: [{ reason: 'RATE_LIMITED' }] };
    await declare({ domains: ['example.com'], issuanceConfigRef: { external: 'projects/demo/x' } });
    expect((await wheel.until('failing')).reason).toContain('RATE_LIMITED');
    expect(await wheel.refs('www')).toEqual(first);

    connector.issuance = { state: 'PROVISIONING' };
    await declare({ domains: ['example.com'] });
    await wheel.pass();
    expect((await wheel.until('pending')).reason).toContain('Google has not issued it');
    const [kept, added] = await wheel.refs('www');
    expect([kept]).toEqual(first);
    connector.issuance = { state: 'ACTIVE' };
    await wheel.until('ready');
    expect(await wheel.refs('www')).toEqual([added]);
    expect(await wheel.certificates()).toHaveLength(1);
  });

  test('the rights that `rbac --minimal` prints are enough to rotate, replace, restart, watch and remove', async () => {
    const wheel = await withConnector([]);
    const { namespace, kube, hub, connector } = wheel;
    const admin = wheel.clusters.hub;
    const origin = { origin: { clusters: ['hub'], kubernetesSecret: { namespace, name: 'origin' } } };
    const settings = { ...BRISK, removeAfter: '1ms' };
    await admin.kubectl(['-n', namespace, 'create', 'deployment', 'web', '--image', 'web', '--replicas', '0']);
    await wheel.configure({
      settings,
      credentials: origin,
      secrets: {
        copy: { from: 'origin', metadata: { namespace, name: 'copy' }, immutable: true, restart: ['deployment/web'] },
      },
      certificates: { edge: { from: 'origin', namespace, projectRef, mapEntries: ENTRIES } },
      adopt: [{ kind: CERTIFICATE.kind, clusters: '*', namespaces: [namespace] }],
    });
    const { manifests } = await rbac(wheel.deps, { cluster: 'hub', minimal: true });
    await admin.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items: manifests }));
    const account = accessAccount(wheel.deps.deployment);
    const token = (await admin.kubectl(['-n', account.namespace, 'create', 'token', account.name])).trim();
    await wheel.register('hub', { login: { endpoint: admin.login.endpoint, token } });
    const endsAs = (states) =>
      eventually(
        async () => {
          await connector.step();
          const { deliveries, findings } = await resync(wheel.deps, 'hub');
          expect([...deliveries, ...findings]).toMatchObject(states.map((state) => ({ state })));
        },
        { interval: 0 },
      );
    await endsAs(['ready', 'ready', 'ready']);
    const next = await newPair();
    await hub.edit('origin', next);
    await endsAs(['ready', 'ready', 'ready']);
    expect((await hub.get('copy')).fields).toEqual(next);
    expect(await wheel.certificates()).toMatchObject([{ spec: { selfManaged: { pemCertificate: next['tls.crt'] } } }]);

    for (const name of ENTRIES) await kube.delete(MAP_ENTRY, (await kube.get(MAP_ENTRY, { namespace, name })).metadata);
    connector.served.clear();
    await wheel.configure({ settings, credentials: origin });
    await resync(wheel.deps, 'hub');
    await Promise.all([sweep(wheel.context), endsAs([])]);
    expect([await wheel.certificates(), await hub.names()]).toEqual([[], ['origin']]);
  });

  test('a cluster without the CRDs says so, and is otherwise served', async () => {
    const wheel = await deployment({ register: ['capped'] });
    const { namespace } = wheel;
    await wheel.configure({
      secrets: { plain: { clusters: '*', metadata: { namespace, name: 'plain' }, data: { a: 'b' } } },
      certificates: { edge: { clusters: '*', namespace, projectRef, managed: { domains: ['example.com'] } } },
      adopt: [{ kind: CERTIFICATE.kind, clusters: '*', namespaces: [namespace] }],
    });
    const status = await wheel.run();
    const reason = expect.stringContaining('is not installed');
    expect(deliveryIn(status, 'edge')).toMatchObject({ state: 'failing', reason });
    expect(status.findings).toMatchObject([{ kind: CERTIFICATE.kind, reason }]);
    expect([status.clusters[0].state, deliveryIn(status, 'plain').state]).toEqual(['ready', 'ready']);
  });

  test('adopted certificates show their expiry or their issuance, and a malformed one fails alone', async () => {
    const wheel = await withConnector();
    const { namespace, kube, pair } = wheel;
    const [pem, soon] = [pair['tls.crt'], (await newPair(2))['tls.crt']];
    const inSecret = (name) => ({
      selfManaged: { certificatePem: { valueFrom: { secretKeyRef: { name, key: 'tls.crt' } } } },
    });
    const domains = ['example.com'];
    const add = async (name, spec, observed = undefined, resource = CERTIFICATE) => {
      const manifest = { metadata: { namespace, name }, spec: { location: 'global', projectRef, ...spec } };
      const { metadata } = await kube.create(resource, manifest);
      if (observed)
        await kube.patch(resource, metadata, { status: { observedState: { managed: observed } } }, 'status');
    };
    await Promise.all([
      add('inline', { selfManaged: { pemCertificate: pem } }),
      add('deprecated', { selfManaged: { certificatePem: { value: pem } } }, undefined, CERTIFICATE_V1ALPHA1),
      add('referenced', inSecret('origin')),
      add('soon', { selfManaged: { pemCertificate: soon } }),
      add('active', { managed: { domains } }, { state: 'ACTIVE' }),
      add('older', { managed: { domains, state: 'ACTIVE' } }),
      add('provisioning', { managed: { domains } }, { state: 'PROVISIONING' }),
      add(
        'unauthorized',
        { managed: { domains } },
        {
          state: 'PROVISIONING',
          provisioningIssue: [{ reason: 'AUTHORIZATION_ISSUE' }],
          authorizationAttemptInfo: [{ domain: 'example.com', state: 'FAILED', failureReason: 'CAA' }],
        },
      ),
      add('garbled', { selfManaged: { pemCertificate: pem.replace('MII', 'AAA') } }),
      add('neither', {}),
      add('astray', inSecret(`../../${namespace}/secrets/origin`)),
    ]);
    await wheel.configure({ adopt: [{ kind: CERTIFICATE.kind, clusters: '*', namespaces: [namespace] }] });
    const { findings, clusters } = await wheel.run();
    const valid = { state: 'ready', expiresAt: timestamp(Date.parse(new X509Certificate(pem).validTo)) };
    const failing = (cause) => ({ state: 'failing', reason: expect.stringContaining(cause) });
    expect(Object.fromEntries(findings.map((finding) => [finding.name, finding]))).toMatchObject({
      inline: { ...valid, details: { names: ['DNS:example.com'] } },
      deprecated: valid,
      referenced: valid,
      soon: failing('it expires at'),
      active: { state: 'ready', details: { state: 'ACTIVE', domains } },
      older: { state: 'ready' },
      provisioning: { state: 'pending' },
      unauthorized: {
        ...failing('AUTHORIZATION_ISSUE; example.com was not authorized: CAA'),
        details: { failedAuthorizations: domains },
      },
      garbled: failing('not readable PEM'),
      neither: failing('exactly one'),
      astray: failing('has no Secret'),
    });
    expect(clusters).toMatchObject([{ state: 'ready' }]);
  });
});
