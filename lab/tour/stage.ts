import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { createTable } from '../../shared/adapters/aws/create-table.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SELF_REVIEW } from '../../shared/model/kube.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import { openEngineDeps } from '../../shared/wire/engine-deps.ts';
import { MemoryWorld } from '../memory/world.ts';
import { awsClientConfig } from '../servers/aws.ts';
import { startLab, type ClusterName } from '../servers/lab.ts';
import { runProgram } from '../servers/process.ts';

const selfReviewSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });

/** Where the tour takes place. */
export interface Stage {
  description: string;
  deps: EngineDeps;
  /** A cluster's administrator. */
  login: (cluster: ClusterName) => Login;
  /** Missing where there is no server for it to call. Gives all that it prints. */
  kubectl?: (kubeconfig: string, args: readonly string[]) => Promise<string>;
  close: () => Promise<void>;
}

export async function realStage(): Promise<Stage> {
  const { state, stop } = await startLab();
  const aws = awsClientConfig(state.aws, 'TOUR');
  await createTable('tour', aws);
  return {
    description: 'Three real Kubernetes API servers are running on loopback, with moto standing in for AWS.',
    deps: (await openEngineDeps({ name: 'tour', aws })).deps,
    login(cluster) {
      const { server, caCert, token } = state.clusters[cluster];
      return { endpoint: { server, caCert }, token };
    },
    async kubectl(kubeconfig, args) {
      const env = { HOME: state.folder, KUBECONFIG: join(state.folder, 'deployer.yaml') };
      writeFileSync(env.KUBECONFIG, kubeconfig);
      const { stdout, stderr } = await runProgram(join(state.bin, 'kubectl'), args, { env });
      return `${stdout}${stderr}`.trim();
    },
    close: stop,
  };
}

export function memoryStage(reason: string): Stage {
  const deps = new MemoryWorld({ start: Date.now() });
  const clusters = { hub: deps.addCluster('hub'), edge: deps.addCluster('edge'), capped: deps.addCluster('capped') };
  clusters.capped.longestToken = HOUR;
  return {
    description: `This tour runs IN MEMORY: the engine is the real one, and the clusters and AWS are stand-ins.\nThe reason: ${reason}\nThen run \`npm start\` again for the tour on real API servers.`,
    deps,
    login: (cluster) => parseKubeconfig(clusters[cluster].kubeconfig),
    close: async () => undefined,
  };
}

/** Who the cluster takes this kubeconfig for. Throws `Refused` if it rejects it. */
export async function userOf({ deps }: Stage, kubeconfig: string): Promise<string> {
  const kube = await deps.dial(parseKubeconfig(kubeconfig), new AbortController().signal);
  return selfReviewSchema.parse(await kube.ask(SELF_REVIEW, {})).status.userInfo.username;
}
