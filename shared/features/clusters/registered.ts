import type { Inventory } from '../../core/members/inventory.ts';
import { openFleet } from '../../core/members/refresh.ts';
import type { Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { carryOut, type CommandContext } from '../commands/context.ts';
import type { Answer } from '../commands/request.ts';
import { clusterNamed } from '../commands/select.ts';

// What can be done to a cluster once it is registered.

/** A cluster that the command line, and not the configuration, is in charge of. */
export function registeredCluster(inventory: Inventory, name: string): Cluster {
  const cluster = clusterNamed(inventory, name);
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

/** Replaces tokenwheel's own access to a cluster now. */
export async function rotateAccess(
  context: CommandContext,
  { cluster: name, revokeNow }: { cluster: string; revokeNow?: boolean | undefined },
): Promise<Answer> {
  if (!registeredCluster(await openFleet(context.deps, { names: [name], listing: false }), name).managed) {
    throw new InputError(
      `"${name}" has an identity that tokenwheel did not make. Run \`tokenwheel clusters add ${name}\` without --as-is to give it one that rotates.`,
    );
  }
  const reason = revokeNow ? 'asked to rotate and revoke' : 'asked to rotate';
  return carryOut(context, [[name, [ACCESS_CREDENTIAL]]], { action: 'rotate', urgent: true, revokeNow, reason });
}
