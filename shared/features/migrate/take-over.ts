import { InputError, messageOf } from '../../model/errors.ts';
import { refText, SECRET } from '../../model/kube.ts';
import { addCluster } from '../clusters/add.ts';
import type { CommandContext } from '../commands/context.ts';
import { visitFreely } from '../commands/visit.ts';
import { note } from '../history/history.ts';
import { needsAdministrator } from './before-rotation.ts';
import type { StepOf } from './step.ts';
import { markFor, patchMetadata, tokenIn, type Holder } from './token-secret.ts';

/** Gives tokenwheel access of its own where it needs that, and then marks the legacy token's Secret. */
export async function takeOver(
  context: CommandContext,
  holder: Holder,
  { cluster, source, token, login }: StepOf<'takeOver'>,
): Promise<string> {
  if (login) {
    // A hub's Secret must never move a name to another cluster.
    await addCluster(context, cluster, login, {}, { confirm: async () => false }).catch((error: unknown) => {
      const denied = error instanceof InputError && messageOf(error).includes('may not set up access');
      throw denied ? new Error(needsAdministrator(cluster), { cause: error }) : error;
    });
  }
  const { kube } = (await visitFreely(context.deps, cluster, undefined, token)).context;
  const name = refText(source.metadata);
  // Read again, since the cluster labels a legacy token's Secret whenever the token is first used in a day.
  const live = await kube.get(SECRET, source.metadata);
  if (!live || tokenIn(live) !== tokenIn(source)) throw new Error(`${name} has just changed. Run this again.`);
  await note(context, { action: 'migrating', cluster, reason: `${holder.text} holds the legacy token ${name}` });
  await patchMetadata(kube, live, { annotations: markFor(holder, 'held') });
  return `${login ? `${cluster} is registered, with access of tokenwheel's own. ` : ''}${name} in ${cluster} is marked.`;
}
