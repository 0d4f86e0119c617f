import { expect, test } from '@jest/globals';
import { stackOf } from '../../shared/model/bugs.ts';
import { InputError, Refused, Unreachable } from '../../shared/model/errors.ts';
import { deployer, inMemory } from '../support/memory.ts';

test.each([new Error('x'), new InputError('x'), new Unreachable('x'), new Refused(403, 'x'), 'x', undefined])(
  '%p is expected, and has no stack to log',
  (error) => expect(stackOf(error)).toBeUndefined(),
);

test('a bug gives its frames, also from behind another error, and nothing of its message', () => {
  const bug = new TypeError('hunter2\n    at hunter3 (file:1:1)');
  for (const error of [bug, new Error('wrapped', { cause: bug })]) {
    expect(stackOf(error)).toMatch(/^ {4}at .*bugs\.test\.ts\S*:\d+/);
    expect(stackOf(error)).not.toMatch(/hunter/);
  }
});

test('a bug in a pass fails its slot, and logs where it was thrown', async () => {
  const { deps, clusters, run } = await inMemory({ credentials: { deployer: deployer() } });
  const logged = [];
  deps.log.warn = (message, fields) => logged.push({ message, ...fields });
  const open = clusters.a.kube.bind(clusters.a);
  clusters.a.kube = (token) => ({ ...open(token), create: async () => undefined.length });
  expect((await run()).slots).toMatchObject([{ state: 'failing' }]);
  expect(logged).toContainEqual({
    message: 'an unexpected error',
    reason: expect.stringContaining("reading 'length'"),
    stack: expect.stringContaining('bugs.test.ts'),
  });
});
