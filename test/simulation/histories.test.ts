import { expect, test } from '@jest/globals';
import { checkConfig } from '../../shared/config/load.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { FAN_OUT_HISTORIES } from './fan-out-histories.ts';
import { generate } from './generate.ts';
import { configurationOf } from './history.ts';
import { play } from './play.ts';
import { playInThread } from './thread.ts';

const playQuickly = playInThread();

const SEEDS = Array.from({ length: 80 }, (_, index) => index + 1);

test('random histories break no promise (`npm run simulate -- --seed N` shows one)', async () => {
  const broken: unknown[] = [];
  for (const seed of SEEDS) {
    const { violation } = await playQuickly(generate(seed));
    if (violation) broken.push({ seed, ...violation });
  }
  expect(broken).toEqual([]);
}, 600_000);

test.each(['bootstrapToken', 'ecrLogin', 'namespaces":"team', '"do":"namespace"'])(
  'several of those have %s',
  (text) => {
    expect(SEEDS.filter((seed) => JSON.stringify(generate(seed)).includes(text)).length).toBeGreaterThan(1);
  },
);

test.each(Object.entries(FAN_OUT_HISTORIES))('%s', async (_name, history) => {
  expect((await playQuickly(history)).violation).toBeUndefined();
});

test('a seed gives the same history, write for write', async () => {
  const traces: string[][] = [[], []];
  for (const trace of traces) await play(generate(7), trace);
  // The keys of history rows count the rows that this process has written, and join tokens are truly random.
  const [first, second] = traces.map((trace) => trace.map((line) => line.replace(/#\d{9}#|"hash":"\w+"/, '#')));
  expect(first?.length).toBeGreaterThan(20);
  expect(second).toEqual(first);
});

test('histories start from configurations that `validate` accepts', () => {
  for (const seed of SEEDS) {
    const history = generate(seed);
    const text = JSON.stringify(configurationOf(history.document, history));
    expect(() => checkConfig(JSON.parse(text), `seed ${seed}`, kinds)).not.toThrow();
  }
});
