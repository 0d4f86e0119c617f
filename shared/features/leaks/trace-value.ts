import { loadHistory } from '../../core/history/history.ts';
import { loadAllStates, loadSlot } from '../../core/members/states.ts';
import { mintsIrrevocably } from '../../core/requests/owed.ts';
import { readPublication } from '../../core/slots/mirror.ts';
import { generationsIn, type SlotRecord } from '../../core/store/records.ts';
import { isHeadKey } from '../../core/wanted/fan-out.ts';
import { timestamp } from '../../model/duration.ts';
import type { Fields } from '../../model/fields.ts';
import type { HistoryEvent } from '../../model/history.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { isMinter } from '../../ports/source.ts';
import type { CommandContext } from '../commands/context.ts';
import type { Answer, Traced } from './trace-result.ts';
import { generationsOf, identitiesIn, type Match } from './trace-search.ts';
import { askSource, revokeTraced, type Standing } from './trace-source.ts';

// The answer for one generation that a text or an id has been matched with.

/** A text may hold one value many times: whole, cut short, or run together with what follows. */
export type Sightings = [Match, ...Match[]];

/** Each costs a call to the source. */
const MOST_SPELLINGS_TRIED = 8;

async function publishedFields(
  deps: EngineDeps,
  match: Match,
  record: SlotRecord | undefined,
): Promise<Fields | undefined> {
  const known = record && generationsOf(record).find(({ generation }) => generation === match.generation);
  if (!record || known?.number === undefined) return undefined;
  return readPublication(deps.secrets, record.current?.arn ?? record.mirror, { ...known, number: known.number });
}

async function deliveriesOf(
  deps: EngineDeps,
  { credential, generation }: Match,
  events: readonly HistoryEvent[],
): Promise<Traced['deliveries']> {
  const states = await loadAllStates(deps);
  const holding = [...states].flatMap(([cluster, { deliveries }]) =>
    deliveries
      .entries()
      .filter(([key, record]) => !isHeadKey(key) && generationsIn(record).includes(generation))
      .map(([, { name, id, place, fannedBy }]) => ({
        name,
        cluster,
        id: fannedBy ? `*/${place.name}` : id,
        holds: true,
      })),
  );
  const earlier = events
    .filter(
      (event) => event.action === 'delivered' && event.credential === credential && event.generation === generation,
    )
    .map(({ delivery = '', cluster = '' }) => ({ name: delivery, cluster, holds: false }));
  return [...new Map([...earlier, ...holding].map((entry) => [`${entry.cluster}#${entry.name}`, entry])).values()];
}

function forged({ credential, cluster, generation }: Match): Answer {
  const reason = `it names generation ${generation} of ${credential} in ${cluster}, but is not that value: it is forged, or was damaged in copying. If the real one may have leaked, use --id ${generation}.`;
  return { found: false, reason, unsearched: [] };
}

function textOf(fields: Fields | undefined): string {
  return Object.values(fields ?? {}).join('\n');
}

/** The real value among the sightings, and what its source says of it. Undefined if none of them is. */
async function authenticate(
  deps: EngineDeps,
  sightings: Sightings,
  published: Fields | undefined,
): Promise<{ fields: Fields | undefined; standing: Standing } | undefined> {
  const [match] = sightings;
  if (!match.clue.fields) return { fields: published, standing: await askSource(deps, match, published) };
  const spellings = sightings
    .filter(({ clue, jti }) => jti === undefined || clue.jti === jti)
    .map(({ clue }) => clue.fields);
  const genuine = identitiesIn(deps.kinds, textOf(published)).find(({ fields }) =>
    spellings.some((spelling) => textOf(spelling).includes(textOf(fields))),
  );
  if (genuine) return { fields: genuine.fields, standing: await askSource(deps, match, genuine.fields) };

  // A signature has more than one spelling, so a value that differs is still ours if the source takes it.
  let last: { fields: Fields | undefined; standing: Standing } | undefined;
  for (const fields of spellings.slice(0, MOST_SPELLINGS_TRIED)) {
    last = { fields, standing: await askSource(deps, match, fields) };
    if (last.standing.accepted) return last;
  }
  if (published || !last) return undefined;
  // With no copy to compare, a refusal may only mean that this one is damaged, while the real one works.
  const alive = last.standing.accepted === false && (await askSource(deps, match, undefined)).accepted;
  return alive ? undefined : last;
}

/** Why a generation is no longer looked after, though it may still work. */
function givenUp(events: readonly HistoryEvent[], { generation }: Match): string | undefined {
  const last = events.findLast(
    (event) => event.generation === generation && ['abandoned', 'kept', 'revoked'].includes(event.action),
  );
  if (!last || last.action === 'revoked') return undefined;
  return `it was ${last.action} at ${last.at}, and may work until it expires. Revoke it at its source, if that can.`;
}

export async function examine(
  context: CommandContext,
  sightings: Sightings,
  events: readonly HistoryEvent[],
  options: { revoke?: boolean | undefined; reason?: string | undefined },
): Promise<Answer> {
  const { deps } = context;
  const [match] = sightings;
  const { clue, ...about } = match;
  const record = await loadSlot(deps, match);
  const known = record && generationsOf(record).find(({ generation }) => generation === match.generation);
  const current = record?.current?.generation === match.generation;
  const facts = {
    found: true as const,
    ...about,
    jti: match.jti ?? (clue.fields && clue.jti),
    current,
    expiresAt: known?.expiresAt === undefined ? undefined : timestamp(known.expiresAt),
    mirror: record?.mirror,
    irrevocable: (record && mintsIrrevocably(deps.kinds, record)) || undefined,
    deliveries: await deliveriesOf(deps, match, events),
  };
  // The cluster's name may since have moved to another, whose refusal would say nothing.
  const reason = known ? undefined : givenUp(events, match);
  if (reason !== undefined && !(await askSource(deps, match, undefined)).accepted) {
    return { ...facts, accepted: null, reason, revoked: options.revoke ? false : undefined };
  }

  const real = await authenticate(deps, sightings, await publishedFields(deps, match, record));
  if (!real) return forged(match);
  const { fields, standing } = real;
  const traced: Traced = { ...facts, ...standing };
  if (!options.revoke) return traced;
  const isRead = record?.origins.every(({ kind }) => !isMinter(sourceOf(deps.kinds, kind))) ?? true;
  const needsNoOrder = standing.accepted === false ? !current : standing.accepted === null && isRead;
  if (needsNoOrder) return { ...traced, revoked: standing.accepted === false };

  const after = await revokeTraced(context, match, fields, options.reason ?? 'it was traced, and asked to be revoked');
  const successor = (await loadSlot(deps, match))?.current?.generation;
  return {
    ...traced,
    ...after,
    deliveries: await deliveriesOf(deps, match, await loadHistory(deps, 0)),
    revoked: after.accepted === false,
    replacedBy: current && successor !== match.generation ? successor : undefined,
  };
}
