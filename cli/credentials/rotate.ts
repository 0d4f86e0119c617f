import type { Command } from 'commander';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { InputError } from '../../shared/model/errors.ts';
import { action, examples } from '../invocation.ts';
import { emergencyResult } from '../output/emergency.ts';
import { answerResult } from '../output/tables.ts';
import { withSlotOptions, type SlotOptions } from './slot-command.ts';

interface Options extends SlotOptions {
  all?: boolean;
  clusters?: string;
  revokeNow?: boolean;
  force?: boolean;
}

export function define(command: Command): void {
  withSlotOptions(command)
    .argument('[credential]')
    .option('--all', "every credential, and tokenwheel's own access")
    .option('--clusters <selector>', 'with --all: only in these clusters')
    .option('--revoke-now', 'revoke every earlier value at once, and wait until each is refused')
    .option('--force', 'accept a copied value even if it is empty or its certificate is invalid')
    .addHelpText(
      'after',
      examples(
        'tokenwheel rotate deployer --cluster prod --revoke-now',
        'tokenwheel rotate --all --revoke-now --clusters env=prod',
      ),
    )
    .action(
      action(async ({ open }, credential: string | undefined, options: Options) => {
        if ((credential === undefined) !== (options.all === true))
          throw new InputError('rotate takes a credential or --all. Give one of them.');
        if (credential === undefined && options.force)
          throw new InputError('--force goes with one credential. Name it, and leave out --all.');
        if (credential === undefined) return emergencyResult(await rotateAll(await open(), options), options.revokeNow);
        if (options.clusters !== undefined)
          throw new InputError('--clusters goes with --all. For one credential, use --cluster NAME.');
        return answerResult(await rotate(await open(), { credential, ...options }));
      }),
    );
}
