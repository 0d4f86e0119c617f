import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { startAws } from './aws.ts';
import { issueCertificate } from './certificates.ts';
import { installTools, SERVERS } from './install.ts';
import { clusterAccessSchema, startCluster, startEtcd, type RunningCluster, PUBLIC_ROOTS } from './kubernetes.ts';
import { scratchFolder } from './process.ts';

/** All that another process needs in order to use a running lab. */
const labStateSchema = z.object({
  /** The folder of kubectl, garage and the other programs. */
  bin: z.string(),
  /** Removed when the lab stops. */
  folder: z.string(),
  /** moto's address. */
  aws: z.string(),
  /** A stand-in for a public authority: the API servers trust an issuer that has a certificate from it. */
  publicCa: z.object({ cert: z.string(), key: z.string() }),
  clusters: z.object({ hub: clusterAccessSchema, edge: clusterAccessSchema, capped: clusterAccessSchema }),
});
export type LabState = z.infer<typeof labStateSchema>;
export type ClusterName = keyof LabState['clusters'];
export const CLUSTER_NAMES: readonly ClusterName[] = ['hub', 'edge', 'capped'];

/** A cap on tokens as managed clusters have, and an admission plugin that OpenShift turns on. */
const STRICT = {
  'service-account-max-token-expiration': '1h',
  'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement',
};

export interface Lab {
  state: LabState;
  stop: () => Promise<void>;
}

/** Starts three clusters and moto, installing them first if need be. */
export async function startLab(
  say?: (line: string) => void,
): Promise<Lab & { clusters: Record<ClusterName, RunningCluster> }> {
  const bin = await installTools(SERVERS, say);
  const folder = scratchFolder();
  const ground = { bin, folder: folder.path };
  const starting: Promise<{ stop: () => Promise<void> }>[] = [];
  const keep = <T extends { stop: () => Promise<void> }>(server: Promise<T>): Promise<T> => {
    starting.push(server);
    return server;
  };
  const stop = async (): Promise<void> => {
    await Promise.allSettled(starting.map(async (server) => (await server).stop()));
    folder.remove();
  };
  try {
    const publicCa = await issueCertificate(bin, { name: 'public-ca', days: 3650 });
    writeFileSync(join(folder.path, PUBLIC_ROOTS), publicCa.cert);
    const etcd = await keep(startEtcd(ground));
    const [aws, hub, edge, capped] = await Promise.all([
      keep(startAws(ground)),
      keep(startCluster(ground, etcd.url, 'hub')),
      keep(startCluster(ground, etcd.url, 'edge')),
      keep(startCluster(ground, etcd.url, 'capped', STRICT)),
    ]);
    const clusters = { hub: hub.access, edge: edge.access, capped: capped.access };
    return { state: { ...ground, aws: aws.url, publicCa, clusters }, clusters: { hub, edge, capped }, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Shares a running lab's clusters. moto slows as it fills, so that is started afresh. */
export async function attachLab(shared: LabState): Promise<Lab> {
  const folder = scratchFolder();
  const aws = await startAws({ bin: shared.bin, folder: folder.path });
  return {
    state: { ...shared, folder: folder.path, aws: aws.url },
    stop: () => aws.stop().then(folder.remove),
  };
}

/** A lab of our own, or the running one whose state file `TOKENWHEEL_LAB` names. */
export function openLab(): Promise<Lab> {
  const file = process.env.TOKENWHEEL_LAB;
  return file ? attachLab(labStateSchema.parse(JSON.parse(readFileSync(file, 'utf8')))) : startLab();
}
