import { startSweep, type Leftover } from '../../core/cleanup/sweep.ts';
import { Inventory, loadInventory } from '../../core/members/inventory.ts';
import { loadStates } from '../../core/members/states.ts';
import { loadStatus } from '../../core/status/load.ts';
import type { Progress, Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { partsOfLinkKey } from '../../core/wanted/links.ts';
import type { Status } from '../../model/status.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { work, type CommandContext } from '../commands/context.ts';
import { admitOffers } from '../join/admit.ts';
import { sweepJoins } from '../join/tokens.ts';
import { perform } from '../remote/jobs.ts';
import { clearTrialsJob } from '../selftest/leftovers.ts';
import { loadTrials } from '../selftest/store.ts';

export type Removal = Pick<Leftover, 'cluster' | 'name'> & {
  kind: 'slot' | 'delivery' | 'link' | 'mirror' | 'adopted';
  /** Why it is still there. */
  reason?: string | undefined;
};

export interface SweepResult {
  removed: Removal[];
  /** Their removal was allowed, and is not done. */
  unfinished: Removal[];
  held: Removal[];
  /** Not yet past `removeAfter`, or waiting for their successors. */
  waiting: Removal[];
  status: Status;
}

const KINDS = {
  credentials: 'slot',
  deliveries: 'delivery',
  links: 'link',
  mirrors: 'mirror',
  found: 'adopted',
} as const;

export function removalOf({ cluster, name, list, hold }: Leftover): Removal {
  return { kind: KINDS[list], name, cluster, reason: hold?.reason };
}

/** For each leftover that is still on record, how its removal stands. */
async function remainsOf(deps: EngineDeps, leftovers: readonly Leftover[]): Promise<Map<Leftover, Progress>> {
  if (leftovers.length === 0) return new Map();
  const states = await loadStates(deps, [...new Set(leftovers.map(({ cluster }) => cluster))]);
  const recordOf = ({ cluster, list, key }: Leftover): Progress | undefined => {
    const state = states.get(cluster);
    if (list === 'credentials') return state?.slots.get(key);
    if (list === 'deliveries') return state?.deliveries.get(key);
    if (list === 'links') {
      const { delivery, name } = partsOfLinkKey(key);
      const record = state?.deliveries.get(delivery);
      return record?.links?.some((link) => link.name === name) ? record : undefined;
    }
    const there =
      list === 'found'
        ? state?.found.get(key)
        : state?.slots.values().find(({ retired }) => retired?.some(({ name }) => name === key));
    return there && {};
  };
  return new Map(
    leftovers.flatMap((leftover) =>
      [recordOf(leftover)].flatMap((record) => (record ? [[leftover, record] as const] : [])),
    ),
  );
}

/** The brake counts adopted objects as they were last seen, so they are looked at first. */
async function lookAtAdopted({ deps, actor }: CommandContext, inventory: Inventory): Promise<void> {
  const hosts = inventory.config.finders.flatMap(({ finder, picks }) => (finder.remove ? inventory.picked(picks) : []));
  const request: Request = { id: 'resync', at: deps.clock.now(), actor, reason: 'the sweep', action: 'sync' };
  await submitRequests(deps, new Map(hosts.map(({ name }) => [name, request])));
}

export async function sweep(
  context: CommandContext,
  { confirm = false }: { confirm?: boolean | undefined } = {},
): Promise<SweepResult> {
  const { deps, actor } = context;
  const [trials, inventory] = await Promise.all([loadTrials(deps), loadInventory(deps)]);
  if (trials.length > 0) await perform(context, clearTrialsJob, null);
  await lookAtAdopted(context, inventory);
  // Passes are what notice that something is no longer wanted.
  await work(context, { isDone: () => Promise.resolve(true) });
  const [{ remove, held, waiting }] = await Promise.all([
    startSweep(deps, { actor, confirm }),
    sweepJoins(deps).then(() => (context.awaitPasses ? undefined : admitOffers(deps))),
  ]);
  const isDone = async (): Promise<boolean> =>
    [...(await remainsOf(deps, remove)).values()].every((record) => !record.waiting || record.failure);
  await work(context, { isDone });
  const remains = await remainsOf(deps, remove);
  return {
    removed: remove
      .filter((leftover) => !remains.has(leftover))
      .map((leftover) => ({ ...removalOf(leftover), reason: undefined })),
    unfinished: [...remains].map(([leftover, { removal, failure, waiting: wait }]) => ({
      ...removalOf(leftover),
      reason: removal?.stranded ?? failure?.reason ?? wait?.reason ?? 'see `tokenwheel status`',
    })),
    held: held.map(removalOf),
    waiting: waiting.map(removalOf),
    status: await loadStatus(deps),
  };
}
