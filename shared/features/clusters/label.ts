import { changeEntry } from '../../core/members/membership.ts';
import { openFleet } from '../../core/members/refresh.ts';
import { retag } from '../../core/members/registrations.ts';
import { currentOf, nextRev } from '../../core/store/entry.ts';
import type { Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { LABEL_TAG_PREFIX, MARK } from '../../model/marks.ts';
import type { Labels } from '../../model/names.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels } from '../commands/valid.ts';
import { note } from '../history/history.ts';
import { registeredCluster, requireNotConfigured } from './registered.ts';
import { stillChosen } from './route.ts';
import { saveForRecovery } from './save-for-recovery.ts';

export async function labelCluster(
  context: CommandContext,
  name: string,
  set: Labels,
  unset: readonly string[],
): Promise<Cluster> {
  const { deps } = context;
  const inventory = await openFleet(deps, { names: [name], listing: false });
  const before = requireNotConfigured(registeredCluster(inventory, name));
  if (before.leaving)
    throw new InputError(`${name} is being removed. To keep it, run \`tokenwheel clusters add ${name}\`.`);
  const relabelled = (labels: Labels): Labels =>
    Object.fromEntries(Object.entries({ ...labels, ...set }).filter(([key]) => !unset.includes(key)));
  checkLabels(relabelled(before.labels));
  // Only this change, on top of whatever another command has recorded meanwhile.
  const entry = await changeEntry(deps, name, (latest) => {
    if (!currentOf(latest).login || currentOf(latest).state !== 'active') return undefined;
    const untag = [...unset.map((key) => LABEL_TAG_PREFIX + key), ...(latest.chosen ? [MARK.chosen] : [])];
    Object.assign(latest, {
      rev: nextRev(latest, deps.clock.now()),
      labels: relabelled(latest.labels),
      chosen: stillChosen(latest.chosen, set),
    });
    if (currentOf(latest).login?.note === undefined)
      retag(latest, Object.fromEntries(Object.entries(set).filter(([key]) => !unset.includes(key))), untag);
    return structuredClone(latest);
  });
  if (!entry) throw new Error(`${name} has left the fleet while this ran.`);
  const reason = [
    ...Object.entries(set).map(([key, value]) => `${key}=${value}`),
    ...unset.map((key) => `${key}-`),
  ].join(' ');
  await note(context, { action: 'labelled', cluster: name, reason });
  await saveForRecovery(deps, entry, inventory.config.settings.settle);
  return { ...before, labels: entry.labels, chosen: entry.chosen };
}
