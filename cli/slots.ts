import type { Command } from 'commander';
import type { CommandContext } from '../shared/commands/context.ts';
import * as slots from '../shared/commands/slots.ts';
import type { Answer } from '../shared/engine/ask.ts';
import { action, examples, withRemote, type Definition } from './invocation.ts';
import { answerResult } from './output/tables.ts';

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

function slotCommand<Credential extends string | undefined>(
  act: (context: CommandContext, options: SlotOptions & { credential: Credential }) => Promise<Answer>,
  ...argument: [name: string, description?: string]
): Definition {
  return {
    define: (command) =>
      void withSlotOptions(command)
        .argument(...argument)
        .addHelpText('after', examples(`tokenwheel ${command.name()} deployer --cluster prod`))
        .action(
          action(async ({ open }, credential: Credential, options: SlotOptions) =>
            answerResult(await act(await open(), { credential, ...options })),
          ),
        ),
  };
}

export const rollback = slotCommand(slots.rollback, '<credential>');
export const revoke = slotCommand(slots.revoke, '<credential>');
export const pause = slotCommand(slots.pause, '[credential]', 'default: every credential');
export const resume = slotCommand(slots.resume, '[credential]', 'default: every credential');
