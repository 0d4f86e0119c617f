import type { Command } from 'commander';
import * as z from 'zod';
import { history, unknownNames, whyCutOff } from '../../shared/features/history/history.ts';
import { parseDuration } from '../../shared/model/duration.ts';
import { InputError } from '../../shared/model/errors.ts';
import { action, examples } from '../invocation.ts';
import { csv } from '../output/csv.ts';
import { table, when } from '../output/style.ts';

interface Options {
  since?: string;
  until?: string;
  credential?: string;
  cluster?: string;
  csv?: boolean;
}

const COLUMNS = [
  'at',
  'action',
  'credential',
  'cluster',
  'former',
  'delivery',
  'generation',
  'jti',
  'actor',
  'reason',
  'expiresAt',
  'grants',
  'goesTo',
] as const;

const instantSchema = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

function parseTime(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (instantSchema.safeParse(text).success) return Date.parse(text);
  if (/[-/:]/.test(text))
    throw new InputError(`"${text}" is not a time. Write 2030-01-31T12:00:00Z, 2030-01-31, or a duration such as 2h.`);
  return Date.now() - parseDuration(text);
}

export function define(command: Command): void {
  command
    .option('--since <time>', 'a duration ago, or an RFC 3339 time')
    .option('--until <time>', 'the end of the period, written as for --since')
    .option('--credential <name>', 'only this credential')
    .option('--cluster <name>', 'only this cluster')
    .option('--csv', 'print CSV that is safe to open in a spreadsheet')
    .addHelpText(
      'after',
      examples(
        'tokenwheel history --since 24h --credential deployer',
        'tokenwheel history --since 2030-01-01 --until 2030-04-01 --csv > q1.csv',
      ),
    )
    .action(
      action(async ({ globals, open, progress }, options: Options) => {
        if (options.csv && globals.json) throw new InputError('--csv and --json are two formats. Give one of them.');
        const filter = { ...options, since: parseTime(options.since), until: parseTime(options.until) };
        const { deps } = await open();
        const events = await history(deps, filter);
        if (events.length === 0) for (const line of await unknownNames(deps, filter)) progress.warn(line);
        const cutOff = await whyCutOff(deps, filter);
        if (cutOff) progress.warn(cutOff);
        if (options.csv) return { json: { events }, text: csv(events, COLUMNS), verbatim: true };
        const text = table(events, {
          WHEN: ({ at }) => when(at),
          ACTION: (event) => event.action,
          CREDENTIAL: ({ credential }) => credential,
          CLUSTER: ({ cluster }) => cluster,
          DELIVERY: ({ delivery }) => delivery,
          GENERATION: ({ generation }) => generation,
          BY: ({ actor }) => actor,
          EXPIRES: ({ expiresAt }) => when(expiresAt),
          REASON: ({ reason, grants, goesTo }) =>
            [reason, grants && `grants ${grants}`, goesTo && `goes to ${goesTo}`].filter(Boolean).join('; '),
        });
        return {
          json: { events },
          text: text.length > 0 ? text : ['Nothing has happened in that time.'],
          verbatim: true,
        };
      }),
    );
}
