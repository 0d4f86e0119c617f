import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { documentsIn, installCrds, knownCrds, upstream } from '../../lab/crds.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { refsOf } from '../../shared/integrations/config-connector/map-entries.ts';
import {
  GARAGE_ADMIN_TOKEN,
  GARAGE_ADMIN_TOKEN_BETA,
  GARAGE_CLUSTER,
} from '../../shared/integrations/garage/resources.ts';
import { FLEET_CLUSTER } from '../../shared/integrations/rancher-fleet/resources.ts';
import { parseDuration } from '../../shared/model/duration.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployment, describeLab, lab } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

const folder = upstream ? join(upstream, 'samples') : fileURLToPath(new URL('../../lab/samples', import.meta.url));
const samples = documentsIn(folder).flatMap(({ apiVersion, kind, ...sample }) => {
  const { resource } =
    knownCrds().find(({ resource }) => resource.apiVersion === apiVersion && resource.kind === kind) ?? {};
  return resource ? [{ title: `${apiVersion} ${kind} ${sample.metadata.name}`, resource, sample }] : [];
});

describeLab(`the samples of ${upstream ? 'upstream' : 'the lab'}`, () => {
  let garage;
  beforeAll(async () => void (garage = await startGarage(lab())));
  afterAll(() => garage?.stop());

  async function findingOf({ wheel, object }, kind, keys = {}) {
    await wheel.configure({ adopt: [{ kind, clusters: '*', namespaces: [wheel.namespace], ...keys }] });
    const { findings } = await wheel.run();
    expect(findings).toMatchObject([{ name: object.metadata.name }]);
    return findings[0];
  }

  /** Serves the GarageAdminToken of this name from the GarageCluster of that name, and gives its status. */
  async function manage({ wheel, kube }, token, cluster) {
    const { namespace } = wheel;
    await kube.create(SECRET, secretManifest(namespace, 'root', { root: garage.adminToken }));
    const admin = { adminTokenSecretRef: { name: 'root', key: 'root' } };
    await kube.patch(GARAGE_CLUSTER, { namespace, name: cluster }, { spec: { admin } });
    const entry = { kind: 'GarageAdminToken', clusters: '*', namespaces: [namespace], mode: 'manage' };
    await wheel.configure({ adopt: [{ ...entry, scope: ['ListBuckets'], adminUrl: garage.url }] });
    await wheel.run();
    return (await kube.get(GARAGE_ADMIN_TOKEN, { namespace, name: token })).status;
  }

  /** By kind: what shows that a sample was understood. */
  const checks = {
    async GarageAdminToken(scene) {
      const { wheel, kube, object, resource } = scene;
      const { namespace, name } = object.metadata;
      const { clusterRef, expiration, secretTemplate = {} } = object.spec;
      const secret = secretTemplate.name ?? name;
      expect(await findingOf(scene, resource.kind)).toMatchObject({
        details: { secret: `${namespace}/${secret}` },
        ...(expiration && { expiresAt: expiration }),
      });
      if (resource.apiVersion !== GARAGE_ADMIN_TOKEN.apiVersion) return;

      await installCrds(kube, GARAGE_CLUSTER);
      const spec = { replicas: 1, replication: { factor: 1 } };
      await kube.create(GARAGE_CLUSTER, { metadata: { namespace, name: clusterRef.name }, spec });
      const expired = Date.parse(expiration) <= Date.now();
      expect(await manage(scene, name, clusterRef.name)).toMatchObject({ phase: expired ? 'Expired' : 'Ready' });
      if (expired) return;
      const texts = await secretTexts(kube, wheel.namespace, secret);
      expect(await garage.statusOf(texts[secretTemplate.tokenKey ?? 'admin-token'])).toBe(200);
    },

    async GarageCluster(scene) {
      const { namespace, name } = scene.object.metadata;
      await installCrds(scene.kube, GARAGE_ADMIN_TOKEN);
      await scene.kube.create(GARAGE_ADMIN_TOKEN, {
        metadata: { namespace, name: 'app' },
        spec: { clusterRef: { name } },
      });
      expect(await manage(scene, 'app', name)).toMatchObject({ phase: 'Ready' });
    },

    async ClusterRegistrationToken(scene) {
      const { metadata, spec } = scene.object;
      const { state, expiresAt } = await findingOf(scene, scene.resource.kind);
      const lifetime = expiresAt && Date.parse(expiresAt) - Date.parse(metadata.creationTimestamp);
      expect([state, lifetime]).toEqual(['pending', parseDuration(spec?.ttl ?? '0') || undefined]);
    },

    async ClusterRegistration(scene) {
      await installCrds(scene.kube, FLEET_CLUSTER);
      expect((await findingOf(scene, scene.resource.kind)).details).toMatchObject({
        clientID: scene.object.spec.clientID,
      });
    },

    async Cluster({ wheel, kube, object }) {
      const { namespace } = wheel;
      const { server, kubeconfig } = wheel.clusters.edge;
      await kube.create(SECRET, secretManifest(namespace, object.spec.kubeConfigSecret, { value: kubeconfig }));
      const discover = [{ kind: 'fleet', cluster: 'hub', namespaces: [namespace] }];
      await wheel.configure({ settings: { allowedServers: [server] }, discover });
      expect((await wheel.run()).clusters).toContainEqual(
        expect.objectContaining({ name: object.metadata.name, state: 'ready' }),
      );
    },

    async CertificateManagerCertificate(scene) {
      const { managed } = scene.object.spec;
      expect(await findingOf(scene, scene.resource.kind)).toMatchObject(
        managed ? { details: { domains: managed.domains } } : { expiresAt: expect.any(String) },
      );
    },

    async CertificateManagerCertificateMapEntry({ object }) {
      expect(refsOf(object)).toEqual(object.spec.certificatesRefs);
    },
  };

  test.each(samples)('$title is read', async ({ resource, sample }) => {
    // A cluster serves one version of GarageAdminToken, and the other tests expect this one in edge.
    const cluster = resource.apiVersion === GARAGE_ADMIN_TOKEN_BETA.apiVersion ? 'edge' : 'hub';
    const wheel = await deployment({ register: [cluster] });
    const { kube } = wheel.clusters[cluster];
    await installCrds(kube, resource);
    const object = await kube.create(resource, {
      ...sample,
      metadata: { ...sample.metadata, namespace: wheel.namespace },
    });
    expect(Object.keys(checks)).toContain(resource.kind);
    await checks[resource.kind]({ wheel, kube, object, resource });
  });

  test('a field that the CRD does not know is refused, so whatever the other tests wrote is known to it', async () => {
    const wheel = await deployment();
    const { kube } = wheel.clusters.hub;
    await installCrds(kube, GARAGE_ADMIN_TOKEN);
    const manifest = { metadata: { namespace: wheel.namespace, name: 'a' }, spec: { clusterRef: { name: 'garage' } } };
    await expect(kube.create(GARAGE_ADMIN_TOKEN, { ...manifest, extra: 1 })).rejects.toThrow(/unknown field/);
    const { metadata } = await kube.create(GARAGE_ADMIN_TOKEN, manifest);
    const report = (status) => kube.patch(GARAGE_ADMIN_TOKEN, metadata, { status }, 'status');
    await expect(report({ extra: 1 })).rejects.toMatchObject({ status: 422 });
    await report({ phase: 'Ready' });
  });
});
