import type { Command } from 'commander';
import type { ConfigDocument } from '../../shared/config/schema.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { readConfig } from '../input/options.ts';
import { action, examples } from '../invocation.ts';

/** The same document, with only this team's credentials and deliveries. */
function shareOf(team: string, document: ConfigDocument): ConfigDocument {
  const sections = ['credentials', ...kinds.deliveries.map(({ section }) => section)].map((section) => {
    const entries = Object.entries(document[section] as Record<string, unknown>);
    return [section, Object.fromEntries(entries.filter(([name]) => name.startsWith(`${team}-`)))] as const;
  });
  return { ...document, ...Object.fromEntries(sections) };
}

export function define(command: Command): void {
  command
    .argument('<file>', 'YAML or JSON; - for standard input')
    .option('--team <team>', "report on this team's entries, whatever is wrong in other teams' files")
    .addHelpText(
      'after',
      examples(
        'tokenwheel validate tokenwheel.yaml',
        'tokenwheel validate tokenwheel.yaml --team web',
        'tokenwheel validate tokenwheel.yaml --json    # as one document, with the defaults filled in',
      ),
    )
    .action(
      action(async (invocation, file: string, { team }: { team?: string }) => {
        const { document } = await readConfig(invocation, file, team);
        const shown = team === undefined ? document : shareOf(team, document);
        const credentials = count(Object.keys(shown.credentials).length, 'credential');
        const whose = team === undefined ? '' : ` for the team ${team}`;
        return { json: shown, text: [printable(`${file} is valid${whose}: ${credentials}.`)] };
      }),
    );
}
