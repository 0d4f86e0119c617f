import { randomUUID } from 'node:crypto';
import { delimiter, join } from 'node:path';
import { installTools } from '../../lab/servers/install.ts';
import type { LabState } from '../../lab/servers/lab.ts';
import { freePort, outputOf, startServer } from '../../lab/servers/process.ts';
import type { Bench } from './bench.ts';
import {
  ACCOUNT,
  AT_ONCE,
  post,
  productRate,
  ratePerSecond,
  SELF_REVIEW_BODY,
  SELF_REVIEWS,
  verifyAndStore,
  withDeployment,
} from './minting.ts';

const VAULT = { name: 'vault', packages: ['vault=2.0.1'] };
const AWS_CLI = { name: 'awscli', packages: ['awscli=2.36'] };

const ONE_TOKEN = `set -e
kubectl -n "$NAMESPACE" create secret generic "anchor-$SLOT"
token=$(kubectl -n "$NAMESPACE" create token ${ACCOUNT} --bound-object-kind Secret --bound-object-name "anchor-$SLOT")
echo '${JSON.stringify(SELF_REVIEW_BODY)}' | kubectl --token "$token" create --raw ${SELF_REVIEWS} -f -
aws secretsmanager create-secret --name "$NAMESPACE/$SLOT" --secret-string "$token"`;

async function loopRate(lab: LabState, slots: number): Promise<number> {
  const PATH = [lab.bin, await installTools(AWS_CLI), process.env.PATH].join(delimiter);
  return withDeployment(lab, ['hub'], (wheel) => {
    const env = {
      ...wheel.env,
      PATH,
      HOME: wheel.folder,
      KUBECONFIG: wheel.clusters.hub.kubeconfigFile,
      NAMESPACE: wheel.namespace,
    };
    return ratePerSecond(slots, (slot) =>
      outputOf('/bin/sh', ['-c', ONE_TOKEN], { env: { ...env, SLOT: String(slot) } }),
    );
  });
}

async function vaultRate(lab: LabState, slots: number): Promise<number> {
  const program = join(await installTools(VAULT), 'vault');
  return withDeployment(lab, ['hub'], async (wheel) => {
    const { namespace, folder, clusters } = wheel;
    const address = `127.0.0.1:${await freePort()}`;
    const root = randomUUID();
    const write = (path: string, body: object) => post(`http://${address}/v1/${path}`, { 'x-vault-token': root }, body);
    const args = [
      'server',
      '-dev',
      '-dev-no-store-token',
      `-dev-listen-address=${address}`,
      `-dev-root-token-id=${root}`,
    ];
    const ready = () => write('sys/mounts/kubernetes', { type: 'kubernetes' }).then(() => true);
    const vault = await startServer(program, args, { folder, env: { HOME: folder }, ready });
    try {
      await write('kubernetes/config', {
        kubernetes_host: clusters.hub.server,
        kubernetes_ca_cert: clusters.hub.caCert,
        service_account_jwt: clusters.hub.login.token,
        disable_local_ca_jwt: true,
      });
      // Only with an account for each lease can Vault revoke one token, as the other ways can.
      await write('kubernetes/roles/bench', {
        allowed_kubernetes_namespaces: [namespace],
        kubernetes_role_type: 'ClusterRole',
        kubernetes_role_name: 'view',
      });
      return await ratePerSecond(slots, async (slot) => {
        const { data } = await write('kubernetes/creds/bench', { kubernetes_namespace: namespace });
        await verifyAndStore(wheel, slot, data.service_account_token);
      });
    } finally {
      await vault.stop();
    }
  });
}

const bench: Bench = async ({ quick, lab }) => {
  const [slots, peerSlots] = quick ? [20, 2] : [500, 96];
  const product = await productRate(await lab(), slots);
  const vault = await vaultRate(await lab(), peerSlots);
  const loop = await loopRate(await lab(), peerSlots);
  return {
    method: `First tokens that can be revoked singly, each verified and stored in a new moto, on one kube-apiserver. tokenwheel: the built \`run\` for ${slots} slots, start-up included. The peers: ${peerSlots} tokens, ${AT_ONCE} at a time. Vault 2.0.1 (dev mode, default settings, already running) makes an account and a binding for each lease; the loop runs kubectl three times and aws once for each token.`,
    figures: [
      { label: 'tokenwheel', value: product, unit: 'per second' },
      { label: "Vault's Kubernetes engine", value: vault, unit: 'per second' },
      { label: 'kubectl and aws', value: loop, unit: 'per second' },
      { label: 'beside Vault', value: product / vault, unit: 'times', target: { atLeast: 10 } },
      { label: 'beside the loop', value: product / loop, unit: 'times', target: { atLeast: 10 } },
    ],
  };
};
export default bench;
