import { expect, test } from '@jest/globals';
import { bodyOf } from '../../shared/features/notices/formats.ts';
import { postNotice } from '../../shared/features/notices/hook.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { importedBundle } from '../../shared/model/formats/authorities.ts';
import { keyPairOf } from '../simulation/key-pair.ts';
import { deployer, inMemory } from '../support/memory.ts';

const WORKFLOW = 'https://flow.invalid/workflows/0a1b/triggers/manual/paths/invoke?sig=secret';

async function post(url, status, format = undefined) {
  const { deps } = await inMemory({});
  await deps.secrets.create({ name: 'chat', text: url, versionId: '1'.repeat(32), tags: {} });
  return postNotice({ ...deps, http: async () => ({ status, body: '' }) }, { secret: 'chat', format }, ['hello']);
}

test('a notice for Teams is an Adaptive Card, in which what a cluster says stays text', () => {
  const line = '[x](https://a.invalid) <at>all</at> {{DATE(2030-01-01T00:00:00Z)}}';
  const { type, attachments } = bodyOf(
    ['title', { heading: 'Failing', where: ' in 1 cluster', lines: [line] }],
    'teams',
  );
  expect([type, attachments[0].contentType]).toEqual(['message', 'application/vnd.microsoft.card.adaptive']);
  expect(attachments[0].content.body.map(({ type, inlines: [run] }) => `${type} ${run.type} ${run.text}`)).toEqual([
    'RichTextBlock TextRun title',
    'RichTextBlock TextRun Failing in 1 cluster',
    `RichTextBlock TextRun ${line.replace('{{', '{ {')}`,
  ]);
});

test("a workflow's 202 counts only for a card, and a 429 does not say that the webhook was revoked", async () => {
  await expect(post(WORKFLOW, 202, 'teams')).resolves.toBeUndefined();
  await expect(post(WORKFLOW, 202)).rejects.toThrow(/^the webhook in chat is a Microsoft Teams .* Set format: teams.$/);
  await expect(post('https://chat.invalid', 429)).rejects.toThrow(
    /too much \(429\). The notice is tried again later.$/,
  );
});

test('a mirror with a replica in another account says why the sweep leaves it', async () => {
  const { deps, context, configure, run, after } = await inMemory({ credentials: { deployer: deployer() } });
  await run();
  const describe = deps.secrets.describe.bind(deps.secrets);
  const inOtherAccounts = [{ arn: 'arn:theirs', role: 'replica', status: 'InSync' }];
  deps.secrets.describe = async (id) => ({ ...(await describe(id)), inOtherAccounts });
  await configure({});
  await run();
  await after('2h');
  await sweep(context, {});
  expect((await run()).slots[0].reason).toMatch(
    /another account has a replica.* --cross-account-replica-arn arn:theirs/,
  );
});

test("an imported Secret's corrected authorities are not overwritten by a bundle that lags", () => {
  const [old, next, other] = ['old', 'next', 'other'].map((seed) => keyPairOf(seed).certificate);
  expect(importedBundle(old + next, old, true)).toBe(old + next);
  expect(importedBundle(other, old + next, true)).toBe(other);
  expect(importedBundle(old, old + next, false)).toContain(next);
});
