import type { Command } from 'commander';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { departureResult, leaveOptions, withLeavingFlags, type LeavingFlags } from '../membership/leaving.ts';

export function defineRemove(clusters: Command): void {
  withRemote(withLeavingFlags(clusters.command('remove')))
    .description('revoke and delete what a registered cluster has, and take it out of the fleet')
    .argument('<name>', 'also one that has left the fleet, or a NAME@ID that `status` lists as owing')
    .addHelpText(
      'after',
      examples('tokenwheel clusters remove edge-7', 'tokenwheel clusters remove edge-7 --keep --confirm'),
    )
    .action(
      action(async ({ open }, name: string, flags: LeavingFlags) =>
        departureResult(
          await removeCluster(await open(), name, leaveOptions(flags, name)),
          flags,
          `${name} is removed.`,
        ),
      ),
    );
}
