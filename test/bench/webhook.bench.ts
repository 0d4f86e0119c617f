import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../lab/servers/eventually.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { newSigningKey, signed, startServe } from '../support/hooks.ts';
import { median, secondsTaken, type Bench } from './bench.ts';
import { withDeployment } from './minting.ts';

const POLL = 10;
/** The lab's `minInterval` is two seconds, and waiting it out is not what is measured. */
const REST = 2500;

const bench: Bench = async ({ quick, lab }) => {
  const rounds = quick ? 3 : 21;
  const times = await withDeployment(await lab(), ['hub', 'edge'], async (wheel) => {
    const { namespace } = wheel;
    const [secret, key] = [`${wheel.name}/hooks/ci`, newSigningKey()];
    await wheel.deps.secrets.create({ name: secret, text: key, versionId: randomUUID(), tags: {} });
    await wheel.configure({
      credentials: { ci: { clusters: ['hub'], serviceAccountToken: { namespace, name: 'ci', create: true } } },
      secrets: { ci: { from: 'ci', clusters: ['edge'], metadata: { namespace, name: 'ci' } } },
      webhooks: { ci: { secret, allow: ['rotate'] } },
    });
    await wheel.run();
    const delivered = async () => (await wheel.clusters.edge.kube.get(SECRET, { namespace, name: 'ci' })).data.token;
    const serving = await startServe(wheel);
    const taken = [];
    try {
      for (let round = 0; round < rounds; round++) {
        await sleep(REST);
        const before = await delivered();
        const seconds = await secondsTaken(async () => {
          await serving.post('ci', signed(key, { action: 'rotate', credential: 'ci' }));
          await eventually(async () => (await delivered()) !== before, { interval: POLL });
        });
        taken.push(seconds * 1000);
      }
    } finally {
      await serving.stop();
    }
    return taken;
  });
  return {
    method: `From sending a signed \`rotate\` to the built \`serve\` until a Secret in a second kube-apiserver holds the new token, read every ${POLL} ms. AWS is moto. ${rounds} rotations, the cold first one included.`,
    figures: [
      { label: 'median', value: median(times), unit: 'ms', target: { atMost: 1000 } },
      { label: 'slowest', value: Math.max(...times), unit: 'ms' },
    ],
  };
};
export default bench;
