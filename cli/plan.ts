import type { Command } from 'commander';
import { fleetUnder } from '../shared/commands/apply.ts';
import { plan } from '../shared/commands/plan.ts';
import { count } from '../shared/model/text.ts';
import { checkAgainstFleet, readConfig } from './input.ts';
import { action, examples } from './invocation.ts';
import { paragraphs, table } from './output/style.ts';

export function define(command: Command): void {
  command
    .argument('[file]', 'a configuration to try (default: the one in force)')
    .addHelpText('after', examples('tokenwheel plan tokenwheel.yaml'))
    .action(
      action(async (invocation, file: string | undefined) => {
        const loaded = file === undefined ? undefined : await readConfig(invocation, file);
        const { world } = await invocation.open();
        if (loaded) checkAgainstFleet(loaded, await fleetUnder(world, loaded.document));
        const result = await plan(world, loaded?.document);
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
          text: paragraphs(steps, [summary]),
          failing: result.steps.some((step) => step.action === 'fail'),
        };
      }),
    );
}
