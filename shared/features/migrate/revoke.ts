import { poll } from '../../lib/retry.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { refText, SECRET, type KubeObject } from '../../model/kube.ts';
import type { Kube } from '../../ports/services/kube.ts';
import type { CommandContext } from '../commands/context.ts';
import { visitFreely } from '../commands/visit.ts';
import { note } from '../history/history.ts';
import type { StepOf } from './step.ts';
import { bearerOf, markFor, markOn, otherHolders, patchMetadata, tokenIn, type Holder } from './token-secret.ts';

/**
 * An API server refuses a token once its Secret is being deleted. This keeps the Secret, and so the token to try, until
 * that has been seen, however often the command is cut off.
 */
const FINALIZER = 'tokenwheel.dev/confirm-refusal';
/** An API server remembers for 10 s that a token was good. */
const REFUSAL = { every: SECOND, within: 45 * SECOND };

function otherFinalizers({ metadata }: KubeObject): string[] {
  return (metadata.finalizers ?? []).filter((finalizer) => finalizer !== FINALIZER);
}

async function confirmRefusal(context: CommandContext, cluster: string, kube: Kube, live: KubeObject): Promise<string> {
  const [name, token] = [refText(live.metadata), tokenIn(live)];
  if (!token) throw new Error(`${name} holds no token to try. Take the finalizer ${FINALIZER} off it yourself.`);
  const refused = await poll(context.deps.clock, REFUSAL, async () => !(await bearerOf(kube, token)) || undefined);
  if (!refused) {
    throw new Error(
      `${name} is deleted, but ${cluster} still takes its token after ${formatDuration(REFUSAL.within)}. See that its API server does not run with --service-account-lookup=false, and run this again.`,
    );
  }
  const reason = `${name} is deleted, and the cluster refuses its token (401)`;
  await note(context, { action: 'legacyTokenRefused', cluster, reason });
  const left = await kube.get(SECRET, live.metadata);
  if (left?.metadata.uid === live.metadata.uid) await patchMetadata(kube, left, { finalizers: otherFinalizers(left) });
  return `${name} in ${cluster} is deleted, and its token is refused (401).`;
}

/** Lets go of the legacy token. The last holder to do so deletes it. Undefined if that has been done meanwhile. */
export async function revokeLegacy(
  context: CommandContext,
  holder: Holder,
  { cluster, source, token }: StepOf<'revoke'>,
): Promise<string | undefined> {
  const { kube } = (await visitFreely(context.deps, cluster, undefined, token)).context;
  const live = await kube.get(SECRET, source.metadata);
  if (live?.metadata.uid !== source.metadata.uid || !markOn(live, holder)) return undefined;
  if (live.metadata.deletionTimestamp) return confirmRefusal(context, cluster, kube, live);

  const name = refText(live.metadata);
  const annotations = markFor(holder, 'released');
  const [other] = otherHolders(live, holder);
  if (other) {
    await patchMetadata(kube, live, { annotations });
    return `${name} in ${cluster} stays until ${other.text} has moved on too.`;
  }
  const held = await patchMetadata(kube, live, { annotations, finalizers: [...otherFinalizers(live), FINALIZER] });
  await kube.delete(SECRET, held.metadata, held.metadata.resourceVersion);
  await note(context, { action: 'legacyTokenDeleted', cluster, reason: `${name}, which ${holder.text} held` });
  return confirmRefusal(context, cluster, kube, held);
}
