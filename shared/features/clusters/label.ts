import { withRegistrations } from '../../core/members/membership.ts';
import { changeRegistered } from '../../core/members/registrations.ts';
import type { Cluster } from '../../model/cluster.ts';
import { chosenTags, LABEL_TAG_PREFIX, labelTags, MARK } from '../../model/marks.ts';
import { clusterSecretName, type Labels } from '../../model/names.ts';
import { type CommandContext } from '../commands/context.ts';
import { checkLabels } from '../commands/valid.ts';
import { note } from '../history/history.ts';
import { registeredCluster, requireNotConfigured } from './registered.ts';
import { stillChosen } from './route.ts';

export async function labelCluster(
  context: CommandContext,
  name: string,
  set: Labels,
  unset: readonly string[],
): Promise<Cluster> {
  const { deps } = context;
  const before = requireNotConfigured(await registeredCluster(deps, name));
  const relabelled = ({ labels }: Cluster): Labels =>
    Object.fromEntries(Object.entries({ ...labels, ...set }).filter(([key]) => !unset.includes(key)));
  checkLabels(relabelled(before));
  const secret = clusterSecretName(deps.deployment.name, name);
  if (Object.keys(set).length > 0)
    await deps.secrets.tag(secret, { ...labelTags(set), ...chosenTags({ chosen: stillChosen(before.chosen, set) }) });
  if (before.chosen && !stillChosen(before.chosen, set)) await deps.secrets.untag(secret, [MARK.chosen]);
  if (unset.length > 0)
    await deps.secrets.untag(
      secret,
      unset.map((key) => `${LABEL_TAG_PREFIX}${key}`),
    );
  // Only this change, on top of whatever another command has recorded meanwhile.
  let cluster = before;
  await changeRegistered(deps, (membership) => {
    const latest = membership.registered?.find((other) => other.name === name) ?? before;
    cluster = { ...latest, labels: relabelled(latest), chosen: stillChosen(latest.chosen, set) };
    return withRegistrations(membership, new Map([[name, cluster]]));
  });
  const reason = [
    ...Object.entries(set).map(([key, value]) => `${key}=${value}`),
    ...unset.map((key) => `${key}-`),
  ].join(' ');
  await note(context, { action: 'labelled', cluster: name, reason });
  return cluster;
}
