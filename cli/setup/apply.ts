import type { Command } from 'commander';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { removalsUnder } from '../../shared/features/plan/removal-preview.ts';
import { checkAgainstInventory, readConfig } from '../input/options.ts';
import { action, examples } from '../invocation.ts';
import { removalLines } from '../output/removals.ts';
import { paragraphs } from '../output/style.ts';

export function define(command: Command): void {
  command
    .argument('<file>', 'YAML or JSON; - for standard input')
    .option('--force', "override a stack's configuration, until a deploy changes that")
    .addHelpText('after', examples('tokenwheel apply tokenwheel.yaml && tokenwheel run'))
    .action(
      action(async (invocation, file: string, { force }: { force?: boolean }) => {
        const loaded = await readConfig(invocation, file);
        const context = await invocation.open();
        // Worked out first, so that trouble with it cannot make a configuration that was applied look refused.
        const { removals, warnings } = await removalsUnder(
          context.deps,
          await inventoryUnder(context.deps, loaded.document),
        );
        const result = await apply(context, loaded.document, {
          force,
          startedAt: Math.floor(performance.timeOrigin),
          vet: (inventory) => checkAgainstInventory(loaded, inventory),
        });
        for (const warning of warnings) invocation.progress.warn(warning);
        const outcome = result.changed
          ? 'Applied. A stack or `serve` acts on it within a minute; `tokenwheel run` does now.'
          : 'This is already the current configuration.';
        return { json: { ...result, removals, warnings }, text: paragraphs([outcome], removalLines(removals)) };
      }),
    );
}
