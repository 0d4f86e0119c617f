import { Command } from 'commander';
import * as z from 'zod';
import { bundleSimulation, type Simulation } from '../bundle.ts';
import type { History } from '../history.ts';
import { ALL_SAFEGUARDS } from './all.ts';
import { withoutSafeguard } from './edit.ts';

const SEEDS_FOR_A_SCRIPT = 12;

const { random, only } = z
  .object({ random: z.coerce.number().int().min(1).optional(), only: z.string() })
  .parse(
    new Command('npm run mutants --')
      .description('Takes each safeguard out of a copy of the product, and shows that the simulation notices.')
      .option('--random <histories>', 'try up to this many random histories, instead of the one written for it')
      .option('--only <text>', 'just the safeguards with this in their name', '')
      .parse()
      .opts(),
  );

const intact: Simulation = await import((await bundleSimulation()).href);

/** The promise that this history breaks, provided that it breaks none while the safeguard is in. */
async function brokenBy(mutant: Simulation, history: History): Promise<string | undefined> {
  const { violation } = await mutant.play(history);
  if (!violation || violation.rule === 'a bug') return undefined;
  return (await intact.play(history)).violation ? undefined : violation.rule;
}

for (const [name, { without, shownBy }] of Object.entries(ALL_SAFEGUARDS).filter(([key]) => key.includes(only))) {
  const mutant: Simulation = await import((await bundleSimulation(withoutSafeguard(name, without))).href);
  let rule: string | undefined;
  let seed = 0;
  while (!rule && seed++ < (random ?? SEEDS_FOR_A_SCRIPT))
    rule = await brokenBy(mutant, random ? mutant.generate(seed) : { ...shownBy, seed });
  console.log(rule ? `caught    ${name}: promise ${rule} (seed ${seed})` : `SURVIVED  ${name}`);
  if (!rule) process.exitCode = 1;
}
