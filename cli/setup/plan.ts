import { Option, type Command } from 'commander';
import { ConfigError, formatProblem } from '../../shared/config/load.ts';
import { withDocument } from '../../shared/core/members/inventory.ts';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { marginText } from '../../shared/core/status/margin.ts';
import { checkValid } from '../../shared/features/commands/valid.ts';
import type { Cost } from '../../shared/features/plan/cost.ts';
import { planJob } from '../../shared/features/plan/job.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { redact } from '../../shared/lib/redact.ts';
import { InputError } from '../../shared/model/errors.ts';
import { urlPatternSchema } from '../../shared/model/formats/url-pattern.ts';
import { checkAgainstInventory, readConfig, requireTeam, warningsFor } from '../input/options.ts';
import { action, examples, withRemote, type Invocation, type Result } from '../invocation.ts';
import { planMarkdown, refusalMarkdown } from '../output/plan-markdown.ts';
import { planOfTeam } from '../output/plan-team.ts';
import { failuresIn, planLines } from '../output/plan.ts';

interface Options {
  team?: string;
  markdown?: boolean;
  allowServer?: string[];
}

function costLine({ dollarsPerMonth, parts: { secrets, secretCalls, ...rest } }: Cost): string {
  const parts = Object.entries({ secrets, calls: secretCalls, ...rest }).map(
    ([name, dollars]) => `${name} $${dollars.toFixed(2)}`,
  );
  return `About $${dollarsPerMonth.toFixed(2)} a month at us-east-1 prices (${parts.join(', ')}).`;
}

async function planFile(
  invocation: Invocation,
  file: string | undefined,
  { team, markdown, allowServer: allowServers }: Options,
): Promise<Result> {
  for (const pattern of allowServers ?? []) checkValid(urlPatternSchema, pattern);
  const loaded = file === undefined ? undefined : await readConfig(invocation, file, team);
  const context = await invocation.open();
  const current = loaded || team !== undefined ? await inventoryUnder(context.deps) : undefined;
  const inventory = current && withDocument(context.deps, current, loaded?.document);
  requireTeam(inventory?.config.teams ?? [], team);
  const further = loaded && inventory ? warningsFor(team, checkAgainstInventory(loaded, inventory)) : [];
  for (const warning of further) invocation.progress.warn(formatProblem(warning));

  const whole = invocation.globals.remote
    ? await perform(context, planJob, { document: loaded?.document })
    : await plan(context.deps, loaded?.document, { allowServers, current });
  const result = team !== undefined && inventory ? planOfTeam(whole, team, inventory) : whole;
  const margin = result.outageMargin ? [marginText(result.outageMargin)] : [];
  const footer = team === undefined ? [...margin, costLine(result.cost)] : [];
  const warnings = [...(loaded?.warnings ?? []), ...further].map(formatProblem);
  return {
    json: result,
    text: markdown ? planMarkdown(result, { team, warnings, footer }) : [...planLines(result), ...footer],
    failing: failuresIn(result).length > 0,
  };
}

export function define(command: Command): void {
  withRemote(command)
    .argument('[file]', 'a configuration to try (default: the current one)')
    .option('--team <team>', "show only this team's steps, and fail only for those")
    .option('--markdown', "print a pull request's comment")
    .addOption(
      new Option(
        '--allow-server <url>',
        'let the file send logins and values to this address or pattern too; repeatable',
      )
        .argParser((url, earlier: string[] = []) => [...earlier, url])
        .conflicts('remote'),
    )
    .addHelpText(
      'after',
      examples('tokenwheel plan tokenwheel.yaml', 'tokenwheel plan tokenwheel.yaml --team web --markdown > comment.md'),
    )
    .action(
      action(async (invocation, file: string | undefined, options: Options) => {
        if (options.markdown && invocation.globals.json)
          throw new InputError('--markdown and --json are both given. Remove one.');
        return planFile(invocation, file, options).catch((error: unknown) => {
          if (options.markdown && error instanceof ConfigError)
            process.stdout.write(`${refusalMarkdown(options.team, redact(error.message).split('\n')).join('\n')}\n`);
          throw error;
        });
      }),
    );
}
