import type { Command } from 'commander';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { createJoinToken, listJoinTokens, revokeJoinToken } from '../../shared/features/join/tokens.ts';
import { parseDuration } from '../../shared/model/duration.ts';
import { collect, parseLabels } from '../input/options.ts';
import { action, examples } from '../invocation.ts';
import { labelsText, table, when } from '../output/style.ts';

interface CreateOptions {
  ttl: string;
  uses: string;
  label?: string[];
  allowLabel?: string[];
}

export function define(command: Command): void {
  command
    .command('create')
    .description('print a token that lets a cluster register')
    .option('--ttl <duration>', 'how long it lasts', '1h')
    .option('--uses <number>', 'how many joins it allows', '1')
    .option('--label <key=value>', 'a label that it sets; may be repeated', collect)
    .option('--allow-label <key>', 'a label whose value the cluster may choose; may be repeated', collect)
    .addHelpText('after', examples('tokenwheel join-token create --uses 10 --label env=edge --allow-label site'))
    .action(
      action(async ({ open, progress }, options: CreateOptions) => {
        const order = {
          ttl: parseDuration(options.ttl),
          uses: Number(options.uses),
          labels: parseLabels(options.label),
          allowLabels: options.allowLabel,
        };
        const context = await open();
        const { join, allowedServers } = (await loadInventory(context.deps)).config.settings;
        const created = await createJoinToken(context, order);
        if (!join || allowedServers.length === 0)
          progress.warn('no cluster can join until settings.join is true and settings.allowedServers covers it.');
        progress.say(`Join token ${created.id} lasts until ${created.expiresAt}. It is shown only this once.`);
        return { json: created, text: [created.token] };
      }),
    );

  command
    .command('list')
    .description('list the join tokens, without their values')
    .addHelpText('after', examples('tokenwheel join-token list'))
    .action(
      action(async ({ open }) => {
        const tokens = await listJoinTokens((await open()).deps);
        const text = table(tokens, {
          ID: ({ id }) => id,
          STATE: ({ state }) => state,
          EXPIRES: ({ expiresAt }) => when(expiresAt),
          USED: ({ used, uses }) => `${used}/${uses}`,
          SETS: ({ labels }) => labelsText(labels),
          ALLOWS: ({ allowLabels }) => allowLabels.join(','),
          BY: ({ createdBy }) => createdBy,
        });
        return { json: { tokens }, text: text.length > 0 ? text : ['There are no join tokens.'] };
      }),
    );

  command
    .command('revoke')
    .description('revoke a join token; clusters that have joined with it stay')
    .argument('<id>')
    .addHelpText('after', examples('tokenwheel join-token revoke 3f9c2a7d5e1b8c40'))
    .action(
      action(async ({ open }, given: string) => {
        const id = await revokeJoinToken(await open(), given);
        return { json: { id, revoked: true }, text: [`Join token ${id} is revoked.`] };
      }),
    );
}
