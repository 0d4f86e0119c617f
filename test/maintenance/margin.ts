// `npm run margin`: the outage margin of a service-account token, on a real API server. It is no part of `npm test`,
// since no such token lasts less than ten minutes.
import assert from 'node:assert/strict';
import { build } from '../../lab/servers/build.ts';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { openLab } from '../../lab/servers/lab.ts';
import { SECOND } from '../../shared/model/duration.ts';
import { sitOutMargin } from './outage.ts';

/** An API server allows a minute for clock skew, and remembers a good token for ten seconds. */
const LEEWAY = 73 * SECOND;

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
const [lab] = await Promise.all([openLab(), build('cli')]);
try {
  const wheel = await openDeployment(lab.state);
  const token = (name, ttl) => ({
    clusters: '*',
    ttl,
    serviceAccountToken: { namespace: wheel.namespace, name, create: true },
  });
  const outcome = await sitOutMargin(wheel, { brief: token('brief', '10m'), hourly: token('hourly', '1h') }, LEEWAY);
  assert.deepEqual(outcome, { named: 'brief', under: [], over: ['brief'] });
  console.log('Every token worked just under the margin. Over it, the one that `status` named was refused.');
} finally {
  await lab.stop();
}
