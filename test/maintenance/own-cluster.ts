import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { startCluster, startEtcd } from '../../lab/servers/kubernetes.ts';
import { outputOf } from '../../lab/servers/process.ts';
import { lab } from '../support/lab.ts';

/** An API server that no other test has, to be maintained as an administrator would. It is `hub` to its deployments. */
export async function startOwnCluster() {
  const ground = { bin: lab().bin, folder: mkdtempSync(join(lab().folder, 'own-')) };
  let etcd = await startEtcd(ground);
  const hub = await startCluster(ground, etcd.url, 'hub');
  const etcdctl = (...args) => outputOf(join(ground.bin, 'etcdctl'), args, { env: {} });
  const snapshot = join(ground.folder, 'snapshot.db');
  return {
    ...hub,
    open: () => openDeployment({ ...lab(), clusters: { ...lab().clusters, hub: hub.access } }),
    read: (name) => readFileSync(join(hub.folder, name), 'utf8'),
    write: (name, text) => writeFileSync(join(hub.folder, name), text),
    backUp: () => etcdctl('--endpoints', etcd.url, 'snapshot', 'save', snapshot),
    async restore() {
      await hub.stop();
      await etcd.stop();
      rmSync(join(ground.folder, 'etcd'), { recursive: true });
      await etcdctl('snapshot', 'restore', snapshot, '--data-dir', join(ground.folder, 'etcd'));
      etcd = await startEtcd(ground, etcd.url);
      await hub.restart();
    },
    async stop() {
      await hub.stop();
      await etcd.stop();
    },
  };
}
