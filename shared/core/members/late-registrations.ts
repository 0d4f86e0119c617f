import { clusterSecretName } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { addSpent, currentOf, loginsOf } from '../store/entry.ts';
import type { NameEntry } from '../store/membership-record.ts';
import { changeEntry } from './membership.ts';
import { registrationIn, type Reading } from './registrations.ts';

function isIgnored(entry: NameEntry, secret: string): boolean {
  return currentOf(entry).login?.own === true && !entry.adding && loginsOf(entry).every((one) => one.secret !== secret);
}

/**
 * An `--as-is` that was held up may make its secret long after it was called off. While our own access serves that name,
 * nothing reads the secret, so it is given to a pass to delete.
 */
export async function spendLateRegistrations(deps: EngineDeps, { inventory, heads }: Reading): Promise<void> {
  const { seats, config } = inventory;
  const prefix = clusterSecretName(deps.deployment.name, '');
  for (const head of heads) {
    const { name: secret, arn } = head;
    const { entry } = seats.get(secret.slice(prefix.length)) ?? {};
    const { written } = registrationIn(head);
    if (!entry || written === undefined || !isIgnored(entry, secret)) continue;
    // One that was made on time, and has been restored since, is someone's choice.
    const value = await deps.secrets.read(arn);
    if (!value || value.createdAt <= written + config.settings.settle) continue;
    await changeEntry(deps, entry.name, (latest) => {
      if (isIgnored(latest, secret)) addSpent(currentOf(latest), { secret, arn, since: 0 }, deps.clock.now());
    });
  }
}
