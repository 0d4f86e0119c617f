import { loadInventory } from '../../core/members/inventory.ts';
import { describeRegistered, withRegistrations } from '../../core/members/membership.ts';
import { changeRegistered } from '../../core/members/registrations.ts';
import type { Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { chosenTags, LABEL_TAG_PREFIX, labelTags, MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName, nameSchema, type Labels } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { carryOut, type CommandContext } from '../common/context.ts';
import type { Answer } from '../common/request.ts';
import { clusterNamed } from '../common/select.ts';
import { checkLabels } from '../common/valid.ts';
import { note } from '../history/history.ts';
import { stillChosen } from './route.ts';

// What can be done to a cluster once it is registered.

/** A cluster that the command line, and not the configuration, is in charge of. */
export async function registeredCluster(deps: EngineDeps, name: string): Promise<Cluster> {
  const inventory = await loadInventory(deps);
  const known = inventory.clusters.get(name);
  const fresh =
    nameSchema.safeParse(name).success && !known ? (await describeRegistered(deps, [name])).get(name) : undefined;
  const cluster = fresh ?? clusterNamed(inventory, name);
  if (cluster.origin === 'registered') return cluster;
  throw new InputError(
    `"${name}" is a ${cluster.origin} cluster. Change it in the configuration, or where it was found.`,
  );
}

/** The configuration has its labels already, and would bring it back. */
export function requireNotConfigured(cluster: Cluster): Cluster {
  if (!cluster.successor) return cluster;
  throw new InputError(`"${cluster.name}" is in the configuration, with a keyless login. Change it there.`);
}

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

/** Replaces tokenwheel's own access to a cluster now. */
export async function rotateAccess(
  context: CommandContext,
  { cluster: name, revokeNow }: { cluster: string; revokeNow?: boolean | undefined },
): Promise<Answer> {
  if (!(await registeredCluster(context.deps, name)).managed) {
    throw new InputError(
      `"${name}" has an identity that tokenwheel did not make. Run \`tokenwheel clusters add ${name}\` without --as-is to give it one that rotates.`,
    );
  }
  const reason = revokeNow ? 'asked to rotate and revoke' : 'asked to rotate';
  return carryOut(context, [[name, [ACCESS_CREDENTIAL]]], { action: 'rotate', urgent: true, revokeNow, reason });
}
