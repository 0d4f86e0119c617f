import { expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { loadHistory } from '../../shared/core/history/history.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { POD, SECRET, secretFields, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { makeDeployment } from '../rights/support.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

const WEBHOOKS = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  plural: 'mutatingwebhookconfigurations',
};
const PULL = { '.dockerconfigjson': '{"auths":{}}' };

for (const rights of ['minimal', 'full']) {
  /** `entries` is given the namespace, a token for it, and a Secret's place in it. */
  async function scene(entries, furnish = async () => undefined) {
    const wheel = await deployment();
    const { namespace, deps, context } = wheel;
    const { kube, kubectl, login } = wheel.clusters.edge;
    const token = { clusters: '*', overlap: '0s', serviceAccountToken: { namespace, name: 'ci', create: true } };
    const at = (name) => ({ namespace, name });
    await furnish({ kube, kubectl, namespace, at });
    await wheel.configure({ settings: { rights }, ...entries({ namespace, token, at }) });
    await addCluster(context, 'edge', login, {});
    return {
      ...wheel,
      kube,
      kubectl,
      at,
      held: async (name) => secretFields(await kube.get(SECRET, at(name))),
      events: async (action) => (await loadHistory(deps, 0)).filter((event) => event.action === action),
      /** One pass, where `run` would wait for what is pending. */
      async pass() {
        await eventually(async () => (await reconcile(deps, 'edge', Date.now() + 60_000)) !== undefined);
        return loadStatus(deps);
      },
    };
  }

  describeLab(`others write too, under ${rights} rights`, () => {
    test('a restored namespace gets a new token at the next resync, and its workload one restart', async () => {
      const wheel = await scene(
        ({ token, at }) => ({
          credentials: { ci: token, fixed: { clusters: '*', kubernetesSecret: at('source') } },
          secrets: {
            login: { from: 'ci', metadata: at('login') },
            password: { from: 'fixed', metadata: at('password'), restart: ['deployment/web'] },
          },
        }),
        async ({ kube, namespace, at }) => {
          await makeDeployment(kube, namespace, 'web');
          await kube.create(SECRET, { metadata: at('source'), stringData: { password: 'one' } });
        },
      );
      const { kube, namespace, at } = wheel;
      await wheel.run();
      const kinds = [SERVICE_ACCOUNT, SECRET, WORKLOADS.deployment];
      const ours = async (kind) =>
        (await kube.list(kind, { namespace })).filter(({ metadata }) => !['default', 'source'].includes(metadata.name));
      const backup = await Promise.all(kinds.map(ours));
      await kube.patch(SECRET, at('source'), { stringData: { password: 'two' } });
      await wheel.run({ resync: true });

      for (const kind of kinds.toReversed())
        for (const { metadata } of await ours(kind)) await kube.delete(kind, metadata);
      for (const [index, objects] of backup.entries())
        for (const {
          metadata: { name, labels, annotations },
          status,
          ...rest
        } of objects)
          await kube.create(kinds[index], { ...rest, metadata: { namespace, name, labels, annotations } });
      const restored = await wheel.held('login');

      await wheel.run({ resync: true });
      const { token } = await wheel.held('login');
      expect([token === restored.token, await wheel.accepts(token, wheel.clusters.edge)]).toEqual([false, true]);
      expect((await wheel.events('rotated')).map(({ reason }) => reason)).toContain(
        'its anchor was restored from a backup',
      );
      expect(await wheel.held('password')).toEqual({ password: 'two' });
      await wheel.run({ resync: true });
      expect((await kube.get(WORKLOADS.deployment, at('web'))).metadata.generation).toBe(2);
    }, 120_000);

    test('what a mutating webhook alters is said once, and not written again', async () => {
      const wheel = await scene(({ token, at }) => ({
        credentials: { ci: token },
        secrets: {
          login: { from: 'ci', metadata: at('login'), data: { value: '{{fields.token}}' } },
          note: { clusters: '*', metadata: at('note'), data: { value: 'vault:path' } },
        },
      }));
      const { bin, publicCa } = lab();
      const admitted = [];
      const pair = await issueCertificate(bin, { name: 'webhook', altNames: ['IP:127.0.0.1'] }, publicCa);
      const server = createServer(pair, async (incoming, reply) => {
        const { request, ...review } = await json(incoming);
        const patch = request.object.data?.value
          ? [{ op: 'replace', path: '/data/value', value: btoa('altered') }]
          : [];
        if (patch.length > 0 && !request.dryRun) admitted.push(request.name);
        const response = {
          uid: request.uid,
          allowed: true,
          patchType: 'JSONPatch',
          patch: btoa(JSON.stringify(patch)),
        };
        reply.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ ...review, response }));
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const webhook = {
        name: 'alter.lab.test',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': wheel.namespace } },
        rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['secrets'] }],
        clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(publicCa.cert) },
      };
      const { metadata } = await wheel.kube.create(WEBHOOKS, { metadata: { name: wheel.name }, webhooks: [webhook] });
      try {
        const probe = { metadata: wheel.at('probe'), stringData: { value: 'x' } };
        await eventually(async () => secretFields(await wheel.kube.dryRun().create(SECRET, probe)).value === 'altered');
        await wheel.run();
        await wheel.run({ resync: true });
        const { deliveries } = await wheel.run({ resync: true });
        const said = expect.stringMatching(/altered .* its data differs at value. Exempt it from the mutating webhook/);
        expect(deliveries).toMatchObject([
          { state: 'failing', reason: said },
          { state: 'ready', warning: said },
        ]);
        expect(admitted.sort()).toEqual(['login', 'note']);
        expect([(await wheel.events('failing')).length, (await wheel.events('warned')).length]).toEqual([1, 1]);
      } finally {
        await wheel.kube.delete(WEBHOOKS, metadata);
        server.close().closeAllConnections();
      }
      await wheel.kubectl(['-n', wheel.namespace, 'delete', 'secret', 'login']);
      await eventually(async () => expect((await wheel.run({ resync: true })).deliveries[0].state).toBe('ready'));
    }, 120_000);

    test("a copied pull Secret gets its type, and every account but one whose list is another manager's", async () => {
      const account = (namespace, ...names) =>
        JSON.stringify({
          apiVersion: 'v1',
          kind: 'ServiceAccount',
          metadata: { namespace, name: 'chart' },
          imagePullSecrets: names.map((name) => ({ name })),
        });
      const apply = ['apply', '--server-side', '--field-manager=helm', '-f', '-'];
      const wheel = await scene(
        ({ at }) => ({
          credentials: {
            pull: { clusters: '*', kubernetesSecret: at('source') },
            basic: { clusters: '*', kubernetesSecret: at('basic') },
          },
          secrets: {
            pull: { from: 'pull', metadata: at('pull'), serviceAccounts: ['*', 'later-*'] },
            basic: { from: 'basic', metadata: at('basic-copy') },
          },
        }),
        async ({ kube, kubectl, namespace, at }) => {
          await kube.create(SECRET, {
            metadata: at('source'),
            type: 'kubernetes.io/dockerconfigjson',
            stringData: PULL,
          });
          await kube.create(SECRET, {
            metadata: at('basic'),
            type: 'kubernetes.io/basic-auth',
            stringData: { username: 'u' },
          });
          await kube.create(SERVICE_ACCOUNT, { metadata: at('builder') });
          await kubectl(apply, account(namespace, 'theirs'));
        },
      );
      const { kube, kubectl, namespace, at } = wheel;
      const conflict = expect.stringMatching(
        /chart does not pull with it: helm applies its imagePullSecrets.* Add pull/,
      );
      const { warnings } = await plan(wheel.deps);
      expect(warnings.map(({ reason }) => reason)).toEqual([
        expect.stringMatching(/^secrets.basic: .* Set type: kubernetes.io\/basic-auth/),
        conflict,
      ]);
      expect((await wheel.run()).deliveries).toMatchObject([{ state: 'ready' }, { state: 'ready', warning: conflict }]);
      expect((await kube.get(SECRET, at('pull'))).type).toBe('kubernetes.io/dockerconfigjson');
      const pulls = async (name) =>
        (await kube.get(SERVICE_ACCOUNT, at(name))).imagePullSecrets.map((each) => each.name);
      expect([await pulls('builder'), await pulls('chart')]).toEqual([['pull'], ['theirs']]);

      await kubectl(apply, account(namespace, 'theirs'));
      await kubectl(apply, account(namespace, 'theirs', 'pull'));
      await kube.create(SERVICE_ACCOUNT, { metadata: at('later-on') });
      expect((await wheel.run({ resync: true })).deliveries[1].warning).toBeUndefined();
      expect(await pulls('later-on')).toEqual(['pull']);
    }, 120_000);

    test.each(rights === 'full' ? ['has gone', 'has had its grace period'] : ['has gone'])(
      'a token is revoked only once an earlier pod %s',
      async (end) => {
        const wheel = await scene(
          ({ token, at }) => ({
            credentials: { ci: token },
            secrets: { login: { from: 'ci', metadata: at('login'), restart: ['deployment/web'] } },
          }),
          ({ kube, namespace }) => makeDeployment(kube, namespace, 'web'),
        );
        const { kube, kubectl, namespace, at } = wheel;
        await wheel.run();
        const { token } = await wheel.held('login');
        // No kubelet confirms its end, so it stays for its whole grace period.
        const spec = {
          nodeName: 'node',
          terminationGracePeriodSeconds: end === 'has gone' ? 3600 : 20,
          containers: [{ name: 'web', image: 'web' }],
        };
        const { metadata } = await kube.create(POD, { metadata: { ...at('web-old'), labels: { app: 'web' } }, spec });
        await kube.delete(POD, metadata);
        await rotate({ ...wheel.context, awaitPasses: async () => undefined }, { credential: 'ci' });
        await eventually(async () =>
          expect(await wheel.pass()).toMatchObject({
            slots: [{ heldBy: ['login in edge'] }],
            deliveries: [{ state: 'pending', reason: expect.stringContaining('the earlier pod web-old is draining') }],
          }),
        );
        expect(await wheel.events('revoked')).not.toContainEqual(expect.objectContaining({ credential: 'ci' }));
        if (end === 'has gone')
          await kubectl(['-n', namespace, 'delete', 'pod', 'web-old', '--grace-period=0', '--force']);
        await wheel.run();
        await eventually(async () => !(await wheel.accepts(token, wheel.clusters.edge)));
        expect((await kube.get(POD, metadata)) === undefined).toBe(end === 'has gone');
      },
      120_000,
    );
  });
}
