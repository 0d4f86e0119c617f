import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { SECOND } from '../../shared/model/duration.ts';
import { SOURCE_CACHE } from '../../shared/ports/source.ts';
import type { Bench } from './bench.ts';
import { Cloud } from './cloud/cloud.ts';
import { ASSUMPTIONS, QUOTAS } from './cloud/services.ts';

const SLOTS = 3;

const bench: Bench = async ({ quick }) => {
  const size = quick ? 30 : 1000;
  const cloud = await new Cloud(size).keepTokensCached().fill({ slots: SLOTS });
  await cloud.runUntilIdle();
  const { services } = cloud;
  services.calls.clear();
  const { result, seconds } = await cloud.remotely((context) => rotateAll(context, { revokeNow: true }));
  if (result.state !== 'done' || result.dead.length !== size * SLOTS)
    throw new Error(`it is ${result.state}, with ${result.dead.length} slots confirmed`);
  // A rotation is two writes: stage, then promote.
  const writes = 2 * size * SLOTS;
  const floor = writes / QUOTAS.write + SOURCE_CACHE / SECOND;
  const sent = services.callsSoFar('secrets.put') + services.callsSoFar('secrets.promote');
  return {
    method: `Simulated: \`rotate --all --revoke-now --remote\` over ${size} clusters of ${SLOTS} slots, until the command has seen every earlier token refused. Every token is in use, so it is accepted for 10 s more. With ${ASSUMPTIONS}. The floor is the write quota's time, plus an API server's cache.`,
    figures: [
      { label: 'floor', value: floor, unit: 's' },
      { label: 'tokenwheel', value: seconds, unit: 's' },
      { label: 'ratio', value: seconds / floor, unit: 'times', target: { atMost: 1.25 } },
      { label: 'writes sent, throttled ones included', value: sent / writes, unit: 'times those needed' },
    ],
  };
};
export default bench;
