import type { Command } from 'commander';
import { rollback } from '../shared/commands/slots.ts';
import { actOnSlots } from './slot-command.ts';

export function define(command: Command): void {
  actOnSlots(command.argument('<credential>'), rollback);
}
