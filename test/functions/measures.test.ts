import { expect, test } from '@jest/globals';
import { definition as reconcile } from '../../functions/reconcile.ts';
import { wake } from '../../shared/core/store/schedule.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { hubAway, watchedFleet } from '../support/troubled.ts';

async function countsOfPass({ deps }, cluster) {
  const counts = {};
  await wake(deps, [cluster]);
  const invocation = { ports: deps, remaining: () => MINUTE, count: (name, value) => (counts[name] = value) };
  await reconcile.work({ Records: [{ messageId: '1', body: JSON.stringify({ cluster }) }] }, invocation);
  return counts;
}

test('AtRisk counts what an offline hub holds, once that is near expiry', async () => {
  expect(await countsOfPass(await hubAway('7h'), 'hub')).toMatchObject({ AtRisk: 0, Failures: 0 });
  expect(await countsOfPass(await hubAway(), 'hub')).toMatchObject({ AtRisk: 2, Failures: 0, FailingClusters: 0 });
});

test('the work outside clusters fails as a failure, and not as a cluster', async () => {
  const fleet = await watchedFleet();
  fleet.deps.secrets.list = () => Promise.reject(new Error('AccessDenied'));
  fleet.deps.clock.advance(11 * MINUTE);
  expect(await countsOfPass(fleet, '@aws')).toMatchObject({ Failures: 1, FailingClusters: 0 });
});
