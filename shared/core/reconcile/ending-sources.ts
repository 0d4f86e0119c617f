import { reasonOf } from '../../model/errors.ts';
import { idOf, sourceRecord } from '../deliveries/examine.ts';
import type { PassReader } from '../pass/roles.ts';
import type { SlotKey } from '../store/records.ts';

/** A hub may have thousands. The alarm needs only one that is at risk, and that is among the first to expire. */
const MOST_FOR_A_CREDENTIAL = 16;

/**
 * A pass that did not reach its cluster has read no slot of another. This reads those whose delivered values expire
 * first, so that its status can tell which are at risk.
 */
export async function readEndingSources(pass: PassReader): Promise<void> {
  const ending = [...pass.wanted.deliveries.values()]
    .flatMap(({ key, from }) => {
      const { contains, holds } = pass.state.deliveries.get(key) ?? {};
      const expiresAt = contains ? contains.expiresAt : holds && 0;
      return from && from.cluster !== pass.name && expiresAt !== undefined ? [{ from, expiresAt }] : [];
    })
    .sort((a, b) => a.expiresAt - b.expiresAt);
  const byCredential = new Map<string, Map<string, SlotKey>>();
  for (const { from } of ending) {
    const slots = byCredential.get(from.credential) ?? new Map<string, SlotKey>();
    if (slots.size < MOST_FOR_A_CREDENTIAL) byCredential.set(from.credential, slots.set(idOf(from), from));
  }
  const chosen = [...byCredential.values()].flatMap((slots) => [...slots.values()]);
  await pass
    .each(chosen, async (from) => void (await sourceRecord(pass, from)))
    .catch((error: unknown) => {
      pass.deps.log.warn('the slots that fill its deliveries were not read', {
        cluster: pass.name,
        reason: reasonOf(error),
      });
    });
}
