import { ownerLabels } from '../../model/marks.ts';
import type { Settings } from '../../model/settings.ts';
import { teamMark } from '../../model/teams.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';

function noCalls(): never {
  throw new Error('a preview calls nothing');
}

/**
 * A site with no cluster behind it, in which every object exists and is ours. A source that is asked to release its
 * objects there gives the names of all that it could have made.
 */
export function assumedContext(
  { deployment, clock }: StoreDeps,
  settings: Settings,
  name: string,
  team?: string,
): ClusterContext {
  const kube: Kube = {
    get: async (_resource, ref) => ({
      metadata: {
        namespace: ref.namespace,
        name: ref.name,
        uid: '',
        resourceVersion: '',
        labels: ownerLabels(deployment),
        annotations: teamMark(team),
      },
    }),
    delete: async () => undefined,
    list: noCalls,
    create: noCalls,
    apply: noCalls,
    patch: noCalls,
    ask: noCalls,
    signingKeys: noCalls,
    as: noCalls,
    dryRun: noCalls,
    portForward: noCalls,
  };
  return {
    deployment,
    settings,
    labels: settings.labels,
    cluster: { name, labels: {} },
    kube,
    endpoint: { server: '' },
    published: { server: '' },
    secrets: { read: noCalls, describe: noCalls },
    services: noCalls,
    logins: { plugins: [], formats: [] },
    http: noCalls,
    now: () => clock.now(),
    dial: noCalls,
    thorough: false,
    may: async () => true,
    listable: async () => undefined,
    persist: (write) => write(),
    once: (_key, read) => read(),
  };
}
