import { digest } from '../../lib/hash.ts';
import { SECOND } from '../../model/duration.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { refText } from '../../model/kube.ts';
import type { Team } from '../../model/settings.ts';
import type { Origin } from '../../model/slot.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import { isMinter, type Mark } from '../../ports/source.ts';
import { sourceRecord } from '../deliveries/examine.ts';
import { progressAfter, tryStep, type Attempt } from '../pass/progress.ts';
import type { PassScope, PassWriter } from '../pass/roles.ts';
import { listMarks } from '../slots/observe.ts';
import { revokeGeneration } from '../slots/revoke-generation.ts';
import type { ListedMark } from '../slots/view.ts';
import type { SlotRecord } from '../store/records.ts';
import { markForRevocation, withRevocations } from '../store/slot-record.ts';
import { allowedPartOf, exceedsLimits, hasLostCredential, teamOfSlot } from '../wanted/withdrawn.ts';
import { releaseSupport } from './release.ts';

// What a team's limits no longer allow goes at once. Its files have had to drop it too, so that is no typo.

const WHY = { actor: SCHEDULE_ACTOR, reason: "its team's limits no longer allow it" };

/** Undefined if none of it is allowed. */
async function allowedHere(
  pass: PassScope,
  credential: string,
  team: Team,
  origin: Origin,
): Promise<Origin | undefined> {
  const source = sourceOf(pass.deps.kinds, origin.kind);
  const slot = { credential, spec: source.schema.parse(origin.spec) };
  const allowed = allowedPartOf(pass.deps.kinds, team, origin);
  return allowed && isMinter(source) && (await source.support?.isOthers?.(pass.context, slot)) ? undefined : allowed;
}

function outlives({ issuedAt, expiresBy = Infinity }: Mark, { maxTtl = Infinity }: Team, now: number): boolean {
  // Marks keep whole seconds at best.
  return issuedAt + maxTtl <= now && expiresBy > Math.max(now, issuedAt + maxTtl + SECOND);
}

async function confine(pass: PassWriter, credential: string, team: Team, stored: SlotRecord): Promise<void> {
  const { slots } = pass.state;
  const [marks, excess]: [ListedMark[], ListedMark[]] = [[], []];
  const releases: [Origin, Origin | undefined][] = [];
  for (const origin of stored.origins) {
    const allowed = await allowedHere(pass, credential, team, origin);
    const listed = await listMarks(pass, credential, origin);
    marks.push(...listed);
    excess.push(...listed.filter((mark) => !allowed || outlives(mark, team, pass.now())));
    if (!allowed || exceedsLimits(pass.deps.kinds, team, origin)) releases.push([origin, allowed]);
  }
  const generations = [...new Set(excess.map(({ generation }) => generation))];
  const added = generations.filter(
    (one) => !stored.condemned.some(({ generation, confirm }) => generation === one && confirm),
  );
  let record = withRevocations(
    stored,
    added.map((generation) => markForRevocation(stored, generation, WHY, pass.now(), true)),
  );
  if (added.length > 0) slots.set(credential, (record = { ...record, pendingAt: pass.now() }));
  await slots.commit([credential]);
  for (const marked of record.condemned.filter(({ generation }) => generations.includes(generation)))
    slots.set(
      credential,
      (record = await revokeGeneration(pass, { credential, marks, partlyListed: false }, record, marked)),
    );
  for (const [origin, allowed] of releases)
    await releaseSupport(pass, credential, origin, { kept: allowed, why: "outside its team's limits" });
}

/**
 * Revokes the tokens and deletes the bindings that teams have beyond their limits, whatever their entries now say.
 * Gives the credentials for which that failed, which must get no new value.
 */
export async function enforceLimits(pass: PassWriter): Promise<Set<string>> {
  const { state, settings } = pass;
  const failed = new Set<string>();
  if (settings.teams.length === 0) return failed;
  const limits = digest(settings.teams.map((team) => ({ ...team, clusters: undefined })));
  if (!pass.resync && state.record?.limits === limits) return failed;
  await pass.each(state.slots.entries(), async ([credential, record]) => {
    const [team, attempt]: [Team | undefined, Attempt] = [teamOfSlot(settings, record), {}];
    if (!team || (await tryStep(pass, attempt, () => confine(pass, credential, team, record)))) return;
    failed.add(credential);
    const latest = state.slots.get(credential) ?? record;
    const declared = pass.wanted.slots.get(credential)?.declared ?? latest.declared;
    state.slots.set(credential, { ...latest, ...progressAfter(pass, latest, attempt, { credential }), declared });
  });
  state.update({ limits: failed.size === 0 ? limits : undefined });
  return failed;
}

/** Deletes a team's Secret that still has a value which is no longer lent to it, since the entry's new source has none to give. */
export async function takeBackLentValues(pass: PassWriter): Promise<void> {
  const { deliveries } = pass.state;
  if (pass.settings.teams.length === 0) return;
  const stuck = deliveries
    .entries()
    .filter(
      ([key, record]) => record.contains && pass.wanted.deliveries.has(key) && hasLostCredential(pass.settings, record),
    );
  await pass.each(stuck, async ([key, record]) => {
    const { section, name, place, memo, contains, from } = record;
    const source =
      from && !hasLostCredential(pass.settings, { ...record, formerly: [] })
        ? await sourceRecord(pass, from)
        : undefined;
    if ([source?.current, ...(source?.replaced ?? [])].some((value) => value?.generation === contains?.generation))
      return;
    // If this fails, the next pass tries again.
    await tryStep(pass, {}, async () => {
      await deliveryKindOf(pass.deps.kinds, section).remove(pass.context, { ...place, keep: false }, memo);
      deliveries.set(key, {
        ...record,
        id: undefined,
        memo: undefined,
        holds: undefined,
        contains: undefined,
        links: undefined,
      });
      pass.note({
        ...WHY,
        action: 'deleted',
        delivery: name,
        reason: `${refText(place)} held a value that its team's limits no longer allow`,
      });
    });
  });
}
