import type { Command } from 'commander';
import { rollback } from '../shared/commands/slots.ts';
import { action, examples, withRemote } from './invocation.ts';
import { answerResult } from './output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-options.ts';

export function define(command: Command): void {
  withRemote(withSlotOptions(command))
    .argument('<credential>')
    .addHelpText('after', examples('tokenwheel rollback deployer --cluster prod'))
    .action(
      action(async ({ open }, credential: string, options: SlotOptions) =>
        answerResult(await rollback(await open(), { credential, ...options })),
      ),
    );
}
