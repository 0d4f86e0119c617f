import type { Command } from 'commander';
import { pause } from '../shared/commands/slots.ts';
import { action, examples, withRemote } from './invocation.ts';
import { answerResult } from './output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-options.ts';

export function define(command: Command): void {
  withRemote(withSlotOptions(command))
    .argument('[credential]', 'default: every credential')
    .addHelpText('after', examples('tokenwheel pause deployer --cluster prod'))
    .action(
      action(async ({ open }, credential: string | undefined, options: SlotOptions) =>
        answerResult(await pause(await open(), { credential, ...options })),
      ),
    );
}
