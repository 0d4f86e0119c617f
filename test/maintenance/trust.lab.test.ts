import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { issueCertificate, newKey } from '../../lab/servers/certificates.ts';
import { runProgram } from '../../lab/servers/process.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { loadHistory } from '../../shared/core/history/history.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { drain } from '../../shared/core/reconcile/drain.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { check } from '../../shared/features/check/check.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { chainOf } from '../../shared/model/formats/certificate.ts';
import { claimsOf } from '../../shared/model/formats/jwt.ts';
import { formatKubeconfig, parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { CONFIG_MAP, ROOT_CA, SECRET, secretFields } from '../../shared/model/kube.ts';
import { describeLab, eventually, lab } from '../support/lab.ts';
import { startOwnCluster } from './own-cluster.ts';

const namesIn = (bundle) =>
  chainOf(bundle)
    .map(({ subject }) => subject)
    .sort();

describeLab(
  'a cluster that is maintained, with tokenwheel under minimal rights, full rights and as it was given',
  () => {
    let hub;
    let wheels;
    let admin;

    /** A token of `hub`, delivered to `edge`, which stays as it is. */
    async function deploy(how) {
      const wheel = await hub.open();
      const { namespace, clusters } = wheel;
      const { server, caCert } = clusters.hub;
      const config = JSON.stringify({ bearerToken: 'theirs', tlsClientConfig: { caData: btoa(caCert) } });
      await clusters.edge.kube.create(SECRET, {
        metadata: { namespace, name: 'argo' },
        stringData: { server, config },
      });
      const copy = (name, more) => ({ from: 'ci', clusters: ['edge'], metadata: { namespace, name }, ...more });
      const nodes = how === 'minimal' ? { nodes: { clusters: ['hub'], bootstrapToken: {} } } : {};
      await wheel.configure({
        settings: { rights: how === 'minimal' ? how : 'full', resync: '1m' },
        credentials: {
          ci: { clusters: ['hub'], serviceAccountToken: { namespace, name: 'ci', create: true } },
          ...nodes,
        },
        secrets: {
          plain: copy('plain', { format: 'kubeconfig' }),
          argo: copy('argo', { format: 'argoCd', import: true }),
        },
      });
      await wheel.register('edge', clusters.edge);
      if (how === 'asIs') await wheel.register('hub', clusters.hub);
      else await addCluster(wheel.context, 'hub', clusters.hub.login, {});
      await wheel.run();
      const delivered = async (name) => secretFields(await clusters.edge.kube.get(SECRET, { namespace, name }));
      const logins = async () => {
        const { bearerToken: token, tlsClientConfig } = JSON.parse((await delivered('argo')).config);
        const argo = { token, endpoint: { server, caCert: atob(tlsClientConfig.caData) } };
        return [parseKubeconfig((await delivered('plain')).value), argo];
      };
      return { ...wheel, how, logins };
    }

    /** The next resync, as the schedule brings it: no request is recorded. Only the wait for it is cut short. */
    const resync = () =>
      Promise.all(
        wheels.map(async (wheel) => {
          const { clock } = wheel.deps;
          const now = clock.now.bind(clock);
          wheel.deps.clock = { ...clock, now: () => now() + 61_000 };
          await drain(wheel.deps);
        }),
      );

    /** Logs in with every delivered Secret, over and over, until `stop`. A server that is restarting refuses nothing. */
    function keepReading() {
      const seen = { logins: 0, refusals: [], paused: false };
      let going = true;
      const round = async () => {
        for (const wheel of wheels)
          for (const login of await wheel.logins()) {
            const accepted = await wheel.accepts(formatKubeconfig('hub', login)).catch((error) => error.message);
            if (accepted === true) seen.logins++;
            else if (!seen.paused) seen.refusals.push([wheel.how, accepted]);
          }
      };
      let last;
      const reading = (async () => {
        while (going) await (last = round()).then(() => sleep(300));
      })();
      return {
        async restart() {
          seen.paused = true;
          await hub.restart();
          await last;
          seen.paused = false;
        },
        async stop() {
          going = false;
          await reading;
          await round();
          return seen;
        },
      };
    }

    async function announce(bundle) {
      hub.write('ca.crt', bundle);
      await hub.restartControllers(['root-ca-certificate-publisher-controller']);
      await eventually(async () => (await admin.get(CONFIG_MAP, ROOT_CA))?.data['ca.crt'] === bundle);
    }

    /** The administrator, and the controllers, trust these. */
    async function trust(caCert) {
      hub.access.caCert = caCert;
      const login = { endpoint: { server: hub.access.server, caCert }, token: hub.access.token };
      hub.write('kubeconfig', formatKubeconfig('hub', login));
      admin = await dial(login, new AbortController().signal);
      return login;
    }

    const everyBundle = async () =>
      (await Promise.all(wheels.map((wheel) => wheel.logins()))).flat().map(({ endpoint }) => namesIn(endpoint.caCert));
    const reasonsIn = async ({ deps }, credential) =>
      (await loadHistory(deps, 0)).filter((event) => event.credential === credential).map(({ reason }) => reason);

    beforeAll(async () => {
      hub = await startOwnCluster();
      await trust(hub.access.caCert);
      await announce(hub.access.caCert);
      wheels = await Promise.all(['minimal', 'full', 'asIs'].map(deploy));
    }, 240_000);

    afterAll(() => hub?.stop());

    test('a resync with nothing changing writes nothing, and asks for the authorities and the keys alone', async () => {
      await resync();
      const calls = wheels.map(() => []);
      const dials = wheels.map(({ deps }, index) => {
        const { dial: real } = deps;
        const watched = (kube) =>
          new Proxy(kube, {
            get: (_, verb) =>
              kube[verb] &&
              ((...args) => (calls[index].push(`${verb} ${args[0]?.kind ?? ''}`.trim()), kube[verb](...args))),
          });
        deps.dial = async (...args) => watched(await real(...args));
        return real;
      });
      await resync();
      for (const [index, { deps }] of wheels.entries()) deps.dial = dials[index];
      // Both clusters say who they are, and give their authorities. Only the one that mints is asked for its keys.
      const always = ['get Namespace', 'get Namespace', 'get ConfigMap', 'get ConfigMap', 'signingKeys'];
      const asIs = [...always, 'list Secret', 'list Secret', 'list ServiceAccount'];
      const full = [...asIs, 'list Secret', 'list ServiceAccount'];
      // It has a bootstrap token too.
      const minimal = [...full, 'list Secret', 'get ValidatingAdmissionPolicy', 'ask SelfSubjectAccessReview'];
      expect(calls.map((each) => each.sort())).toEqual([minimal, full, asIs].map((each) => each.sort()));
    });

    test('check says when nothing signs cluster-info, and the real kubeadm then trusts the cluster by the token', async () => {
      const [wheel] = wheels;
      const caveats = async () =>
        (await check(wheel.deps, { cluster: 'hub' })).clusters[0].problems.map(({ reason }) => reason);
      expect(await caveats()).toEqual([expect.stringMatching(/^nodes: no node can join .*cluster-info is missing/)]);
      const kubeadm = (...args) => runProgram(join(lab().bin, 'kubeadm'), args, { env: {}, cwd: wheel.folder });
      const config = wheel.file('kubeadm.yaml', KUBEADM_INIT);
      const made = await kubeadm(
        'init',
        'phase',
        'bootstrap-token',
        '--config',
        config,
        '--kubeconfig',
        hub.access.kubeconfigFile,
      );
      expect(made).toMatchObject({ code: 0 });
      await eventually(async () =>
        expect(await caveats()).toEqual([expect.stringMatching(/nothing has signed .*bootstrapsigner/)]),
      );
      await hub.restartControllers(['bootstrapsigner']);
      await eventually(async () => expect(await caveats()).toEqual([]));

      const { token, caCertHash, server } = await wheel.mirror('nodes', 'hub');
      const discover = async (hash) => {
        const flags = [
          '--token',
          token,
          '--discovery-token-ca-cert-hash',
          hash,
          '--ignore-preflight-errors=all',
          '--v=1',
        ];
        const socket = `unix://${join(wheel.folder, 'no-runtime.sock')}`;
        return (await kubeadm('join', 'phase', 'preflight', new URL(server).host, '--cri-socket', socket, ...flags))
          .stderr;
      };
      const [right, wrong] = await Promise.all([caCertHash, `sha256:${'0'.repeat(64)}`].map(discover));
      expect(right).toContain(
        'Cluster info signature and contents are valid and TLS certificate validates against pinned roots',
      );
      expect(wrong).toContain('none of the public keys');
    }, 240_000);

    test('a client is never refused through a whole change of authority, and a stranger’s bundle is not taken', async () => {
      const { bin } = lab();
      const [first, next] = [hub.access.caCert, await issueCertificate(bin, { name: 'next-ca', days: 3650 })];
      const client = keepReading();
      await announce(next.cert);
      await resync();
      expect(await everyBundle()).toEqual(Array(6).fill(['CN=hub-ca']));

      await trust(first + next.cert);
      await announce(first + next.cert);
      await resync();
      expect(await everyBundle()).toEqual(Array(6).fill(['CN=hub-ca', 'CN=next-ca']));

      // Withdrawn too soon, it would lock everyone out.
      await announce(next.cert);
      await resync();
      expect(await everyBundle()).toEqual(Array(6).fill(['CN=hub-ca', 'CN=next-ca']));

      const key = hub.read('serving.key');
      hub.write(
        'serving.crt',
        (await issueCertificate(bin, { name: 'hub', altNames: ['IP:127.0.0.1'], key }, next)).cert,
      );
      await trust(next.cert);
      await eventually(() => admin.get(CONFIG_MAP, ROOT_CA));
      await resync();
      expect(await everyBundle()).toEqual(Array(6).fill(['CN=next-ca']));
      const { logins, refusals } = await client.stop();
      expect([logins > 12, refusals]).toEqual([true, []]);

      for (const wheel of wheels) {
        const { clusters, owed } = await loadStatus(wheel.deps);
        expect([clusters.map(({ name, state }) => `${name} ${state}`), owed]).toEqual([
          ['edge ready', 'hub ready'],
          [],
        ]);
        expect((await loadInventory(wheel.deps)).formersOf('hub')).toEqual([]);
        expect(clusters[1].warning?.includes('Update the kubeconfig')).toBe(wheel.how === 'asIs' || undefined);
        expect(await reasonsIn(wheel, 'ci')).toContain("its cluster's certificate authorities changed");
      }
    }, 240_000);

    test('a client is never refused through a whole change of signing key, and our access is replaced first', async () => {
      const signers = async () =>
        new Set(
          (await Promise.all(wheels.map((wheel) => wheel.logins())))
            .flat()
            .map(({ token }) => claimsOf(token).signedBy),
        );
      const [[before], next] = [await signers(), newKey()];
      const client = keepReading();
      hub.write('accounts.key', hub.read('accounts.key') + next);
      hub.write('signing.key', next);
      await client.restart();
      await resync();
      const after = await signers();
      expect([after.size, after.has(before)]).toEqual([1, false]);

      hub.write('accounts.key', next);
      await client.restart();
      await resync();
      expect((await client.stop()).refusals).toEqual([]);
      for (const { deps, how } of wheels) {
        const resigned = (await loadHistory(deps, 0)).filter(
          ({ reason }) => reason === 'its cluster signs with a new key',
        );
        expect(resigned.map(({ credential }) => credential)).toEqual(how === 'asIs' ? ['ci'] : ['@access', 'ci']);
        expect((await loadStatus(deps)).clusters).toMatchObject([{ state: 'ready' }, { state: 'ready' }]);
      }
    }, 240_000);

    test('after a restore of etcd the lockout says that revoked tokens work, and an add has them revoked', async () => {
      const tokenOf = async (wheel) => (await wheel.mirror('ci', 'hub')).kubeconfig;
      const revoked = await Promise.all(wheels.map(tokenOf));
      await hub.backUp();
      await Promise.all(
        wheels.map(async ({ context, how }) => {
          if (how !== 'asIs') await rotateAccess(context, { cluster: 'hub', revokeNow: true });
          expect(await rotate(context, { credential: 'ci', revokeNow: true })).toMatchObject({ state: 'done' });
        }),
      );
      await hub.restore();
      await Promise.all(
        wheels.map(async (wheel, index) => {
          expect(await wheel.accepts(revoked[index])).toBe(true);
          const { clusters } = await wheel.run({ resync: true });
          if (wheel.how !== 'asIs') {
            expect(clusters[1].reason).toMatch(/clusters add hub.* tokens that were revoked since then work again/);
            await addCluster(wheel.context, 'hub', await trust(hub.access.caCert), {});
            await wheel.run();
          }
          expect([await wheel.accepts(revoked[index]), await wheel.accepts(await tokenOf(wheel))]).toEqual([
            false,
            true,
          ]);
          const reasons = await reasonsIn(wheel, 'ci');
          expect(reasons).toContain('it had been revoked, and a restore brought it back');
          expect(reasons).not.toContain('it was never published');
        }),
      );
    }, 240_000);

    test('it can still be removed, though its first login has the first authority', async () => {
      const [, { context }] = wheels;
      expect(await removeCluster(context, 'hub', { confirm: async () => true })).toMatchObject({
        state: 'done',
        leftBehind: [],
      });
    }, 240_000);
  },
);

const KUBEADM_INIT = `
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: { advertiseAddress: 192.0.2.1 }
nodeRegistration: { criSocket: unix:///nonexistent }
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
`;
