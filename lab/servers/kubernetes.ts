import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { issueCertificate, newKey } from './certificates.ts';
import { freePort, startServer, type Server } from './process.ts';

/** The lab is shorter of processor time than of memory. */
const GOGC = '400';

/** Enough for garbage collection, namespace deletion, default accounts, aggregated roles and rollouts. */
const CONTROLLERS = [
  'garbagecollector',
  'clusterrole-aggregation',
  'serviceaccount',
  'serviceaccount-token',
  'namespace',
  'deployment',
  'replicaset',
  'statefulset',
  'daemonset',
];

export const NO_ISSUERS = 'apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\njwt: []\n';
/** In the lab's folder: all that the API servers take for public authorities. */
export const PUBLIC_ROOTS = 'public-roots.crt';

export const clusterAccessSchema = z.object({
  name: z.string(),
  server: z.string(),
  /** The authority behind the server's certificate, and behind the client certificates that it accepts. */
  caCert: z.string(),
  caKey: z.string(),
  /** An administrator's. */
  token: z.string(),
  kubeconfigFile: z.string(),
  /** Its `--authentication-config`, which it reads again when that changes. */
  authenticationFile: z.string(),
});
export type ClusterAccess = z.infer<typeof clusterAccessSchema>;

export interface RunningCluster {
  access: ClusterAccess;
  /** Ends the API server and its controllers. Their data stays in etcd. */
  stop: () => Promise<void>;
  /** Starts them again on the same port, ending them first if they run. */
  restart: () => Promise<void>;
  /** Starts the controllers again, which read their files only then. `more` are run besides the usual ones. */
  restartControllers: (more?: readonly string[]) => Promise<void>;
  /** Holds `ca.crt`, `serving.crt`, `serving.key`, `signing.key` and `accounts.key`, the keys that it accepts. */
  folder: string;
  freeze: () => void;
  thaw: () => void;
}

/** Where the programs are, and where their files go. */
export interface Ground {
  bin: string;
  folder: string;
}

function flags(values: Record<string, string | number | boolean>): string[] {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

/** `at`: the address of one that it takes the place of. */
export async function startEtcd({ bin, folder }: Ground, at?: string): Promise<Server & { url: string }> {
  const url = at ?? `http://127.0.0.1:${await freePort()}`;
  const peer = `http://127.0.0.1:${await freePort()}`;
  const args = flags({
    'data-dir': join(folder, 'etcd'),
    'listen-client-urls': url,
    'advertise-client-urls': url,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
    'unsafe-no-fsync': true,
  });
  const env = { GOGC, ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) };
  const ready = async (): Promise<boolean> => (await fetch(`${url}/health`)).ok;
  return { url, ...(await startServer(join(bin, 'etcd'), args, { folder, env, ready })) };
}

/** The body of a successful GET, as the administrator. */
function fetchOk({ server, caCert, token }: ClusterAccess, path: string): Promise<string | undefined> {
  const options = { ca: caCert, headers: { authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(10_000) };
  return new Promise((resolve, reject) => {
    get(`${server}${path}`, options, (reply) => {
      text(reply).then((body) => resolve(reply.statusCode === 200 ? body : undefined), reject);
    }).on('error', reject);
  });
}

/** A kube-apiserver and its controller manager, with keys of their own. There is no node and no scheduler. */
export async function startCluster(
  { bin, folder: parent }: Ground,
  etcd: string,
  name: string,
  extraFlags: Record<string, string> = {},
): Promise<RunningCluster> {
  const folder = join(parent, name);
  mkdirSync(folder);
  const file = (fileName: string, content: string): string => {
    writeFileSync(join(folder, fileName), content, { mode: 0o600 });
    return join(folder, fileName);
  };
  const port = await freePort();
  const server = `https://127.0.0.1:${port}`;
  const token = randomBytes(24).toString('hex');
  const ca = await issueCertificate(bin, { name: `${name}-ca`, days: 3650 });
  const altNames = ['IP:127.0.0.1', 'DNS:localhost', `DNS:${name}.lab.test`];
  const serving = await issueCertificate(bin, { name, altNames }, ca);
  const kubeconfigFile = file('kubeconfig', formatKubeconfig(name, { endpoint: { server, caCert: ca.cert }, token }));
  const authenticationFile = file('authentication.yaml', NO_ISSUERS);
  const access = { name, server, caCert: ca.cert, caKey: ca.key, token, kubeconfigFile, authenticationFile };
  const caFile = file('ca.crt', ca.cert);
  const key = newKey();
  const signingKey = file('signing.key', key);

  const apiArgs = flags({
    'etcd-servers': etcd,
    'etcd-prefix': `/${name}`,
    'bind-address': '127.0.0.1',
    'secure-port': port,
    // It refuses to advertise loopback. With no reconciler, this documentation address is never used.
    'advertise-address': '192.0.2.1',
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.96.0.0/16',
    'tls-cert-file': file('serving.crt', serving.cert),
    'tls-private-key-file': file('serving.key', serving.key),
    'client-ca-file': caFile,
    'token-auth-file': file('tokens.csv', `${token},lab-admin,lab-admin,system:masters\n`),
    'authentication-config': authenticationFile,
    'authorization-mode': 'RBAC',
    'enable-bootstrap-token-auth': 'true',
    'service-account-issuer': `https://${name}.lab.test`,
    'service-account-key-file': file('accounts.key', key),
    'service-account-signing-key-file': signingKey,
    'kubelet-preferred-address-types': 'InternalIP',
    ...extraFlags,
  });
  const controllerArgs = flags({
    kubeconfig: kubeconfigFile,
    'leader-elect': false,
    'secure-port': 0,
    'service-account-private-key-file': signingKey,
    'root-ca-file': caFile,
    'kube-api-qps': 200,
    'kube-api-burst': 400,
  });
  const apiIsReady = async (): Promise<boolean> => (await fetchOk(access, '/readyz')) !== undefined;
  // `edit` has no rules until the controllers have gathered them.
  const rolesAreReady = async (): Promise<boolean> =>
    (await fetchOk(access, '/apis/rbac.authorization.k8s.io/v1/clusterroles/edit'))?.includes('"pods"') ?? false;

  const env = { SSL_CERT_FILE: join(parent, PUBLIC_ROOTS), GOGC };
  const running: Server[] = [];
  const stop = async (): Promise<void> => void (await Promise.all(running.splice(0).map((each) => each.stop())));
  let controllers = CONTROLLERS;
  const restartControllers = async (more: readonly string[] = []): Promise<void> => {
    await running.splice(1)[0]?.stop();
    controllers = [...controllers, ...more];
    const args = [...controllerArgs, ...flags({ controllers: controllers.join() })];
    running.push(await startServer(join(bin, 'kube-controller-manager'), args, { folder, ready: rolesAreReady }));
  };
  const restart = async (): Promise<void> => {
    await stop();
    try {
      running.push(await startServer(join(bin, 'kube-apiserver'), apiArgs, { folder, env, ready: apiIsReady }));
      await restartControllers();
    } catch (error) {
      await stop();
      throw error;
    }
  };
  await restart();
  return {
    access,
    stop,
    restart,
    restartControllers,
    folder,
    freeze: () => running[0]?.freeze(),
    thaw: () => running[0]?.thaw(),
  };
}
