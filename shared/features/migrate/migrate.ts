import pMap from 'p-map';
import { SECOND } from '../../model/duration.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { namespaceSchema } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkValid } from '../commands/valid.ts';
import { CLUSTERS_AT_ONCE } from '../commands/visit.ts';
import { additionsFor, type Additions } from './configuration.ts';
import { observe, obstacleOf, type Observed } from './next-step.ts';
import { revokeLegacy } from './revoke.ts';
import type { Standing, StepName } from './step.ts';
import { surveyOf, type Installation, type Survey } from './survey.ts';
import { takeOver } from './take-over.ts';
import { holderOf } from './token-secret.ts';

// Nothing of a migration is in the table. Each run works out the next step from the clusters, so any run may be cut off.

export interface MigrateOptions {
  tool: string;
  cluster: string;
  namespace?: string | undefined;
  confirm?: boolean | undefined;
}

export interface Taken {
  secret: string;
  step: StepName;
  failed: boolean;
  outcome: string;
}

export interface Migration {
  /** What this run did. */
  taken: Taken[];
  /** How each Secret stands after that. */
  secrets: Standing[];
  /** To merge into the configuration in force. Omitted if no Secret waits for that. */
  configuration?: Additions | undefined;
}

interface Look {
  survey: Survey;
  all: Observed[];
}

/** The most that the tool is given to notice a new token, before the legacy one goes. */
const LONGEST_PAUSE = 10 * SECOND;

async function look(deps: EngineDeps, installation: Installation): Promise<Look> {
  const survey = await surveyOf(deps, installation);
  const all = await pMap(survey.secrets, (secret) => observe(survey, secret), { concurrency: CLUSTERS_AT_ONCE });
  return { survey, all };
}

/** Keeps only those deletions that are still right after a pause. */
async function afterPause(deps: EngineDeps, { survey, all }: Look): Promise<Observed[]> {
  const deleting = all.filter(({ step }) => step.next === 'revoke').map(({ standing }) => standing.secret);
  if (deleting.length === 0) return [];
  await deps.clock.sleep(Math.min(survey.inventory.config.settings.settle, LONGEST_PAUSE));
  const again = await look(deps, survey);
  return again.all.filter(({ step, standing }) => step.next === 'revoke' && deleting.includes(standing.secret));
}

/** One cluster's steps, in turn: two Secrets may share a token, and the cluster is registered once. */
async function takeInTurn(context: CommandContext, hub: string, steps: readonly Observed[]): Promise<Taken[]> {
  const taken: Taken[] = [];
  let registered = false;
  for (const { secret, step, standing } of steps) {
    const holder = holderOf(context.deps.deployment, hub, secret);
    const about = { secret: standing.secret, step: step.next };
    try {
      let outcome: string | undefined;
      if (step.next === 'revoke') outcome = await revokeLegacy(context, holder, step);
      if (step.next === 'takeOver') {
        outcome = await takeOver(context, holder, registered ? { ...step, login: undefined } : step);
        registered ||= step.login !== undefined;
      }
      if (outcome !== undefined) taken.push({ ...about, failed: false, outcome });
    } catch (error) {
      taken.push({ ...about, failed: true, outcome: obstacleOf(context, error) });
    }
  }
  return taken;
}

async function takeSteps(context: CommandContext, first: Look): Promise<Taken[]> {
  const due = [...first.all.filter(({ step }) => step.next === 'takeOver'), ...(await afterPause(context.deps, first))];
  const inCluster = (cluster: string | undefined): Promise<Taken[]> =>
    takeInTurn(
      context,
      first.survey.hub,
      due.filter(({ step }) => step.cluster === cluster),
    );
  const clusters = new Set(due.map(({ step }) => step.cluster));
  return (await pMap(clusters, inCluster, { concurrency: CLUSTERS_AT_ONCE })).flat();
}

/** Shows the next step for each of a tool's cluster Secrets. With `confirm`, it first takes one for each. */
export async function migrate(context: CommandContext, options: MigrateOptions): Promise<Migration> {
  const { deps } = context;
  const keeper = deps.kinds.keepers.find(({ name }) => name === options.tool);
  if (!keeper) {
    const known = deps.kinds.keepers.map(({ name }) => name);
    throw new InputError(`there is no migration from "${options.tool}". ${suggest(options.tool, known)}`);
  }
  const { cluster: hub, namespace = keeper.namespace } = options;
  checkValid(namespaceSchema, namespace);
  const installation = { keeper, hub, namespace };
  const first = await look(deps, installation);
  if (first.all.length === 0) {
    throw new InputError(
      `${hub} has no ${keeper.title} cluster Secret in the namespace ${namespace}. Check --cluster and --namespace against \`tokenwheel audit\`.`,
    );
  }
  const taken = options.confirm ? await takeSteps(context, first) : [];
  const { survey, all } = taken.length > 0 ? await look(deps, installation) : first;
  const additions = additionsFor(survey, all);
  return {
    taken,
    secrets: all.map(({ standing }) => standing),
    configuration: Object.keys(additions).length > 0 ? additions : undefined,
  };
}
