import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createTable } from '../../shared/adapters/aws/create-table.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addClusterAsIs } from '../../shared/features/clusters/add.ts';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import { getValue } from '../../shared/features/credentials/get.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { isRefused } from '../../shared/model/errors.ts';
import { formatKubeconfig, parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { NAMESPACE, SELF_REVIEW } from '../../shared/model/kube.ts';
import type { Labels } from '../../shared/model/names.ts';
import { jsonOf } from '../../shared/model/schema.ts';
import type { Status } from '../../shared/model/status.ts';
import type { Kinds } from '../../shared/ports/integration.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Kube } from '../../shared/ports/services/kube.ts';
import { openEngineDeps } from '../../shared/wire/engine-deps.ts';
import {
  awsCalls,
  awsClientConfig,
  awsSettings,
  leadsElsewhere,
  pointEks,
  type AwsCall,
  type AwsClientConfig,
} from './aws.ts';
import { BUILT_CLI } from './build.ts';
import { issueCertificate } from './certificates.ts';
import type { ClusterAccess } from './kubernetes.ts';
import type { ClusterName, LabState } from './lab.ts';
import { outputOf, runProgram, type Outcome, type RunOptions } from './process.ts';
import { startProxy, type CuttableProxy, type ProxyMode } from './proxy.ts';

const QUICK_SETTINGS = { settle: '1s', minInterval: '2s' };
const forever = (): AbortSignal => new AbortController().signal;

/** One way into a cluster. */
export interface Address {
  server: string;
  caCert: string;
  login: Login;
  kubeconfig: string;
  kubeconfigFile: string;
}

/** A cluster, as its administrator. */
export interface LabCluster extends Address {
  name: string;
  kube: Kube;
  /** Gives stdout. Throws if kubectl fails. */
  kubectl: (args: readonly string[], input?: string) => Promise<string>;
  /** A door for this user, by client certificate. */
  certificate: (user: string, options?: { groups?: string[]; days?: number }) => Promise<Address>;
  /** The administrator's door through a proxy that can be cut. */
  proxy: (mode?: ProxyMode) => Promise<Address & CuttableProxy>;
}

export interface DeploymentOptions {
  /** Clusters to register as they are, under their own names. */
  register?: readonly ClusterName[];
  kinds?: Kinds;
  /** False leaves the table to `init` or to a stack. */
  table?: boolean;
}

/** A deployment in the lab that shares no name with any other. */
export interface LabDeployment {
  name: string;
  /** Exists in every cluster. */
  namespace: string;
  /** For child processes. */
  env: NodeJS.ProcessEnv;
  /** For SDK clients. Its access key is this deployment's alone. */
  aws: AwsClientConfig;
  deps: EngineDeps;
  context: CommandContext;
  clusters: Record<ClusterName, LabCluster>;
  /** The working directory of `cli`. */
  folder: string;
  /** Writes a file there, and gives its path. */
  file: (name: string, content: string | Uint8Array) => string;
  register: (name: string, door: { login: Login }, labels?: Labels) => Promise<void>;
  /** Applies a configuration. `version` and quick `settle` and `minInterval` are filled in. */
  configure: (config: { settings?: object; [section: string]: unknown }) => Promise<void>;
  run: (options?: { resync?: boolean }) => Promise<Status>;
  /** The built command line. `json` is its stdout, if that is JSON. */
  cli: (args: readonly string[], options?: RunOptions) => Promise<Outcome & { json: unknown }>;
  mirror: (credential: string, cluster?: string) => Promise<Record<string, string>>;
  /** Whether a kubeconfig, or a token at this cluster, is let in. Anything but yes or 401 throws. */
  accepts: (kubeconfigOrToken: string, cluster?: Address) => Promise<boolean>;
  /** The calls signed with this deployment's access key, oldest first. */
  awsCalls: () => Promise<AwsCall[]>;
  /** Makes DescribeCluster lead to this door for the EKS cluster of this name. */
  pointEks: (eksName: string, door: { server: string; caCert: string }) => Promise<void>;
  /** Closes its proxies. */
  close: () => Promise<void>;
}

async function accepts(kubeconfigOrToken: string, cluster?: Address): Promise<boolean> {
  const login = cluster
    ? { endpoint: cluster.login.endpoint, token: kubeconfigOrToken }
    : parseKubeconfig(kubeconfigOrToken);
  try {
    await (await dial(login, forever())).ask(SELF_REVIEW, {});
    return true;
  } catch (error) {
    if (isRefused(error, 401)) return false;
    throw error;
  }
}

export async function openDeployment(lab: LabState, options: DeploymentOptions = {}): Promise<LabDeployment> {
  const id = randomBytes(5).toString('hex');
  const name = `wheel-${id}`;
  const namespace = `ns-${id}`;
  const accessKeyId = `LABKEY${id.toUpperCase()}`;
  const aws = awsClientConfig(lab.aws, accessKeyId);
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([variable]) => !leadsElsewhere(variable))),
    ...awsSettings(lab.aws, accessKeyId),
    TOKENWHEEL_NAME: name,
  };
  const folder = join(lab.folder, name);
  mkdirSync(folder);
  const file: LabDeployment['file'] = (fileName, content) => {
    writeFileSync(join(folder, fileName), content);
    return join(folder, fileName);
  };
  const proxies: CuttableProxy[] = [];

  async function openCluster(access: ClusterAccess): Promise<LabCluster> {
    const { caCert, token } = access;
    const doorAt = (server: string, identity: Omit<Login, 'endpoint'>): Address => {
      const login = { endpoint: { server, caCert }, ...identity };
      const kubeconfig = formatKubeconfig(access.name, login);
      const kubeconfigFile = file(`${access.name}-${randomBytes(4).toString('hex')}.kubeconfig`, kubeconfig);
      return { server, caCert, login, kubeconfig, kubeconfigFile };
    };
    const door = doorAt(access.server, { token });
    const kube = await dial(door.login, forever());
    await kube.create(NAMESPACE, { metadata: { name: namespace } });
    const kubectlFlags = ['--kubeconfig', door.kubeconfigFile, '--cache-dir', join(lab.folder, 'kubectl')];
    return {
      ...door,
      name: access.name,
      kube,
      kubectl: (args, input) => outputOf(join(lab.bin, 'kubectl'), [...kubectlFlags, ...args], { env, input }),
      async certificate(user, request) {
        const pair = await issueCertificate(lab.bin, { name: user, ...request }, { cert: caCert, key: access.caKey });
        return doorAt(access.server, { clientCert: pair.cert, clientKey: pair.key });
      },
      async proxy(mode) {
        const proxy = await startProxy(access.server, mode);
        proxies.push(proxy);
        return { ...doorAt(proxy.url, { token }), ...proxy };
      },
    };
  }

  const [hub, edge, capped, context] = await Promise.all([
    openCluster(lab.clusters.hub),
    openCluster(lab.clusters.edge),
    openCluster(lab.clusters.capped),
    openEngineDeps({ name, aws, ...(options.kinds && { kinds: options.kinds }) }),
    options.table === false ? undefined : createTable(name, aws),
  ]);
  const { deps } = context;
  const deployment: LabDeployment = {
    name,
    namespace,
    env,
    aws,
    deps,
    context,
    clusters: { hub, edge, capped },
    folder,
    file,
    accepts,
    async register(clusterName, { login }, labels = {}) {
      await addClusterAsIs(context, clusterName, login, labels);
    },
    async configure(config) {
      const given = { version: 1, ...config, settings: { ...QUICK_SETTINGS, ...config.settings } };
      await apply(context, checkConfig(given, 'lab', deps.kinds).document);
    },
    run: (runOptions) => run(context, runOptions),
    async cli(args, given = {}) {
      const settings = { cwd: folder, ...given, env: { ...env, ...given.env } };
      const outcome = await runProgram(process.execPath, [BUILT_CLI, ...args], settings);
      return { ...outcome, json: jsonOf(outcome.stdout) };
    },
    mirror: async (credential, cluster) => (await getValue(deps, { credential, cluster })).stored,
    awsCalls: () => awsCalls(lab.aws, accessKeyId),
    pointEks: (eksName, door) => pointEks(lab.aws, eksName, door),
    close: async () => void (await Promise.all(proxies.map((proxy) => proxy.close()))),
  };
  for (const cluster of options.register ?? []) await deployment.register(cluster, deployment.clusters[cluster]);
  return deployment;
}
