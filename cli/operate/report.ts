import type { Command } from 'commander';
import { writeFile } from 'node:fs/promises';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { InputError, messageOf, printable } from '../../shared/model/errors.ts';
import { action, examples } from '../invocation.ts';
import { reportPage } from './report/page.ts';

export function define(command: Command): void {
  command
    .argument('[file]', 'where to write it; - for standard output', 'tokenwheel-report.html')
    .addHelpText('after', examples('tokenwheel report fleet.html'))
    .action(
      action(async ({ open }, file: string) => {
        const { deps } = await open();
        const snapshot = await loadSnapshot(deps);
        const page = reportPage(snapshot);
        const failing = needsAttention(snapshot.status);
        if (file === '-') return { json: { html: page }, text: Buffer.from(page), failing, verbatim: true };
        await writeFile(file, page).catch((error: unknown) => {
          throw new InputError(`${file} cannot be written (${messageOf(error).replace(/,.*/, '')}). Check the path.`);
        });
        return {
          json: { file },
          text: [printable(`Wrote ${file}.${failing ? ' Something in it needs attention.' : ''}`)],
          failing,
        };
      }),
    );
}
