import pMap from 'p-map';
import * as z from 'zod';
import { loadRow, modifyRow } from '../../core/store/rows.ts';
import { DAY, MINUTE } from '../../model/duration.ts';
import { Refusal } from '../../model/messages/route.ts';
import { slotId } from '../../model/names.ts';
import { HOOKS_PARTITION as partition } from '../../model/webhook.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Ticket } from '../commands/request.ts';

const MESSAGES_PER_MINUTE = 60;
/** Secrets Manager keeps 100 versions of a day, and the default `minInterval` can use 96 of them. */
const REVOKE_NOW_PER_DAY = 4;

/** Request ids and their times, oldest first. */
const usesSchema = z.array(z.tuple([z.string(), z.number()]));
type Uses = z.infer<typeof usesSchema>;

interface Allowance {
  key: string;
  limit: number;
  period: number;
  refusal: string;
}

/** Counts a request once, however often it is asked. Throws if there is no room for it. */
function withUse({ limit, period, refusal }: Allowance, uses: Uses = [], id: string, now: number): Uses {
  const others = uses.filter(([other, at]) => other !== id && at > now - period);
  const [oldest] = others;
  if (oldest && others.length >= limit) throw new Refusal(429, refusal, oldest[1] + period - now);
  return [...others, [id, now]];
}

/** Counts a new message against its hook's rate and, for `revokeNow`, against each of its slots' days. */
export async function spendAllowances(
  deps: StoreDeps,
  hook: string,
  ticket: Ticket,
  revokeNow: boolean,
): Promise<void> {
  const now = deps.clock.now();
  const spend = (allowance: Allowance): Promise<unknown> =>
    modifyRow(
      deps,
      { partition, key: allowance.key },
      usesSchema,
      (uses) => withUse(allowance, uses, ticket.id, now),
      () => ({ discardAt: now + allowance.period }),
    );
  const check = async (allowance: Allowance): Promise<unknown> =>
    withUse(allowance, await loadRow(deps, { partition, key: allowance.key }, usesSchema), ticket.id, now);

  await spend({
    key: `rate#${hook}`,
    limit: MESSAGES_PER_MINUTE,
    period: MINUTE,
    refusal: `this hook has had ${MESSAGES_PER_MINUTE} new messages in a minute. Send it again later.`,
  });
  const days = (revokeNow ? ticket.scope : []).flatMap(([cluster, credentials]) =>
    (credentials ?? []).map((credential) => ({
      key: `revokeNow#${slotId(cluster, credential)}`,
      limit: REVOKE_NOW_PER_DAY,
      period: DAY,
      refusal: `"${credential}" in ${cluster} has had ${REVOKE_NOW_PER_DAY} revokeNow rotations in a day. Use \`tokenwheel rotate --revoke-now\`.`,
    })),
  );
  // First a look at all, so that one slot's refusal does not use up the others' days.
  await pMap(days, check, { concurrency: 16 });
  await pMap(days, spend, { concurrency: 16 });
}
