import { addressOf, isSameAddress } from '../../core/members/address.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { loadFormers } from '../../core/members/states.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { findMarks } from '../../core/slots/revoke-generation.ts';
import type { ListedMark } from '../../core/slots/view.ts';
import { poll } from '../../lib/retry.ts';
import { loggedReason } from '../../model/bugs.ts';
import { SECOND } from '../../model/duration.ts';
import type { Fields } from '../../model/fields.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { canRevoke, isMinter, letsIn, SOURCE_CACHE, type Verdict } from '../../ports/source.ts';
import { carryOut, type CommandContext } from '../commands/context.ts';
import { scopeOf } from '../commands/select.ts';
import { visit } from '../commands/visit.ts';
import type { Traced } from './trace-result.ts';
import { generationsOf, marksOf, type Match } from './trace-search.ts';

// What a traced value's source says of it, and having the source refuse it.

const POLL = SECOND / 2;

export type Standing = Pick<Traced, 'accepted' | 'reason'>;

function listedStanding(mark: ListedMark | undefined, now: number): Verdict {
  if (!mark) return { accepted: false, reason: 'its source no longer has it' };
  const reason = mark.dead ?? ((mark.expiresBy ?? Infinity) <= now ? 'it has expired' : undefined);
  return reason === undefined ? { accepted: true } : { accepted: false, reason };
}

/** The cluster that issued a value: its name's, or one that the name has since left. */
async function issuerOf(deps: EngineDeps, { cluster, credential, generation }: Match): Promise<string> {
  for (const [name, { slots }] of await loadFormers(deps, cluster, await loadInventory(deps))) {
    const record = slots.get(credential);
    const known = [
      ...(record?.refused ?? []),
      ...(record ? generationsOf(record) : []).map((entry) => entry.generation),
    ];
    if (known.includes(generation)) return name;
  }
  return cluster;
}

async function markOf(pass: PassReader, match: Match): Promise<ListedMark | undefined> {
  const listed = (await marksOf(pass, match.credential)).find(({ generation }) => generation === match.generation);
  const record = pass.state.slots.get(match.credential);
  return listed ?? (record && (await findMarks(pass, match.credential, record, match))[0]);
}

/** Tries the value against the slot's own source. With no value to try, the source's listing has to do. */
export async function askSource(deps: EngineDeps, match: Match, fields: Fields | undefined): Promise<Standing> {
  try {
    const pass = await visit(deps, await issuerOf(deps, match));
    const mark = await markOf(pass, match);
    const [record, endpoint] = [pass.state.record, pass.connection?.endpoint];
    // Another cluster's refusal would prove nothing, and it must not be shown the value.
    if (!mark && endpoint && record?.server !== undefined && !isSameAddress(record, addressOf(endpoint)))
      return {
        accepted: null,
        reason: `${pass.name} now leads to another address. Run \`tokenwheel run\`, then this again.`,
      };
    const [origin] = pass.state.slots.get(match.credential)?.origins ?? [];
    if (!mark && !origin) return { accepted: null, reason: 'its slot has been removed, so there is no source to ask' };
    const source = mark?.source ?? sourceOf(deps.kinds, origin?.kind ?? '');
    const ref = mark?.ref ?? { credential: match.credential, spec: source.schema.parse(origin?.spec) };
    if (!isMinter(source)) return { accepted: null, reason: 'it is read, not minted, so there is no source to ask' };
    const itsKind = fields && source.identify(Object.values(fields).join('\n'));
    if (!itsKind && !canRevoke(source))
      return { accepted: null, reason: 'its source keeps no list. Give the value itself.' };
    const verdict = itsKind ? await source.verify(pass.context, ref, fields) : listedStanding(mark, pass.now());
    return verdict.accepted || letsIn(verdict) ? { accepted: true } : verdict;
  } catch (error) {
    return { accepted: null, reason: loggedReason(deps.log, error) };
  }
}

/** Gives why it could not be done, if it could not. */
async function order(context: CommandContext, match: Match, reason: string): Promise<string | undefined> {
  const spec = { action: 'revokeGeneration', generation: match.generation, reason } as const;
  const { outcomes, unreached } = await carryOut(context, scopeOf([match]), spec);
  if (unreached[0]) return `it will be revoked when ${match.cluster} returns: ${unreached[0].reason}`;
  return outcomes.find(({ outcome }) => outcome !== 'done')?.reason;
}

export async function revokeTraced(
  context: CommandContext,
  match: Match,
  fields: Fields | undefined,
  reason: string,
): Promise<Standing> {
  const { deps } = context;
  const obstacle = await order(context, match, reason);
  let standing: Standing = { accepted: true };
  await poll(deps.clock, { every: POLL, within: obstacle === undefined ? 2 * SOURCE_CACHE : 0 }, async () => {
    standing = await askSource(deps, match, fields);
    return standing.accepted === true ? undefined : standing;
  });
  if (standing.accepted === false) return standing;
  return { ...standing, reason: obstacle ?? standing.reason ?? 'its source still accepts it' };
}
