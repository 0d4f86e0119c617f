import { digest } from '../../lib/hash.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { tryStep, type Attempt } from '../pass/progress.ts';
import type { PassWriter } from '../pass/roles.ts';
import { revokeGeneration } from '../slots/revoke-generation.ts';
import { TEAM_GRACE } from '../slots/revoke.ts';
import type { ListedMark } from '../slots/view.ts';
import { markForRevocation, withRevocations } from '../store/slot-record.ts';
import { teamOfSlot } from '../wanted/withdrawn.ts';
import { excessAt, type Excess } from './excess.ts';
import { releaseSupport } from './release.ts';

// What a team's limits no longer allow goes at once. Its files have had to drop it too, so that is no typo.

const WHY = { actor: SCHEDULE_ACTOR, reason: "its team's limits no longer allow it" };

async function revokeMarks(pass: PassWriter, credential: string, marks: readonly ListedMark[]): Promise<void> {
  const { slots } = pass.state;
  let record = slots.get(credential);
  if (!record || marks.length === 0) return;
  for (const { generation } of marks) {
    if (record.condemned.some((marked) => marked.generation === generation && marked.confirm)) continue;
    record = {
      ...withRevocations(record, [markForRevocation(record, generation, WHY, pass.now(), true)]),
      pendingAt: pass.now(),
    };
  }
  slots.set(credential, record);
  await slots.commit([credential]);
  for (const marked of record.condemned.filter(({ generation }) =>
    marks.some((mark) => mark.generation === generation),
  ))
    slots.set(
      credential,
      (record = await revokeGeneration(pass, { credential, marks, partlyListed: false }, record, marked)),
    );
}

/**
 * Revokes the tokens and deletes the bindings that teams have beyond their limits, whatever their entries now say.
 * Gives the credentials whose account still has such a binding, and why: those must get no new value.
 */
export async function enforceLimits(pass: PassWriter): Promise<Map<string, string>> {
  const { state, settings, agenda } = pass;
  const barred = new Map<string, string>();
  if (settings.teams.length === 0) return barred;
  const current = digest(settings.teams.map((team) => ({ ...team, clusters: undefined })));
  const known = state.record?.limits?.digest === current ? state.record.limits : undefined;
  if (known?.enforced && !pass.resync) return barred;
  const since = known?.since ?? pass.now();
  const leniency = {
    confirmed: agenda.requests.some(({ confirmed }) => confirmed),
    rollingOut: pass.now() < since + TEAM_GRACE,
  };
  let enforced = true;
  /** Gives why it did not go through. */
  const tried = async (credential: string, step: () => Promise<unknown>): Promise<string | undefined> => {
    const attempt: Attempt = {};
    if (await tryStep(pass, attempt, step)) return undefined;
    enforced = false;
    const reason = attempt.failed ?? attempt.waiting?.reason;
    pass.deps.log.warn('a team may have more than its limits allow', { credential, cluster: pass.name, reason });
    return reason;
  };
  await pass.each(state.slots.entries(), async ([credential, record]) => {
    const team = teamOfSlot(settings, record);
    if (!team) return;
    // Its entry may be unchanged, and no longer allowed.
    if (!known && pass.wanted.slots.has(credential)) state.slots.set(credential, { ...record, pendingAt: pass.now() });
    for (const origin of record.origins) {
      let excess = undefined as Excess | undefined;
      await tried(credential, async () => {
        excess = await excessAt(pass, credential, team, origin, leniency);
        await revokeMarks(pass, credential, await excess.marks());
      });
      if (!excess?.toRelease) continue;
      const { allowed } = excess;
      const fault = await tried(credential, () =>
        releaseSupport(pass, credential, origin, { kept: allowed, why: "outside its team's limits" }),
      );
      if (fault !== undefined && allowed)
        barred.set(credential, `it gets no new value while it has rights outside its team's limits: ${fault}`);
    }
  });
  state.update({ limits: { digest: current, since, enforced } });
  return barred;
}
