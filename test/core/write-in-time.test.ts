import { expect, test } from '@jest/globals';
import { visit } from '../../shared/features/commands/visit.ts';
import { Pending } from '../../shared/model/errors.ts';
import { SECRET, WRITE_TIMEOUT } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';
import { secretManifest } from '../support/objects.ts';

test('a write starts only if its whole timeout fits the lease, while a read still does', async () => {
  const { deps } = await inMemory({});
  const pass = await visit(deps, 'a');
  const { kube } = pass.context;
  deps.clock.advance(pass.deadline - pass.now() - WRITE_TIMEOUT);
  const { metadata } = await kube.create(SECRET, secretManifest('default', 'early', {}));
  deps.clock.advance(1);
  await expect(kube.create(SECRET, secretManifest('default', 'late', {}))).rejects.toThrow(Pending);
  await expect(kube.delete(SECRET, metadata)).rejects.toThrow(Pending);
  expect(await kube.list(SECRET, { namespace: 'default' })).toMatchObject([{ metadata: { name: 'early' } }]);
  expect(pass.cutShort).toBe(true);
});
