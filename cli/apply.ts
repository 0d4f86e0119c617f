import type { Command } from 'commander';
import { apply } from '../shared/commands/apply.ts';
import { checkAgainstFleet, readConfig } from './input.ts';
import { action, examples } from './invocation.ts';

export function define(command: Command): void {
  command
    .argument('<file>', 'YAML or JSON; - for standard input')
    .option('--force', "override a stack's configuration, until a deploy changes that")
    .addHelpText('after', examples('tokenwheel apply tokenwheel.yaml && tokenwheel run'))
    .action(
      action(async (invocation, file: string, { force }: { force?: boolean }) => {
        const loaded = await readConfig(invocation, file);
        const result = await apply(await invocation.open(), loaded.document, {
          force,
          vet: (fleet) => checkAgainstFleet(loaded, fleet),
        });
        return {
          json: result,
          text: [
            result.changed
              ? 'Applied. The next tick acts on it, or `tokenwheel run` does now.'
              : 'This configuration is in force already.',
          ],
        };
      }),
    );
}
