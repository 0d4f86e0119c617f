import type { Command } from 'commander';
import { statesIn } from '../../shared/core/members/states.ts';
import { readAllRows } from '../../shared/core/store/state.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { removalsUnder, type RemovalsUnder } from '../../shared/features/plan/removal-preview.ts';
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
        const rows = readAllRows(context.deps);
        let preview: RemovalsUnder = { removals: [], warnings: [] };
        const [result] = await Promise.all([
          apply(context, loaded.document, {
            force,
            startedAt: Math.floor(performance.timeOrigin),
            async vet(inventory, current) {
              checkAgainstInventory(loaded, inventory);
              // Worked out first, so that trouble with it cannot make a configuration that was applied look refused.
              preview = await removalsUnder(context.deps, inventory, [
                current,
                statesIn(context.deps, current, await rows),
              ]);
            },
          }),
          rows,
        ]);
        const { removals, warnings } = preview;
        for (const warning of warnings) invocation.progress.warn(warning);
        const outcome = result.changed
          ? 'Applied. A stack or `serve` acts on it within a minute; `tokenwheel run` does now.'
          : 'This is already the current configuration.';
        return { json: { ...result, removals, warnings }, text: paragraphs([outcome], removalLines(removals)) };
      }),
    );
}
