import { expect, test } from '@jest/globals';
import * as z from 'zod';
import { commands } from '../../cli/commands.ts';
import { currentSurface, lostFrom, recordedSurface, schemaFacts } from './surface.ts';

test('nothing in the public surface has been removed or changed', async () => {
  const [recorded, current] = [recordedSurface(), await currentSurface()];
  expect(recorded).toContain('route /v1/join');
  expect(lostFrom(recorded, current)).toEqual([]);
  const unseen = Object.values(commands)
    .flat()
    .filter(([name]) => !current.some((fact) => fact.startsWith(`json ${name} `)));
  expect(unseen.map(([name]) => name)).toEqual([]);
}, 300_000);

const keys = { mode: z.enum(['a', 'b']).default('a'), name: z.string().optional() };
const factsOf = (shape) => [...schemaFacts(z.toJSONSchema(z.object(shape), { io: 'input' }), '$')];

test.each([
  ['an optional key', { ...keys, more: z.string().optional() }, []],
  ['a further choice', { ...keys, mode: z.enum(['a', 'b', 'c']).default('a') }, []],
  ['a required key', { ...keys, more: z.string() }, ['$ needs []']],
  ['a removed key', { mode: keys.mode }, ['$.name: string']],
  ['another default', { ...keys, mode: z.enum(['a', 'b']).default('b') }, ['$.mode defaults to "a"']],
])('%s loses just the facts that it breaks', (_change, shape, lost) => {
  expect(lostFrom(factsOf(keys), factsOf(shape))).toEqual(lost);
});

test('what was required may become optional, but may not go', () => {
  const before = factsOf({ name: z.string() });
  expect(lostFrom(before, factsOf({ name: z.string().optional() }))).toEqual([]);
  expect(lostFrom(before, factsOf({ other: z.string().optional() }))).toEqual(['$.name: string']);
});
