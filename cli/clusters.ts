import type { Command } from 'commander';
import { addClusterAsIs, labelCluster } from '../shared/commands/register.ts';
import { fleetUnder } from '../shared/commands/apply.ts';
import { loadStates, statusOf } from '../shared/engine/survey.ts';
import { parseKubeconfig } from '../shared/model/kubeconfig.ts';
import { decodeText } from '../shared/model/text.ts';
import { collect, parseLabels, readInput } from './input.ts';
import { action, examples } from './invocation.ts';
import { labelsText } from './output/style.ts';
import { clusterTable } from './output/tables.ts';

export function define(command: Command): void {
  command
    .command('add')
    .description('register a cluster')
    .argument('<name>')
    .requiredOption('--kubeconfig <file>', 'a kubeconfig for it; - for standard input')
    .option('--context <name>', 'default: its current context')
    .option('--label <key=value>', 'a label; may be repeated', collect)
    .requiredOption('--as-is', "store the kubeconfig's own identity")
    .addHelpText('after', examples('tokenwheel clusters add prod --kubeconfig prod.yaml --label env=prod --as-is'))
    .action(
      action(
        async (
          { open, progress },
          name: string,
          options: { kubeconfig: string; context?: string; label?: string[] },
        ) => {
          const login = parseKubeconfig(decodeText(await readInput(options.kubeconfig)), options.context);
          const { cluster, warning } = await addClusterAsIs(await open(), name, login, parseLabels(options.label));
          if (warning) progress.warn(warning);
          return {
            json: { name, labels: cluster.labels, server: login.endpoint.server },
            text: [`${name} is registered.`],
          };
        },
      ),
    );

  command
    .command('list')
    .description('list the clusters')
    .addHelpText('after', examples('tokenwheel clusters list'))
    .action(
      action(async ({ open }) => {
        const { world } = await open();
        const { clusters } = statusOf(world, await fleetUnder(world), await loadStates(world));
        return { json: { clusters }, text: clusterTable(clusters) };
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
        const { labels } = await labelCluster(
          await open(),
          name,
          set,
          unset.map((change) => change.slice(0, -1)),
        );
        return { json: { name, labels }, text: [`${name}: ${labelsText(labels) || 'no labels'}`] };
      }),
    );
}
