import { BUILT_CLI } from '../../lab/servers/build.ts';
import { outputOf } from '../../lab/servers/process.ts';
import { median, secondsTaken, type Bench } from './bench.ts';

const bench: Bench = async ({ quick }) => {
  const rounds = quick ? 3 : 21;
  const milliseconds = async (...args: string[]) => 1000 * (await secondsTaken(() => outputOf(process.execPath, args)));
  const measured = [];
  for (let round = 0; round < rounds; round++)
    measured.push({ bare: await milliseconds('--eval', ''), help: await milliseconds(BUILT_CLI, '--help') });
  const bare = median(measured.map((each) => each.bare));
  const help = median(measured.map((each) => each.help));
  return {
    method: `The built \`tokenwheel --help\` and \`node --eval ''\`, from start to exit. Medians of ${rounds} alternating runs.`,
    figures: [
      { label: 'bare node', value: bare, unit: 'ms' },
      { label: '--help', value: help, unit: 'ms' },
      { label: 'ratio', value: help / bare, unit: 'times', target: { atMost: 3 } },
    ],
  };
};
export default bench;
