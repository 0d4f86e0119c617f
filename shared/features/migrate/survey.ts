import pMap from 'p-map';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { loginOf } from '../../core/members/reach.ts';
import { identityOf, loadAllStates } from '../../core/members/states.ts';
import { loadStatus } from '../../core/status/load.ts';
import type { Cluster, Login } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { SECRET, type KubeObject } from '../../model/kube.ts';
import type { Status } from '../../model/status.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { LoginKeeper } from '../../ports/login-keeper.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { clusterNamed } from '../commands/select.ts';
import { CLUSTERS_AT_ONCE, visitFreely, withoutAdministrator } from '../commands/visit.ts';

const PATIENCE = 30 * SECOND;

/** One installation of a tool. */
export interface Installation {
  keeper: LoginKeeper;
  hub: string;
  namespace: string;
}

/** A cluster of the fleet, and what it can be known by. */
export interface Member {
  cluster: Cluster;
  server: string | undefined;
  uid: string | undefined;
}

/** One look at the tool's Secrets and at the fleet. */
export interface Survey extends Installation {
  deps: EngineDeps;
  inventory: Inventory;
  status: Status;
  members: readonly Member[];
  secrets: readonly KubeObject[];
  /** Connects once to each cluster. Where tokenwheel is confined, it looks with the tool's own `token`. */
  enter(cluster: string, token?: string): Promise<ClusterContext>;
}

export function ownLogin({ deps, inventory }: Pick<Survey, 'deps' | 'inventory'>, cluster: Cluster): Promise<Login> {
  return loginOf(deps, inventory, cluster, deps.clock.timeout(PATIENCE));
}

async function membersOf(deps: EngineDeps, inventory: Inventory): Promise<Member[]> {
  const states = await loadAllStates(deps);
  const memberOf = async (cluster: Cluster): Promise<Member> => {
    const { server, uid } = identityOf(inventory.seats.get(cluster.name)?.member, states.get(cluster.name)?.record);
    // Only a cluster that has never been reached has no address on record.
    const login = server ? undefined : await ownLogin({ deps, inventory }, cluster).catch(() => undefined);
    return { cluster, server: server ?? login?.endpoint.server, uid };
  };
  return pMap(inventory.clusters.values(), memberOf, { concurrency: CLUSTERS_AT_ONCE });
}

export async function surveyOf(deps: EngineDeps, installation: Installation): Promise<Survey> {
  const { keeper, hub, namespace } = installation;
  const inventory = await loadInventory(deps);
  clusterNamed(inventory, hub);
  const entered = new Map<string, Promise<ClusterContext>>();
  const enter = (cluster: string, token?: string): Promise<ClusterContext> => {
    const key = `${cluster} ${token ?? ''}`;
    const context = entered.get(key) ?? visitFreely(deps, cluster, inventory, token).then((pass) => pass.context);
    entered.set(key, context);
    return context;
  };
  // The receipts first, so that no Secret is judged by one that came after it was read.
  const [status, members] = await Promise.all([loadStatus(deps), membersOf(deps, inventory)]);
  const labelSelector = `${keeper.label.key}=${keeper.label.value}`;
  const listed = await (await enter(hub)).kube.list(SECRET, { namespace, labelSelector }).catch((error: unknown) => {
    throw withoutAdministrator(hub, error);
  });
  const secrets = listed.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return { ...installation, deps, inventory, status, members, secrets, enter };
}
