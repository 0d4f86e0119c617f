import pMap from 'p-map';
import { openFleet } from '../../core/members/refresh.ts';
import { loadAllStates } from '../../core/members/states.ts';
import { loggedReason } from '../../model/bugs.ts';
import type { Login } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { nameSchema, type Labels } from '../../model/names.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import type { Installed } from '../rights/install.ts';
import type { Identifier } from '../rights/subject.ts';
import { addCluster, addClusterAsIs } from './add.ts';
import type { Move } from './register.ts';

// `clusters add --all-contexts`. One that fails stops no other, and no name is ever moved to another cluster.

const CLUSTERS_AT_ONCE = 16;

export interface Context {
  name: string;
  /** Called in its turn, since it may run a plugin. */
  login: () => Promise<Login>;
}

export interface Addition {
  name: string;
  outcome: 'added' | 'repaired' | 'failed';
  reason?: string | undefined;
  warnings: string[];
  rights?: Installed | undefined;
}

export interface ManyOptions {
  labels: Labels;
  asIs?: boolean | undefined;
  identifier?: Identifier | undefined;
  onEach?: ((addition: Addition) => void) | undefined;
}

function refuseMove(name: string, { from, to }: Move): never {
  throw new InputError(
    `${name} leads to ${from}, and this context to another cluster, at ${to}. To move the name, add it alone; or add this context under another.`,
  );
}

export async function addClusters(
  context: CommandContext,
  contexts: readonly Context[],
  { labels, asIs, identifier, onEach }: ManyOptions,
): Promise<Addition[]> {
  const { deps } = context;
  checkLabels(labels);
  const inventory = await openFleet(deps);
  const states = await loadAllStates(deps, inventory);
  const attempt = async ({ name, login }: Context): Promise<Addition> => {
    checkValid(nameSchema, name);
    const confirm = async (move: Move): Promise<boolean> => refuseMove(name, move);
    const added = await (asIs ? addClusterAsIs : addCluster)(context, name, await login(), labels, {
      confirm,
      states,
      identifier,
    });
    const warnings = [...('warning' in added && added.warning ? [added.warning] : []), ...added.warnings];
    const rights = 'rights' in added ? added.rights : undefined;
    return { name, outcome: inventory.clusters.has(name) ? 'repaired' : 'added', warnings, rights };
  };
  const attemptAloud = async (one: Context): Promise<Addition> => {
    const result = await attempt(one).catch((error: unknown): Addition => ({
      name: one.name,
      outcome: 'failed',
      reason: loggedReason(deps.log, error),
      warnings: [],
    }));
    onEach?.(result);
    return result;
  };
  return pMap(contexts, attemptAloud, { concurrency: CLUSTERS_AT_ONCE });
}
