// A pass looks at one thing after another, and each look waits for a call. Those calls are made once in a pass, so they
// can all be started at its beginning. What fails here fails again, with no second call, where it is needed.

import { canRevoke } from '../../ports/source.ts';
import { looksForStrays } from '../cleanup/strays.ts';
import { rootCaOf } from '../pass/announcement.ts';
import { CONCURRENCY } from '../pass/pass.ts';
import { isDue, isQuiet, sourceRecord, wavesOf } from '../deliveries/examine.ts';
import { lackedAmong } from '../pass/rights.ts';
import type { PassReader } from '../pass/roles.ts';
import { listMirrors, readSlotAhead } from '../slots/observe.ts';
import { isSlotDue } from '../slots/reconcile-slots.ts';
import { readKeysAhead } from '../slots/signing-key.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import { asksForAuthorities } from './follow-authorities.ts';

interface Ahead {
  /** Starts other reads of the cluster. */
  more: () => Promise<unknown>[];
  /** Whether a slot's source may be called at all. */
  isJudged?: (slot: WantedSlot) => boolean;
}

/** `callable` ends once the cluster may be called. This never throws, and does no more than one round of a pass's work. */
export async function readAhead(
  pass: PassReader,
  callable: Promise<unknown>,
  { more, isJudged }: Ahead,
): Promise<void> {
  const slots = [...pass.wanted.slots.values()]
    .filter((slot) => isSlotDue(pass, slot) && (isJudged?.(slot) ?? true))
    .slice(0, CONCURRENCY);
  const [singles = []] = wavesOf(pass);
  const deliveries = singles.filter((one) => !one.problem && !isQuiet(pass, one)).slice(0, CONCURRENCY);
  await Promise.allSettled([
    callable.then(() => (pass.resync && slots.length > 0 ? listMirrors(pass) : undefined)),
    callable.then(() => Promise.allSettled([...slots.map((slot) => readSlotAhead(pass, slot)), ...more()])),
    ...deliveries.map(async (delivery) => {
      // Its table is not worth reading for a cluster that has been failing.
      if (pass.state.record?.failure) await callable;
      if (!isDue(pass, delivery, await sourceRecord(pass, delivery.from))) return;
      await callable;
      await delivery.kind.readAhead?.(pass.context, delivery.place);
    }),
  ]);
}

/** What a resync reads of the cluster itself, and what a sweep must know before it looks for strays. */
export function clusterReads(pass: PassReader): Promise<unknown>[] {
  const { kinds } = pass.deps;
  if (!pass.resync || !pass.connection) return [];
  const everywhere = [
    ...kinds.deliveries.flatMap(({ marked }) => marked?.everywhere ?? []),
    ...kinds.sources.filter(canRevoke).flatMap(({ marked }) => marked?.everywhere ?? []),
  ];
  return [
    readKeysAhead(pass),
    ...(asksForAuthorities(pass) ? [rootCaOf(pass)] : []),
    ...(looksForStrays(pass) ? [lackedAmong(pass, everywhere)] : []),
  ];
}
