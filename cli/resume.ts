import type { Command } from 'commander';
import { resume } from '../shared/commands/slots.ts';
import { action, examples, withRemote } from './invocation.ts';
import { answerResult } from './output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-options.ts';

export function define(command: Command): void {
  withRemote(withSlotOptions(command))
    .argument('[credential]', 'default: every credential')
    .addHelpText('after', examples('tokenwheel resume deployer --cluster prod'))
    .action(
      action(async ({ open }, credential: string | undefined, options: SlotOptions) =>
        answerResult(await resume(await open(), { credential, ...options })),
      ),
    );
}
