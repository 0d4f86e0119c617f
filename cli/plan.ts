import type { Command } from 'commander';
import type { Cost } from '../shared/commands/cost.ts';
import { fleetUnder } from '../shared/commands/fleet-under.ts';
import { perform } from '../shared/commands/jobs.ts';
import { planJob } from '../shared/commands/plan-job.ts';
import { count } from '../shared/model/text.ts';
import { checkAgainstFleet, readConfig } from './input.ts';
import { action, examples, withRemote } from './invocation.ts';
import { paragraphs, table } from './output/style.ts';
import { NO_CLUSTERS } from './output/tables.ts';

function costLine({ dollarsPerMonth, parts: { secrets, secretCalls, ...rest } }: Cost): string {
  const parts = Object.entries({ secrets, calls: secretCalls, ...rest }).map(
    ([name, dollars]) => `${name} $${dollars.toFixed(2)}`,
  );
  return `About $${dollarsPerMonth.toFixed(2)} a month at us-east-1 prices (${parts.join(', ')}).`;
}

export function define(command: Command): void {
  withRemote(command)
    .argument('[file]', 'a configuration to try (default: the one in force)')
    .addHelpText('after', examples('tokenwheel plan tokenwheel.yaml'))
    .action(
      action(async (invocation, file: string | undefined) => {
        const loaded = file === undefined ? undefined : await readConfig(invocation, file);
        const context = await invocation.open();
        if (loaded) checkAgainstFleet(loaded, await fleetUnder(context.world, loaded.document));
        const result = await perform(context, planJob, { document: loaded?.document });
        const steps = table(result.steps, {
          CLUSTER: ({ cluster }) => cluster,
          CREDENTIAL: ({ credential }) => credential,
          DELIVERY: ({ delivery }) => delivery,
          STEP: (step) => step.action,
          GENERATION: ({ generation }) => generation,
          REASON: ({ reason }) => reason,
        });
        const summary =
          steps.length === 0 ? 'Nothing would change.' : `${count(result.steps.length, 'step')}. Nothing was changed.`;
        return {
          json: result,
          text: paragraphs(steps, result.totals.clusters === 0 ? [NO_CLUSTERS] : [], [summary, costLine(result.cost)]),
          failing: result.steps.some((step) => step.action === 'fail'),
        };
      }),
    );
}
