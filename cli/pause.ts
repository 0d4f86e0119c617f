import type { Command } from 'commander';
import { pause } from '../shared/commands/slots.ts';
import { actOnSlots } from './slot-command.ts';

export function define(command: Command): void {
  actOnSlots(command.argument('[credential]', 'default: every credential'), pause);
}
