import { isSameJson } from '../../lib/hash.ts';
import { SECOND } from '../../model/duration.ts';
import type { Team } from '../../model/settings.ts';
import type { Origin } from '../../model/slot.ts';
import { sourceOf } from '../../ports/integration.ts';
import { isMinter, type Mark } from '../../ports/source.ts';
import type { PassReader } from '../pass/roles.ts';
import { listMarks } from '../slots/observe.ts';
import type { ListedMark } from '../slots/view.ts';
import { allowedPartOf, exceedsLimits } from '../wanted/withdrawn.ts';

// What a team's slot has beyond its limits, for a pass and for `plan`. Nothing here writes.

export interface Excess {
  origin: Origin;
  /** The part of it that may stay. Undefined: none. */
  allowed: Origin | undefined;
  /** Whether it has objects to give up. */
  toRelease: boolean;
  /** The marks to revoke. It fails apart from the rest, since a place that the slot has left may be out of reach. */
  marks: () => Promise<ListedMark[]>;
}

export interface Leniency {
  /** A typo in `accounts` takes an account from an entry that still declares it, so that waits for someone's word. */
  confirmed: boolean;
  /** A token that outlives `maxTtl` stays while its successor may be on its way. */
  rollingOut: boolean;
}

function outlives({ issuedAt, expiresBy = Infinity }: Mark, maxTtl: number, now: number): boolean {
  // Marks keep whole seconds at best.
  return issuedAt + maxTtl <= now && expiresBy > Math.max(now, issuedAt + maxTtl + SECOND);
}

export async function excessAt(
  pass: PassReader,
  credential: string,
  team: Team,
  origin: Origin,
  { confirmed, rollingOut }: Leniency,
): Promise<Excess> {
  const { kinds } = pass.deps;
  const { kind, spec } = origin;
  const source = sourceOf(kinds, kind);
  const part = allowedPartOf(kinds, team, origin);
  const declared = isSameJson(pass.wanted.slots.get(credential)?.declaration.source, { kind, spec });
  const support = part && isMinter(source) && (confirmed || !declared) ? source.support : undefined;
  const allowed = (await support?.isOthers?.(pass.context, { credential, spec: source.schema.parse(spec) }))
    ? undefined
    : part;
  const maxTtl = rollingOut ? undefined : team.maxTtl;
  return {
    origin,
    allowed,
    toRelease: !allowed || exceedsLimits(kinds, team, origin),
    async marks() {
      if (!allowed) return listMarks(pass, credential, origin);
      if (maxTtl === undefined) return [];
      return (await listMarks(pass, credential, origin)).filter((mark) => outlives(mark, maxTtl, pass.now()));
    },
  };
}
