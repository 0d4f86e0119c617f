import type { Command } from 'commander';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import type { Answer } from '../../shared/features/commands/request.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { answerResult } from '../output/tables.ts';

export interface SlotOptions {
  cluster?: string;
  reason?: string;
}

/** The options of every command that acts on slots. */
export function withSlotOptions(command: Command): Command {
  return withRemote(
    command.option('--cluster <name>', 'only in this cluster').option('--reason <text>', 'why, for the history'),
  );
}

/** Gives a command whose one argument is a credential its options, its example and its action. */
export function actOnSlots<Credential extends string | undefined>(
  command: Command,
  act: (context: CommandContext, options: SlotOptions & { credential: Credential }) => Promise<Answer>,
): void {
  withSlotOptions(command)
    .addHelpText('after', examples(`tokenwheel ${command.name()} deployer --cluster prod`))
    .action(
      action(async ({ open }, credential: Credential, options: SlotOptions) =>
        answerResult(await act(await open(), { credential, ...options })),
      ),
    );
}
