import type { Command } from 'commander';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { paragraphs, table } from '../output/style.ts';
import { summaryOf } from '../output/tables.ts';

export function define(command: Command): void {
  withRemote(command)
    .option('--confirm', 'allow removals held by maxRemovals or as a likely typo; removeAfter still applies')
    .addHelpText('after', examples('tokenwheel sweep --confirm'))
    .action(
      action(async ({ open }, options: { confirm?: boolean }) => {
        const { status, ...removals } = await sweep(await open(), options);
        const rows = [
          ...removals.removed.map((removal) => ({ ...removal, outcome: 'removed' })),
          ...removals.unfinished.map((removal) => ({ ...removal, outcome: 'not finished' })),
          ...removals.held.map((removal) => ({ ...removal, outcome: 'held' })),
          ...removals.waiting.map((removal) => ({
            ...removal,
            outcome: removal.reason ? 'waits' : 'waits for removeAfter',
          })),
        ];
        const unwanted = table(rows, {
          UNWANTED: ({ kind }) => kind,
          NAME: ({ name }) => name,
          CLUSTER: ({ cluster }) => cluster,
          OUTCOME: ({ outcome }) => outcome,
          REASON: ({ reason }) => reason,
        });
        return {
          json: { ...removals, ...status },
          text: paragraphs(unwanted, summaryOf(status)),
          failing: needsAttention(status),
        };
      }),
    );
}
