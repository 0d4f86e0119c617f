import { expand } from '../engine/expand.ts';
import { loadFleet } from '../engine/fleet.ts';
import type { ListedMark } from '../engine/slot/view.ts';
import { loadState } from '../engine/store/state.ts';
import { sourceOf } from '../model/config.ts';
import { SECOND } from '../model/duration.ts';
import { reasonOf } from '../model/errors.ts';
import type { Fields } from '../model/fields.ts';
import { isMinter, letsIn, type Verdict } from '../model/source.ts';
import type { World } from '../model/world.ts';
import { carryOut, type CommandContext } from './context.ts';
import { note } from './history.ts';
import { scopeOf } from './select.ts';
import type { Traced } from './trace-result.ts';
import { marksOf, type Match } from './trace-search.ts';
import { visit } from './visit.ts';

// What a traced value's source says of it, and having the source refuse it.

/** How long an API server goes on accepting a token that it has just accepted. */
const SOURCE_CACHE = 10 * SECOND;
const POLL = SECOND / 2;

export type Standing = Pick<Traced, 'accepted' | 'reason'>;

function listedStanding(mark: ListedMark | undefined, now: number): Verdict {
  if (!mark) return { accepted: false, reason: 'its source no longer has it' };
  const reason = mark.dead ?? ((mark.expiresBy ?? Infinity) <= now ? 'it has expired' : undefined);
  return reason === undefined ? { accepted: true } : { accepted: false, reason };
}

/** Tries the value against the slot's own source. With no value to try, the source's listing has to do. */
export async function askSource(world: World, match: Match, fields: Fields | undefined): Promise<Standing> {
  try {
    const pass = await visit(world, match.cluster);
    const mark = (await marksOf(pass, match.credential)).find(({ generation }) => generation === match.generation);
    const [origin] = pass.state.slots.get(match.credential)?.origins ?? [];
    if (!mark && !origin) return { accepted: null, reason: 'its slot has been removed, so there is no source to ask' };
    const source = mark?.source ?? sourceOf(world.kinds, origin?.kind ?? '');
    const ref = mark?.ref ?? { credential: match.credential, spec: source.schema.parse(origin?.spec) };
    if (!isMinter(source)) return { accepted: null, reason: 'it is read, not minted, so there is no source to ask' };
    const itsKind = fields && source.identify(Object.values(fields).join('\n'));
    const verdict = itsKind ? await source.verify(pass.site, ref, fields) : listedStanding(mark, pass.now());
    return verdict.accepted || letsIn(verdict) ? { accepted: true } : verdict;
  } catch (error) {
    return { accepted: null, reason: reasonOf(error) };
  }
}

/** No pass serves a slot that is no longer wanted, and nothing needs to replace its value. */
async function revokeUnwanted(context: CommandContext, match: Match, reason: string): Promise<void> {
  const { clue: _clue, ...about } = match;
  const pass = await visit(context.world, match.cluster);
  for (const mark of await marksOf(pass, match.credential)) {
    if (mark.generation !== match.generation) continue;
    await mark.source.revoke(pass.site, mark.ref, mark);
    await note(context, { ...about, action: 'revoked', reason });
  }
}

/** Gives why it could not be done, if it could not. */
async function order(context: CommandContext, match: Match, reason: string): Promise<string | undefined> {
  const { world } = context;
  const [fleet, { found }] = await Promise.all([loadFleet(world), loadState(world, match.cluster)]);
  if (!expand(world, fleet, match.cluster, found.values()).slots.has(match.credential))
    return revokeUnwanted(context, match, reason).then(() => undefined, reasonOf);
  const wish = { action: 'revokeGeneration', generation: match.generation, reason } as const;
  const { slots, unreached } = await carryOut(context, scopeOf([match]), wish);
  if (unreached[0]) return `it will be revoked when ${match.cluster} returns: ${unreached[0].reason}`;
  return slots.find(({ state }) => state === 'failing' || state === 'pending')?.reason;
}

export async function revokeTraced(
  context: CommandContext,
  match: Match,
  fields: Fields | undefined,
  reason: string,
): Promise<Standing> {
  const { world } = context;
  const obstacle = await order(context, match, reason);
  // With no value to try, only time shows that the source's cache has let go.
  if (!fields && obstacle === undefined) await world.clock.sleep(SOURCE_CACHE);
  for (const giveUpAt = world.clock.now() + 2 * SOURCE_CACHE; ; await world.clock.sleep(POLL)) {
    const standing = await askSource(world, match, fields);
    if (standing.accepted === false) return standing;
    if (obstacle !== undefined || standing.accepted === null || world.clock.now() >= giveUpAt)
      return { ...standing, reason: obstacle ?? standing.reason ?? 'its source still accepts it' };
  }
}
