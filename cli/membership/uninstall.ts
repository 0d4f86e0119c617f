import type { Command } from 'commander';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import { action, examples } from '../invocation.ts';
import { departureResult, leaveOptions, withLeavingFlags, type LeavingFlags } from './leaving.ts';

export function define(command: Command): void {
  withLeavingFlags(command)
    .addHelpText('after', examples('tokenwheel uninstall', 'tokenwheel uninstall --keep --confirm'))
    .action(
      action(async ({ open }, flags: LeavingFlags) => {
        const context = await open();
        const { name } = context.deps.deployment;
        const done = `${name} is uninstalled. Its table holds the history: \`cdk destroy\`, or delete the table, when you are done with it.`;
        return departureResult(await uninstall(context, leaveOptions(flags, name)), flags, done);
      }),
    );
}
