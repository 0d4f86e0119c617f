import pMap from 'p-map';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { loadAllStates } from '../../core/store/state.ts';
import { loggedReason } from '../../model/bugs.ts';
import type { Login } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { clusterSecretName, nameBehind, nameSchema, type Labels } from '../../model/names.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import { addCluster, addClusterAsIs, aliasWarnings, recordIdentity, TOKEN_ROOM, type Move } from './add.ts';
import { glimpse } from './earlier-cluster.ts';
import { enrol } from './enrol.ts';
import { checkStorable, enterFleet, noteRegistered, storeLogin, type Stored } from './registration.ts';
import { routeOf } from './route.ts';

// `clusters add --all-contexts`. One that fails stops no other, and no name is ever moved to another cluster.

const CLUSTERS_AT_ONCE = 16;

export interface Candidate {
  name: string;
  /** Called in its turn, since it may run a plugin. */
  login: () => Promise<Login>;
}

export interface Addition {
  name: string;
  outcome: 'added' | 'repaired' | 'failed';
  reason?: string | undefined;
  warnings: string[];
}

export interface ManyOptions {
  labels: Labels;
  asIs?: boolean | undefined;
  onEach?: ((addition: Addition) => void) | undefined;
}

type Attempt = Addition & { stored?: Stored; uid?: string | undefined };

/** A name with no past needs none of the care that `addCluster` takes, and joins the fleet together with the others. */
async function addFresh(
  { deps }: CommandContext,
  inventory: Inventory,
  name: string,
  given: Login,
  labels: Labels,
): Promise<Attempt> {
  const { login, endpoint, warnings } = await routeOf(deps, inventory, { name, labels }, given);
  checkStorable(formatKubeconfig(name, { endpoint, token: TOKEN_ROOM }));
  const { settings } = inventory.config;
  const [seen, { kubeconfig, generation }] = await Promise.all([
    glimpse(deps, login),
    enrol(deps, name, login, { ttl: settings.accessTtl, labels: settings.labels }),
  ]);
  const onStored = (): Promise<void> => recordIdentity(deps, name, endpoint, seen);
  const stored = await storeLogin(deps, { name, labels, kubeconfig, generation, onStored }, undefined);
  return { name, outcome: 'added', warnings, stored, uid: seen.uid };
}

function refuseMove(name: string, { from, to }: Move): never {
  throw new InputError(
    `${name} leads to ${from}, and this context to another cluster, at ${to}. To move the name, add it alone; or add this context under another.`,
  );
}

export async function addClusters(
  context: CommandContext,
  candidates: readonly Candidate[],
  options: ManyOptions,
): Promise<Addition[]> {
  const { deps } = context;
  const { labels, asIs, onEach } = options;
  checkLabels(labels);
  const [inventory, states] = await Promise.all([loadInventory(deps), loadAllStates(deps)]);
  const known = new Set([...inventory.clusters.keys(), ...[...states.keys()].map((name) => nameBehind(name) ?? name)]);

  const attempt = async ({ name, login }: Candidate): Promise<Attempt> => {
    checkValid(nameSchema, name);
    const given = await login();
    if (!asIs && !known.has(name) && !(await deps.secrets.describe(clusterSecretName(deps.deployment.name, name))))
      return addFresh(context, inventory, name, given, labels);
    const confirm = async (move: Move): Promise<boolean> => refuseMove(name, move);
    const added = await (asIs ? addClusterAsIs : addCluster)(context, name, given, labels, { confirm });
    const warnings = [...('warning' in added && added.warning ? [added.warning] : []), ...added.warnings];
    return { name, outcome: inventory.clusters.has(name) ? 'repaired' : 'added', warnings };
  };
  const attemptAloud = async (candidate: Candidate): Promise<Attempt> => {
    const result = await attempt(candidate).catch((error: unknown): Attempt => ({
      name: candidate.name,
      outcome: 'failed',
      reason: loggedReason(deps.log, error),
      warnings: [],
    }));
    onEach?.(result);
    return result;
  };
  const attempts = await pMap(candidates, attemptAloud, { concurrency: CLUSTERS_AT_ONCE });

  const fresh = attempts.flatMap(({ stored }) => stored ?? []);
  if (fresh.length > 0) await noteRegistered(context, await enterFleet(deps, fresh));
  const members = [...inventory.clusters.keys()].map((name) => ({ name, uid: states.get(name)?.record?.uid }));
  return attempts.map(({ name, outcome, reason, warnings, uid }) => {
    const others = [...members, ...attempts].filter((other) => uid && other.uid === uid && other.name !== name);
    return { name, outcome, reason, warnings: [...warnings, ...aliasWarnings(others.map((other) => other.name))] };
  });
}
