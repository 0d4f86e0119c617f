import { Option, type Command } from 'commander';
import { filterStatus, type StatusFilter } from '../../shared/features/monitor/filter.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { stateSchema } from '../../shared/model/status.ts';
import { action, examples } from '../invocation.ts';
import { statusResult } from '../output/status.ts';

export function define(command: Command): void {
  command
    .option('--cluster <name>', 'only this cluster')
    .option('--credential <name>', 'only this credential, and its deliveries')
    .option('--team <name>', "only this team's credentials and deliveries")
    .addOption(new Option('--state <state>', 'only what is in this state').choices(stateSchema.options))
    .option('--all', 'list every row, even if that is more than a terminal holds')
    .addHelpText(
      'after',
      examples(
        'tokenwheel status',
        'tokenwheel status --team web --state failing',
        'tokenwheel status --cluster prod --json',
      ),
    )
    .action(
      action(async ({ open }, { all = false, ...filter }: StatusFilter & { all?: boolean }) => {
        const snapshot = await loadSnapshot((await open()).deps);
        const filtered = Object.keys(filter).length > 0;
        // Never in a pipe, where `grep` must not miss a row.
        const brief = process.stdout.isTTY && !all && !filtered;
        return statusResult({ ...snapshot, status: filterStatus(snapshot, filter) }, { filtered, brief });
      }),
    );
}
