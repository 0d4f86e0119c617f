import { MemoryTable } from '../../lab/memory/table.ts';
import { MemoryWorld } from '../../lab/memory/world.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { refreshRegistered } from '../../shared/core/members/refresh.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { getValue } from '../../shared/features/credentials/get.ts';
import { parseDuration } from '../../shared/model/duration.ts';
import { Refused } from '../../shared/model/errors.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';

export function deployer(overrides = {}) {
  return { clusters: '*', serviceAccountToken: { namespace: 'default', name: 'deployer', create: true }, ...overrides };
}

/** From now on the cluster lists this resource as one without its CRD would. */
export function stopServing(cluster, { kind }) {
  const open = cluster.kube.bind(cluster);
  cluster.kube = (token) => {
    const kube = open(token);
    const list = (resource, options) =>
      resource.kind === kind ? Promise.reject(new Refused(404, 'not found')) : kube.list(resource, options);
    return { ...kube, list };
  };
}

/** An in-memory deployment with these clusters registered and this configuration applied. */
export async function inMemory(config, { names = ['a'], kinds = undefined } = {}) {
  const deps = new MemoryWorld({ kinds });
  const context = { deps, actor: 'test' };
  const clusters = Object.fromEntries(names.map((name) => [name, deps.addCluster(name)]));
  for (const name of names) await addClusterAsIs(context, name, parseKubeconfig(clusters[name].kubeconfig), {});
  const configure = (next) => apply(context, checkConfig({ version: 1, ...next }, 'test', deps.kinds).document);
  await configure(config);
  return {
    deps,
    context,
    clusters,
    configure,
    run: (options = {}) => run(context, options),
    /** Leaves an empty table, at the moment when its clusters can be recovered. */
    async loseTable() {
      deps.table = new MemoryTable();
      await refreshRegistered(deps);
      deps.clock.advance((await loadInventory(deps)).config.settings.settle);
    },
    /** Moves the clock, then runs. */
    after(duration, options = {}) {
      deps.clock.advance(parseDuration(duration));
      return run(context, options);
    },
    mirror: async (credential = 'deployer', cluster = 'a') => (await getValue(deps, { credential, cluster })).stored,
    works: (token, cluster = 'a') => clusters[cluster].userOf(token) !== undefined,
    anchors: (cluster = 'a') => clusters[cluster].objects.list(SECRET, { fieldSelector: 'type=tokenwheel.dev/anchor' }),
  };
}
