import type { Command } from 'commander';
import { run } from '../../shared/features/apply/run.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { summaryOf } from '../output/tables.ts';

export function define(command: Command): void {
  withRemote(command)
    .option('--resync', 'check every cluster for drift now, and retry failures without waiting')
    .addHelpText('after', examples('tokenwheel run --resync'))
    .action(
      action(async ({ open }, options: { resync?: boolean }) => {
        const status = await run(await open(), options);
        const failing = needsAttention(status);
        const hint =
          failing && !options.resync ? ['What has failed is tried again later. `run --resync` tries now.'] : [];
        return { json: status, text: [...summaryOf(status), ...hint], failing };
      }),
    );
}
