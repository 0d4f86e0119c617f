import { readdirSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import { build } from '../../lab/servers/build.ts';
import { attachLab, openLab, type Lab } from '../../lab/servers/lab.ts';
import { messageOf, suggest } from '../../shared/model/errors.ts';
import { meets, type Bench, type Figure } from './bench.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const SUFFIX = '.bench.ts';
const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
const quick = values.quick ?? false;

function verdict(figure: Figure): string {
  const { target } = figure;
  if (!target) return '';
  const bound = 'atLeast' in target ? `at least ${target.atLeast}` : `at most ${target.atMost}`;
  return quick ? `(target at full size: ${bound})` : `${meets(figure) ? 'pass' : 'MISS'}: ${bound}`;
}

function print(figures: readonly Figure[]): void {
  const widest = (key: 'label' | 'unit'): number => Math.max(...figures.map((figure) => figure[key].length));
  for (const figure of figures) {
    const { label, value, unit } = figure;
    const number = value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });
    const cells = [label.padEnd(widest('label')), number.padStart(8), unit.padEnd(widest('unit')), verdict(figure)];
    console.log(`  ${cells.join('  ')}`.trimEnd());
  }
}

const known = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const unknown = positionals.find((name) => !known.includes(name));
if (unknown !== undefined) {
  console.error(`there is no bench "${unknown}". ${suggest(unknown, known)}`);
  process.exit(2);
}

console.log(
  `${availableParallelism()} x ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}, Node ${process.versions.node}`,
);
await build();
let shared: Promise<Lab> | undefined;
for (const name of positionals.length > 0 ? positionals : known) {
  console.log(`\n${name}`);
  const attached: Lab[] = [];
  const lab = async () => {
    const fresh = await attachLab((await (shared ??= openLab())).state);
    attached.push(fresh);
    return fresh.state;
  };
  try {
    const bench: Bench = (await import(`./${name}${SUFFIX}`)).default;
    const { method, figures } = await bench({ quick, lab });
    console.log(`  ${method}\n`);
    print(figures);
    if (!quick && !figures.every(meets)) process.exitCode = 1;
  } catch (error) {
    console.log(`  FAILED: ${messageOf(error)}`);
    process.exitCode = 1;
  }
  await Promise.all(attached.map((each) => each.stop()));
}
await shared?.then(
  (lab) => lab.stop(),
  () => undefined,
);
