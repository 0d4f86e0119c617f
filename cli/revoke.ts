import type { Command } from 'commander';
import { revoke } from '../shared/commands/slots.ts';
import { action, examples, withRemote } from './invocation.ts';
import { answerResult } from './output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-options.ts';

export function define(command: Command): void {
  withRemote(withSlotOptions(command))
    .argument('<credential>')
    .addHelpText('after', examples('tokenwheel revoke deployer --cluster prod'))
    .action(
      action(async ({ open }, credential: string, options: SlotOptions) =>
        answerResult(await revoke(await open(), { credential, ...options })),
      ),
    );
}
