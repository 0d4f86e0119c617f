import { timestamp } from '../../model/duration.ts';
import type { SlotStatus } from '../../model/status.ts';
import { isIrrevocable } from '../../ports/source.ts';
import { isAtRisk, isCertificateEnding } from '../slots/renewal.ts';
import type { Generation, SlotRecord } from '../store/records.ts';
import { announced } from '../store/slot-record.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import { namingSlot } from './advice.ts';
import { failing, standingOf, time, unwantedStanding, type ClusterStanding, type Standing } from './standing.ts';

const IRREVOCABLE = 'its values cannot be revoked, and work until they expire';

/** Whether the generation in force has been revoked. Format 1 did not record refusals. */
export function isVoid({ current, refused, paused, purge, condemned }: SlotRecord): boolean {
  if (!current) return false;
  return refused?.includes(current.generation) === true || (paused === 'revoked' && !purge && condemned.length === 0);
}

function slotStanding(
  cluster: ClusterStanding,
  slot: WantedSlot,
  record: SlotRecord | undefined,
  now: number,
): Standing {
  const expiresAt = record?.current?.expiresAt ?? Infinity;
  const { endsAt = Infinity } = slot.declaration;
  const live = record?.paused !== 'revoked' && now < endsAt;
  // Safeguard: a slot whose value has expired is failing.
  const expired = live && expiresAt <= now ? `it expired at ${timestamp(expiresAt)}` : undefined;
  const standing = standingOf(cluster, slot.declared, record, expired, now);
  if (!record) return standing ?? { state: 'pending' };
  if (record.purge || record.condemned.some(({ confirm, stranded }) => confirm && !stranded)) {
    const halted = record.paused === 'paused' && record.condemned.length === 0;
    return (
      standing ?? { state: 'pending', reason: halted ? 'revoking; the rest waits for `tokenwheel resume`' : 'revoking' }
    );
  }
  const irrevocable = isIrrevocable(slot.source);
  if (
    record.paused === 'revoked' &&
    irrevocable &&
    record.condemned.some((entry) => (entry.expiresAt ?? Infinity) > now)
  )
    return { state: 'paused', reason: `${IRREVOCABLE}; none is minted until \`tokenwheel resume\`` };
  if (record.paused === 'revoked')
    return { state: 'paused', reason: 'revoked, with no working value until `tokenwheel resume`' };
  if (record.paused)
    return expired ? failing(`${expired} while it was paused. Run \`tokenwheel resume\`.`) : { state: 'paused' };
  if (expired && standing?.reason === expired)
    return failing(`${expired}. Check that passes run, and that its source renews.`);
  if (standing) return standing;
  if (now >= endsAt) return { state: 'paused', reason: `it ended at ${timestamp(endsAt)}` };
  if (!record.current) return { state: 'pending', reason: 'waiting for its first value' };
  if (isVoid(record) || record.current.former !== undefined)
    return { state: 'pending', reason: 'waiting for a new value' };
  if (irrevocable) return { state: 'ready', reason: IRREVOCABLE };
  return {
    state: 'ready',
    reason: record.heldBy && `earlier generations stay valid until ${record.heldBy.join(', ')} has moved`,
  };
}

export function certificateWarning(value: Generation | undefined, now: number): string | undefined {
  if (!value?.certificate || !isCertificateEnding(value, now)) return undefined;
  return `its certificate expires at ${timestamp(value.certificate.to)}. Renew it at its source.`;
}

export function slotStatusOf(
  cluster: ClusterStanding,
  credential: string,
  slot: WantedSlot | undefined,
  record: SlotRecord | undefined,
  now: number,
): SlotStatus {
  const current = record && !isVoid(record) ? record.current : undefined;
  const overlap = slot?.declaration.overlap;
  // What has been announced works, whether or not its worker lived to promote it.
  const inDoubt = (record ? [...(record.overtaken ?? []), ...announced(record)] : []).map((generation) => ({
    ...generation,
    replacedAt: undefined,
  }));
  const earlier = [...(record?.replaced ?? []), ...inDoubt]
    .filter(({ expiresAt, revision }) => revision === undefined && (expiresAt ?? Infinity) > now)
    .map(({ generation, issuedAt, expiresAt, replacedAt }) => ({
      generation,
      issuedAt: timestamp(issuedAt),
      expiresAt: time(expiresAt),
      revokeAt: time(
        overlap === undefined || replacedAt === undefined
          ? undefined
          : Math.max(replacedAt + overlap, (current?.seenAt ?? 0) + cluster.settle),
      ),
    }));
  const ending = slot && certificateWarning(current, now);
  const standing = slot ? slotStanding(cluster, slot, record, now) : unwantedStanding(cluster, record, now);
  const reason = !slot && record && isVoid(record) ? `revoked; ${standing.reason ?? ''}` : standing.reason;
  return {
    credential,
    cluster: cluster.name,
    state: standing.state,
    reason: reason && namingSlot(reason, { credential, cluster: cluster.name }),
    mirror: slot?.mirror ?? record?.mirror,
    generation: current?.generation,
    jti: current?.jti,
    issuedAt: time(current?.issuedAt),
    expiresAt: time(current?.expiresAt),
    renewAt: time(current && record?.renewAt),
    atRisk: ending !== undefined || (slot && record && current && isAtRisk(record, now)) || undefined,
    warning: ending,
    earlier: earlier.length > 0 ? earlier : undefined,
    heldBy: record?.heldBy,
  };
}
