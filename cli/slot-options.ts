import type { Command } from 'commander';

export interface SlotOptions {
  cluster?: string;
  reason?: string;
}

/** The options of every command that acts on slots. */
export function withSlotOptions(command: Command): Command {
  return command.option('--cluster <name>', 'only in this cluster').option('--reason <text>', 'why, for the history');
}
