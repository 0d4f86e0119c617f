import { refreshedFleet } from '../../core/members/refresh.ts';
import { RESYNC_REQUEST } from '../../core/pass/actor.ts';
import { loadStatus } from '../../core/status/load.ts';
import type { Request } from '../../core/store/records.ts';
import { loadAllRequests, submitRequests } from '../../core/store/requests.ts';
import { loadSchedules, wake } from '../../core/store/schedule.ts';
import type { Status } from '../../model/status.ts';
import { work, type CommandContext } from '../commands/context.ts';
import { note } from '../history/history.ts';

/** Does all that is due, and what comes due within half a minute. `resync` makes everything due, backoff or not. */
export async function run(context: CommandContext, { resync }: { resync?: boolean | undefined } = {}): Promise<Status> {
  const { deps, actor } = context;
  const [{ names }, scheduled, open] = await Promise.all([
    refreshedFleet(deps),
    loadSchedules(deps),
    resync ? [] : loadAllRequests(deps),
  ]);
  // Other workers cannot tell what they do for this command from what was due anyway.
  if (context.awaitPasses) await note(context, { action: 'ran', reason: `run --remote${resync ? ' --resync' : ''}` });
  const request: Request = {
    id: RESYNC_REQUEST,
    at: deps.clock.now(),
    actor,
    reason: 'asked to resync',
    action: 'sync',
  };
  // Rights may have arrived by GitOps, of which nothing tells us.
  const again = resync ? [...names, ...scheduled.keys()] : names.filter((name) => scheduled.get(name)?.lacksRights);
  if (again.length > 0) await submitRequests(deps, new Map(again.map((cluster) => [cluster, request])));
  if (!resync) {
    // Whoever recorded a request may have died before waking its cluster.
    const asked = [...open].filter(([, requests]) =>
      requests.some(({ tried, notBefore = 0 }) => !tried && notBefore <= deps.clock.now()),
    );
    // Safeguard: run serves a request whose wake-up was lost.
    await wake(deps, [...names.filter((name) => !scheduled.has(name)), ...asked.map(([name]) => name)]);
  }
  await work(context);
  return loadStatus(deps);
}
