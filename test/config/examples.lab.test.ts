import { afterAll, expect, test } from '@jest/globals';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { installCrds } from '../../lab/crds.ts';
import { ConfigConnector } from '../../lab/integrations/config-connector/stand-in.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { startRancherFleet } from '../../lab/integrations/rancher-fleet/stand-in.ts';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { startController } from '../../lab/stand-ins/controller.ts';
import { startKubelet } from '../../lab/stand-ins/kubelet.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { CERTIFICATE, MAP_ENTRY } from '../../shared/integrations/config-connector/resources.ts';
import { FLEET_CLUSTER, REGISTRATION, REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { decodeText } from '../../shared/lib/text.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

const pathOf = (file) => fileURLToPath(new URL(`../../${file}`, import.meta.url));

describeLab('the examples', () => {
  const started = [];
  const keep = (server) => (started.push(server), server);
  afterAll(() => Promise.all(started.map(({ stop }) => stop())));

  const addNamespaces = (kube, ...names) =>
    Promise.all(names.map((name) => kube.apply(NAMESPACE, { metadata: { name } })));

  /** By file. Each sets the scene, calls `run`, and uses what came of it. */
  const stories = {
    async 'ci-deploy-tokens.yaml'({ deps }, hub, edge, run) {
      await addNamespaces(edge, 'ci', 'web');
      await run();
      const { token } = parseKubeconfig(decodeText((await deps.secrets.read('ci/edge/kubeconfig')).bytes));
      await eventually(() => edge.as(token).list(SECRET, { namespace: 'web' }));
      await expect(edge.as(token).list(SECRET, { namespace: 'ci' })).rejects.toMatchObject({ status: 403 });
    },

    async 'argo-cd-hub.yaml'({ clusters }, hub, edge, run) {
      await Promise.all([addNamespaces(hub, 'argocd'), addNamespaces(edge, 'web')]);
      await run();
      const { server, config } = await secretTexts(hub, 'argocd', 'cluster-edge');
      expect(server).toBe(clusters.edge.server);
      await eventually(() => edge.as(JSON.parse(config).bearerToken).list(SECRET, { namespace: 'web' }));
    },

    async 'federated-garage.yaml'(_wheel, hub, edge, run) {
      await Promise.all([addNamespaces(hub, 'storage'), addNamespaces(edge, 'storage')]);
      const garage = keep(await startGarage(lab()));
      const kubelet = keep(await startKubelet(lab().bin, hub));
      await kubelet.expose({ namespace: 'storage', name: 'garage', port: 3903 }, [{ target: garage.port }]);
      await hub.create(SECRET, secretManifest('storage', 'garage-admin', { 'admin-token': garage.adminToken }));
      await run();
      const token = (await secretTexts(edge, 'storage', 'garage-monitor'))['admin-token'];
      expect([await garage.statusOf(token, 'GetClusterHealth'), await garage.statusOf(token, 'ListKeys')]).toEqual([
        200, 403,
      ]);
    },

    async 'fleet-edge-estate.yaml'(wheel, hub, _edge, run) {
      await Promise.all([
        addNamespaces(hub, 'shops'),
        installCrds(hub, REGISTRATION_TOKEN, REGISTRATION, FLEET_CLUSTER),
      ]);
      keep(startRancherFleet(hub, 'shops'));
      await run();
      const { token } = await wheel.mirror('fleet-join');
      await hub
        .as(token)
        .create(REGISTRATION, { metadata: { namespace: 'shops', name: 'request-1' }, spec: { clientID: 'shop-1' } });
      expect((await wheel.run({ resync: true })).findings).toMatchObject([{ details: { clientID: 'shop-1' } }]);
    },

    async 'certificate.yaml'(_wheel, hub, _edge, run) {
      await Promise.all([addNamespaces(hub, 'certs', 'infra'), installCrds(hub, CERTIFICATE, MAP_ENTRY)]);
      const authority = await issueCertificate(lab().bin, { name: 'authority' });
      const pair = await issueCertificate(
        lab().bin,
        { name: 'example.com', altNames: ['DNS:*.example.com'] },
        authority,
      );
      await hub.create(SECRET, secretManifest('certs', 'wildcard-tls', { 'tls.crt': pair.cert, 'tls.key': pair.key }));
      const entry = { namespace: 'infra', name: 'storefront' };
      const spec = { projectRef: { external: 'projects/demo' }, mapRef: { name: 'web' }, certificatesRefs: [] };
      await hub.create(MAP_ENTRY, { metadata: entry, spec });
      const connector = new ConfigConnector(hub, 'infra');
      keep(startController(() => connector.step()));
      await run();
      const [{ name }] = (await hub.get(MAP_ENTRY, entry)).spec.certificatesRefs;
      const certificate = await hub.get(CERTIFICATE, { namespace: 'infra', name });
      expect(certificate.spec.selfManaged.pemCertificate.trim()).toBe(pair.cert.trim());
    },
  };

  test.each(readdirSync(pathOf('examples')).filter((file) => file.endsWith('.yaml')))(
    '%s works as it is',
    async (file) => {
      const wheel = await deployment();
      const { hub, edge } = wheel.clusters;
      await wheel.register('hub', hub, { role: 'hub' });
      await wheel.register('edge', edge, { role: 'workload', env: 'prod' });
      const path = pathOf(`examples/${file}`);
      const { code, stdout, stderr } = await wheel.cli(['validate', path]);
      expect([code, stdout + stderr]).toEqual([0, expect.not.stringMatching(/warning/i)]);
      await stories[file](wheel, hub.kube, edge.kube, async () => {
        expect(await wheel.cli(['apply', path])).toMatchObject({ code: 0 });
        expect(needsAttention(await wheel.run())).toBe(false);
      });
    },
  );

  test('a configuration with every section is valid', async () => {
    const wheel = await deployment({ table: false });
    expect(await wheel.cli(['validate', pathOf('test/fixtures/everything.yaml')])).toMatchObject({ code: 0 });
  });
});
