import type { Command } from 'commander';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { statusOf } from '../../shared/core/status/fleet.ts';
import { loadRecords } from '../../shared/core/status/load.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { previewRemovals } from '../../shared/features/plan/removal-preview.ts';
import { parseLabels } from '../input/options.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { removalLines } from '../output/removals.ts';
import { labelsText, paragraphs } from '../output/style.ts';
import { answerResult, clusterTable, NO_CLUSTERS } from '../output/tables.ts';
import { defineAdd } from './clusters-add.ts';
import { defineRemove } from './clusters-remove.ts';

export function define(command: Command): void {
  defineAdd(command);

  withRemote(command.command('rotate'))
    .description("replace tokenwheel's own access to a cluster now")
    .argument('<name>')
    .option('--revoke-now', 'revoke every earlier token at once, and wait until each is refused')
    .addHelpText('after', examples('tokenwheel clusters rotate prod --revoke-now'))
    .action(
      action(async ({ open }, cluster: string, options: { revokeNow?: boolean }) =>
        answerResult(await rotateAccess(await open(), { cluster, ...options })),
      ),
    );

  command
    .command('list')
    .description('list the clusters')
    .addHelpText('after', examples('tokenwheel clusters list'))
    .action(
      action(async ({ open }) => {
        const { deps } = await open();
        const { clusters } = statusOf(deps, await inventoryUnder(deps), await loadRecords(deps));
        return { json: { clusters }, text: clusters.length > 0 ? clusterTable(clusters) : [NO_CLUSTERS] };
      }),
    );

  command
    .command('label')
    .description("change a registered cluster's labels")
    .argument('<name>')
    .argument('<changes...>', 'KEY=VALUE to set, KEY- to remove')
    .addHelpText('after', examples('tokenwheel clusters label prod region=eu canary-'))
    .action(
      action(async ({ open }, name: string, changes: string[]) => {
        const unset = changes.filter((change) => /^[^=]+-$/.test(change));
        const set = parseLabels(changes.filter((change) => !unset.includes(change)));
        const context = await open();
        const { labels } = await labelCluster(
          context,
          name,
          set,
          unset.map((change) => change.slice(0, -1)),
        );
        const removals = await previewRemovals(context.deps, await loadInventory(context.deps));
        const text = paragraphs([`${name}: ${labelsText(labels) || 'no labels'}`], removalLines(removals));
        return { json: { name, labels, removals }, text };
      }),
    );

  defineRemove(command);
}
