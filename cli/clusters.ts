import type { Command } from 'commander';
import { fleetUnder } from '../shared/commands/fleet-under.ts';
import { addCluster, addClusterAsIs } from '../shared/commands/register.ts';
import { labelCluster, rotateAccess } from '../shared/commands/registered.ts';
import { loadStates, statusOf } from '../shared/engine/survey.ts';
import { timestamp } from '../shared/model/duration.ts';
import { defineRemove } from './clusters-remove.ts';
import { collect, parseLabels } from './input.ts';
import { action, examples, withRemote, type Invocation, type Result } from './invocation.ts';
import { adminLogin, storableLogin } from './local-kubeconfig.ts';
import { labelsText } from './output/style.ts';
import { answerResult, clusterTable, NO_CLUSTERS } from './output/tables.ts';

interface AddOptions {
  kubeconfig: string;
  context?: string;
  label?: string[];
  asIs?: boolean;
}

async function add({ open, progress }: Invocation, name: string, options: AddOptions): Promise<Result> {
  const labels = parseLabels(options.label);
  if (options.asIs) {
    const login = await storableLogin(options.kubeconfig, options.context);
    const { cluster, warning } = await addClusterAsIs(await open(), name, login, labels);
    if (warning) progress.warn(warning);
    return { json: { name, labels: cluster.labels, server: login.endpoint.server }, text: [`${name} is registered.`] };
  }
  const admin = await adminLogin(options.kubeconfig, options.context);
  const { cluster, expiresAt, external } = await addCluster(await open(), name, admin, labels);
  if (external) progress.say('Its roles were applied by someone else, and are left as they are.');
  const accessExpiresAt = expiresAt === undefined ? undefined : timestamp(expiresAt);
  return {
    json: { name, labels: cluster.labels, server: admin.endpoint.server, accessExpiresAt },
    text: [`${name} is registered, with access of tokenwheel's own that renews itself.`],
  };
}

export function define(command: Command): void {
  command
    .command('add')
    .description("register a cluster, or repair tokenwheel's access to it")
    .argument('<name>')
    .requiredOption(
      '--kubeconfig <file>',
      "an administrator's, used once; - for standard input, or a list as in KUBECONFIG",
    )
    .option('--context <name>', 'default: its current context')
    .option('--label <key=value>', 'a label; may be repeated', collect)
    .option('--as-is', "store the kubeconfig's own identity, and set nothing up")
    .addHelpText(
      'after',
      examples(
        'tokenwheel clusters add prod --kubeconfig ~/.kube/config --context prod-admin --label env=prod',
        'tokenwheel clusters add lab --kubeconfig lab.yaml --as-is',
      ),
    )
    .action(action(add));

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
        const { world } = await open();
        const { clusters } = statusOf(world, await fleetUnder(world), await loadStates(world));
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
        const { labels } = await labelCluster(
          await open(),
          name,
          set,
          unset.map((change) => change.slice(0, -1)),
        );
        return { json: { name, labels }, text: [`${name}: ${labelsText(labels) || 'no labels'}`] };
      }),
    );

  defineRemove(command);
}
