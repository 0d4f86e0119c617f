import { expect, test } from '@jest/globals';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { admitOffers } from '../../shared/features/join/admit.ts';
import { join } from '../../shared/features/join/join.ts';
import { offerToJoin } from '../../shared/features/join/offer.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { inMemory } from '../support/memory.ts';

/** A cluster that has joined once. `meanwhile` is what happens between a join's grant and its first look. */
async function joined() {
  const fleet = await inMemory({ settings: { join: true, allowedServers: ['https://edge.invalid'] } }, { names: [] });
  const { deps, context } = fleet;
  const admin = parseKubeconfig(deps.addCluster('edge').kubeconfig);
  const { token: joinToken } = await createJoinToken(context, { uses: 3 });
  const joinWhile = async (meanwhile) => {
    const http = async ({ body }) => {
      const answer = await offerToJoin(deps, joinToken, JSON.parse(body));
      if (answer.granted) await meanwhile();
      return { status: 200, body: JSON.stringify(answer) };
    };
    const order = { url: 'https://wheel.invalid', joinToken, name: 'edge', labels: {}, admin };
    return (await join({ ...deps, http, say() {} }, order)).replaced;
  };
  const admit = () => admitOffers(deps).then(() => fleet.run());
  expect(await joinWhile(admit)).toBe(true);
  return { ...fleet, joinWhile, admit };
}

test('a repeated join that is admitted succeeds', async () => {
  const { joinWhile, admit } = await joined();
  expect(await joinWhile(admit)).toBe(true);
});

test.each([
  ['settle passes', (fleet) => fleet.after('11m', { resync: true })],
  ['the access is rotated', ({ context }) => rotateAccess(context, { cluster: 'edge', revokeNow: true })],
  [
    'settle passes, and another join waits',
    async (fleet) => {
      fleet.deps.clock.advance(11 * 60_000);
      await fleet.joinWhile(() => fleet.run({ resync: true }));
    },
  ],
])('a repeated join whose token is revoked before it is admitted does not succeed: %s', async (_title, meanwhile) => {
  const fleet = await joined();
  expect(await fleet.joinWhile(() => meanwhile(fleet))).toBe(false);
});
