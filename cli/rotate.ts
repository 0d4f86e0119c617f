import type { Command } from 'commander';
import { rotate } from '../shared/commands/slots.ts';
import { action, examples, withRemote } from './invocation.ts';
import { answerResult } from './output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-options.ts';

export function define(command: Command): void {
  withRemote(withSlotOptions(command))
    .argument('<credential>')
    .option('--revoke-now', 'revoke every earlier generation at once, and wait until each is refused')
    .addHelpText('after', examples('tokenwheel rotate deployer --cluster prod --revoke-now'))
    .action(
      action(async ({ open }, credential: string, options: SlotOptions & { revokeNow?: boolean }) =>
        answerResult(await rotate(await open(), { credential, ...options })),
      ),
    );
}
