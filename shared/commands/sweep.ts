import { readStatus } from '../engine/survey.ts';
import { startSweep, type Leftover } from '../engine/sweep.ts';
import type { Status } from '../model/status.ts';
import { admitOffers } from './admit.ts';
import { work, type CommandContext } from './context.ts';
import { sweepJoins } from './join-tokens.ts';

export type Removal = Pick<Leftover, 'cluster' | 'name'> & { kind: 'slot' | 'delivery' | 'mirror' };

export interface SweepResult {
  /** Their removal was allowed. One in a cluster that is out of reach stays `removing` in the status. */
  removed: Removal[];
  held: Removal[];
  /** Not yet past `removeAfter`. */
  waiting: Removal[];
  status: Status;
}

const KINDS = { credentials: 'slot', deliveries: 'delivery', mirrors: 'mirror' } as const;

export function removalOf({ cluster, name, list }: Leftover): Removal {
  return { kind: KINDS[list], name, cluster };
}

export async function sweep(
  context: CommandContext,
  { confirm = false }: { confirm?: boolean | undefined } = {},
): Promise<SweepResult> {
  const { world, actor } = context;
  const dueNow = { isDone: (): Promise<boolean> => Promise.resolve(true) };
  // Passes are what notice that something is no longer wanted.
  await work(context, dueNow);
  const { remove, held, waiting } = await startSweep(world, { actor, confirm });
  await sweepJoins(world);
  if (!context.awaitPasses) await admitOffers(world);
  await work(context, dueNow);
  return {
    removed: remove.map(removalOf),
    held: held.map(removalOf),
    waiting: waiting.map(removalOf),
    status: await readStatus(world),
  };
}
