import type { Command } from 'commander';
import { resume } from '../../shared/features/credentials/orders.ts';
import { actOnSlots } from './slot-command.ts';

export function define(command: Command): void {
  actOnSlots(command.argument('[credential]', 'default: all that is paused, and nothing that is revoked'), resume);
}
