import type { Command } from 'commander';
import { stringify } from 'yaml';
import { migrate, type MigrateOptions, type Migration } from '../../shared/features/migrate/migrate.ts';
import type { StepName } from '../../shared/features/migrate/step.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { type AdminFlags, openAsAdministrator, withAdministrators } from '../input/administrators.ts';
import { action, examples } from '../invocation.ts';
import { paragraphs, table } from '../output/style.ts';

function adviceLines({ secrets }: Migration): string[] {
  const at = (...steps: StepName[]): number => secrets.filter(({ next }) => steps.includes(next)).length;
  const lines: [amount: number, line: (secrets: string) => string][] = [
    [at('done'), (some) => `Rotated: ${some}.`],
    [at('takeOver', 'revoke'), (some) => `Add --confirm to take the next step for ${some}.`],
    [at('wait', 'blocked'), (some) => `Run this again for ${some}, once what the table names is done.`],
    [at('configure'), (some) => `For ${some}, merge this into your configuration, apply it, and run this again:`],
  ];
  return lines.flatMap(([amount, line]) => (amount > 0 ? line(count(amount, 'Secret')) : []));
}

export function define(command: Command): void {
  withAdministrators(command)
    .argument('<tool>', 'argo-cd')
    .requiredOption('--cluster <hub>', 'the cluster that Argo CD runs in')
    .option('--namespace <name>', "Argo CD's namespace (default: argocd)")
    .option('--confirm', 'take the step that is shown, for each Secret')
    .option('--config', 'print just the configuration to add')
    .addHelpText(
      'after',
      examples(
        'tokenwheel migrate argo-cd --cluster hub',
        'tokenwheel migrate argo-cd --cluster hub --confirm',
        'tokenwheel migrate argo-cd --cluster hub --config > additions.yaml',
      ),
    )
    .action(
      action(
        async (invocation, tool: string, options: Omit<MigrateOptions, 'tool'> & AdminFlags & { config?: boolean }) => {
          const { progress } = invocation;
          const result = await migrate(await openAsAdministrator(invocation, options), { ...options, tool });
          const { taken, secrets, configuration } = result;
          for (const { secret, warnings = [] } of secrets)
            for (const warning of warnings) progress.warn(`${secret}: ${warning}`);
          const yaml = configuration ? stringify(configuration).trimEnd().split('\n') : [];
          const done = taken.map(({ secret, failed, outcome }) =>
            printable(failed ? `${secret} failed: ${outcome}` : outcome),
          );
          const listing = table(secrets, {
            SECRET: ({ secret }) => secret,
            SERVER: ({ server }) => server,
            CLUSTER: ({ cluster }) => cluster,
            ACCOUNT: ({ account }) => account,
            NEXT: ({ next }) => next,
            DETAIL: ({ reason }) => reason,
          });
          const report = paragraphs(done, listing, adviceLines(result));
          if (options.config) for (const line of paragraphs(done, listing)) progress.say(line);
          return {
            json: result,
            text: options.config ? yaml : paragraphs(report, yaml),
            failing: taken.some(({ failed }) => failed) || secrets.some(({ next }) => next === 'blocked'),
          };
        },
      ),
    );
}
