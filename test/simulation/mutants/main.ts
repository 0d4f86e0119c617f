import { readFileSync, writeFileSync } from 'node:fs';
import { Command } from 'commander';
import { z } from 'zod';
import { bundle, type Simulation } from '../bundle.ts';
import type { History } from '../history.ts';
import { SAFEGUARDS } from './safeguards.ts';

const { search, only } = z.object({ search: z.coerce.number().int().min(0), only: z.string() }).parse(
  new Command('npm run mutants --')
    .description('Takes each safeguard out of a copy of the product, and shows that the simulation notices.')
    .option('--search <histories>', 'where the recorded history no longer shows it, try this many and record the first that does', '0')
    .option('--only <text>', 'just the safeguards with this in their name', '')
    .parse()
    .opts(),
);

const WITNESSES = new URL('witnesses.json', import.meta.url);
const witnesses: Record<string, History> = JSON.parse(readFileSync(WITNESSES, 'utf8'));
const intact: Simulation = await import((await bundle()).href);

/** The promise that this history breaks, provided that it breaks none while the safeguard is in. */
async function brokenBy(mutant: Simulation, history: History | undefined): Promise<string | undefined> {
  const violation = history && (await mutant.play(history)).violation;
  if (!history || !violation || violation.rule === 'a bug') return undefined;
  return (await intact.play(history)).violation ? undefined : violation.rule;
}

async function findWitness(mutant: Simulation): Promise<History | undefined> {
  for (let seed = 1; seed <= search; seed++) {
    const history = mutant.generate(seed);
    const rule = await brokenBy(mutant, history);
    if (rule === undefined) continue;
    const shrunk = await mutant.shrink(history, rule);
    return (await brokenBy(mutant, shrunk)) ? shrunk : history;
  }
  return undefined;
}

function record(name: string, witness: History): void {
  witnesses[name] = witness;
  const lines = Object.keys(SAFEGUARDS).flatMap((key) => (witnesses[key] ? `${JSON.stringify(key)}: ${JSON.stringify(witnesses[key])}` : []));
  writeFileSync(WITNESSES, `{\n${lines.join(',\n')}\n}\n`);
}

for (const [name, patches] of Object.entries(SAFEGUARDS).filter(([key]) => key.includes(only))) {
  const mutant: Simulation = await import((await bundle(patches)).href);
  let rule = await brokenBy(mutant, witnesses[name]);
  const found = rule === undefined ? await findWitness(mutant) : undefined;
  if (found) record(name, found);
  rule ??= await brokenBy(mutant, found);
  console.log(rule ? `caught    ${name}: promise ${rule} (seed ${witnesses[name]?.seed})` : `SURVIVED  ${name}`);
  if (!rule) process.exitCode = 1;
}
if (process.exitCode) console.log('Look for new histories with `npm run mutants -- --search 5000`.');
