import * as z from 'zod';
import { loadInventory } from '../../core/members/inventory.ts';
import { poll } from '../../lib/retry.ts';
import { formatDuration, MINUTE, SECOND } from '../../model/duration.ts';
import { reasonOf, Refused } from '../../model/errors.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Job } from '../remote/jobs.ts';
import { checkSchema, prove, skipped, type Check } from './links.ts';
import { createTrial, deleteTrial, loadTrial, updateTrial, type Trial } from './store.ts';
import { clearAway, mirrorOf, type TrialPlace } from './throwaway.ts';
import { TrialMirror } from './trial-mirror.ts';
import { TOKEN_LINKS, tryToken } from './trial-token.ts';

// The worker's part. It is one job from the first write to the last deletion, so a caller that is killed strands nothing.

/** Longer than a function can run. */
const LONGEST_TRIAL = 5 * MINUTE;
const UNTIL_HEARD = { every: SECOND, within: MINUTE };

const argsSchema = z.object({
  place: z.object({ cluster: z.string(), namespace: z.string() }).optional(),
  /** Whether a rule is there to bring change events. */
  events: z.boolean(),
});
const resultSchema = z.object({ checks: z.array(checkSchema), swept: z.boolean() });

type Recorder = (change: Partial<Trial>) => Promise<void>;

async function tryMirror(deps: EngineDeps, id: string, record: Recorder): Promise<[Check, TrialMirror | undefined]> {
  const { credentials } = (await loadInventory(deps)).config;
  const kmsKeyId = [...credentials.values()].map(({ mirror }) => mirror?.kmsKeyId).find(Boolean);
  const name = mirrorOf(deps, id);
  let working: TrialMirror | undefined;
  const check = await prove('mirror', async () => {
    await record({ mirror: true });
    const mirror = await TrialMirror.create(deps, name, kmsKeyId).catch(async (error: unknown) => {
      if (error instanceof Refused) await record({ mirror: false });
      throw error;
    });
    await mirror.publish(JSON.stringify({ selftest: id }));
    working = mirror;
    return `the worker wrote and read ${name}${kmsKeyId === undefined ? '' : `, under the key ${kmsKeyId}`}`;
  });
  return [check, working];
}

async function awaitEvent(deps: EngineDeps, id: string): Promise<string> {
  if (await poll(deps.clock, UNTIL_HEARD, async () => (await loadTrial(deps, id))?.heard))
    return 'the changed function heard of that write';
  throw new Error(
    `the changed function heard nothing of a new version within ${formatDuration(UNTIL_HEARD.within)}, so changes wait for a resync. Check that the stack's EventBridge rules are enabled, and read that function's log.`,
  );
}

async function tryAll(
  deps: EngineDeps,
  id: string,
  { place, events }: z.infer<typeof argsSchema>,
  record: Recorder,
): Promise<Check[]> {
  const [written, mirror] = await tryMirror(deps, id, record);
  const recordPlace = (where: TrialPlace | undefined): Promise<void> => record({ place: where });
  const others = await Promise.all([
    mirror && events
      ? prove('events', () => awaitEvent(deps, id))
      : skipped(
          events ? 'it needs "mirror"' : 'serve gets no change events: it finds changes at each resync',
          'events',
        ),
    place ? tryToken(deps, { id, place, mirror }, recordPlace) : skipped('it needs "token"', ...TOKEN_LINKS.slice(1)),
  ]);
  return [written, ...others.flat()];
}

export const trialJob: Job<z.infer<typeof argsSchema>, z.infer<typeof resultSchema>> = {
  name: 'selftest',
  args: argsSchema,
  result: resultSchema,
  async run({ deps }, args) {
    let trial: Trial = { id: deps.newId(), until: deps.clock.now() + LONGEST_TRIAL };
    await createTrial(deps, trial);
    const checks = await tryAll(deps, trial.id, args, (change) => {
      trial = { ...trial, ...change };
      return updateTrial(deps, trial.id, change);
    });
    const swept = (await loadTrial(deps, trial.id))?.swept ?? false;
    const cleanup = await prove('cleanup', async () => {
      await clearAway(deps, trial).catch((error: unknown) => {
        throw new Error(`not everything could be deleted, so each sweep will try again: ${reasonOf(error)}`);
      });
      await deleteTrial(deps, trial.id);
      return 'all that the test made is deleted';
    });
    return { checks: [...checks, cleanup], swept };
  },
};
