import { z } from 'zod';
import { expand } from '../engine/expand.ts';
import { loadFleet } from '../engine/fleet.ts';
import { readPublication } from '../engine/slot/mirror.ts';
import type { ListedMark } from '../engine/slot/view.ts';
import { appendHistory, eventAt, loadHistory } from '../engine/store/history.ts';
import { loadAllStates, loadSlot, loadState } from '../engine/store/state.ts';
import { sourceOf } from '../model/config.ts';
import { SECOND, timestamp } from '../model/duration.ts';
import { InputError, reasonOf } from '../model/errors.ts';
import type { Fields } from '../model/fields.ts';
import { digest } from '../model/hash.ts';
import { joinTokenId } from '../model/join.ts';
import type { SlotRecord } from '../model/records.ts';
import { isMinter, type Verdict } from '../model/source.ts';
import type { World } from '../model/world.ts';
import { carryOut, type CommandContext } from './context.ts';
import type { Job } from './jobs.ts';
import { scopeOf } from './select.ts';
import { generationsOf, identitiesIn, marksOf, search, type Clue, type Match } from './trace-search.ts';
import { visit } from './visit.ts';

/** How long an API server goes on accepting a token that it has just accepted. */
const SOURCE_CACHE = 10 * SECOND;
const POLL = SECOND / 2;

const deliveredSchema = z.object({
  name: z.string(),
  cluster: z.string(),
  /** `namespace/name`, while the delivery exists. */
  id: z.string().optional(),
  /** It still holds this generation. */
  holds: z.boolean(),
});

const foundSchema = z.object({
  found: z.literal(true),
  credential: z.string(),
  cluster: z.string(),
  generation: z.string(),
  jti: z.string().optional(),
  /** Whether it was the one in force when it was traced. */
  current: z.boolean(),
  expiresAt: z.string().optional(),
  mirror: z.string().optional(),
  deliveries: z.array(deliveredSchema),
  /** Null: the source could not be asked. */
  accepted: z.boolean().nullable(),
  /** Why it is refused, why that is not known, or why it could not be revoked. */
  reason: z.string().optional(),
  /** With `revoke`: it is now refused. */
  revoked: z.boolean().optional(),
  replacedBy: z.string().optional(),
});
export type Traced = z.infer<typeof foundSchema>;

export const traceSchema = z.discriminatedUnion('found', [
  foundSchema,
  z.object({
    found: z.literal(false),
    reason: z.string(),
    unsearched: z.array(z.object({ cluster: z.string(), reason: z.string() })),
  }),
]);
export type Trace = z.infer<typeof traceSchema>;

export interface TraceOptions {
  /** Any text that holds the value. */
  value?: string | undefined;
  /** Instead: a `jti`, or a generation. */
  id?: string | undefined;
  revoke?: boolean | undefined;
  reason?: string | undefined;
}

type Standing = Pick<Traced, 'accepted' | 'reason'>;

/** Refuses what could be a value, before it is stored or sent as an id. */
export function checkedId(text: string): string {
  // An audit log writes `authentication.kubernetes.io/credential-id: ["JTI=..."]`.
  const id = text.trim().replace(/^JTI=/, '');
  if (/^[\w-]{1,128}$/.test(id)) return id;
  throw new InputError('--id takes a jti or a generation. Give a value on standard input, and never as an argument.');
}

function cluesOf(world: World, { value = '', id }: TraceOptions): Clue[] {
  if (id !== undefined) return [{ generation: checkedId(id), jti: checkedId(id) }];
  if (value.trim() === '') throw new InputError('there is nothing to trace. Pipe the value in, or give --id.');
  if (joinTokenId(value.trim()) !== undefined) {
    throw new InputError(
      `that is the join token ${joinTokenId(value.trim()) ?? ''}. Use \`tokenwheel join-token list\` and \`join-token revoke\`.`,
    );
  }
  return identitiesIn(world.kinds, value);
}

async function publishedFields(
  world: World,
  match: Match,
  record: SlotRecord | undefined,
): Promise<Fields | undefined> {
  const known = record && generationsOf(record).find(({ generation }) => generation === match.generation);
  if (!record || known?.number === undefined) return undefined;
  return readPublication(world.secrets, record.current?.arn ?? record.mirror, { ...known, number: known.number });
}

function listedStanding(mark: ListedMark | undefined, now: number): Verdict {
  if (!mark) return { accepted: false, reason: 'its source no longer has it' };
  const reason = mark.dead ?? ((mark.expiresBy ?? Infinity) <= now ? 'it has expired' : undefined);
  return reason === undefined ? { accepted: true } : { accepted: false, reason };
}

/** Tries the value against the slot's own source. With no value to try, the source's listing has to do. */
async function askSource(world: World, match: Match, fields: Fields | undefined): Promise<Standing> {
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
    return verdict.accepted ? { accepted: true } : verdict;
  } catch (error) {
    return { accepted: null, reason: reasonOf(error) };
  }
}

async function deliveriesOf(world: World, { credential, generation }: Match): Promise<Traced['deliveries']> {
  const [states, events] = await Promise.all([loadAllStates(world), loadHistory(world, 0)]);
  const holding = [...states].flatMap(([cluster, { deliveries }]) =>
    deliveries
      .values()
      .filter(({ holds, tried }) => holds?.generation === generation || tried?.generation === generation)
      .map(({ name, id }) => ({ name, cluster, id, holds: true })),
  );
  const earlier = events
    .filter(
      (event) => event.action === 'delivered' && event.credential === credential && event.generation === generation,
    )
    .map(({ delivery = '', cluster = '' }) => ({ name: delivery, cluster, holds: false }));
  return [...new Map([...earlier, ...holding].map((entry) => [`${entry.cluster}#${entry.name}`, entry])).values()];
}

/** No pass serves a slot that is no longer wanted, and nothing needs to replace its value. */
async function revokeUnwanted({ world, actor }: CommandContext, match: Match, reason: string): Promise<void> {
  const { clue: _clue, ...about } = match;
  const pass = await visit(world, match.cluster);
  for (const mark of await marksOf(pass, match.credential)) {
    if (mark.generation !== match.generation) continue;
    await mark.source.revoke(pass.site, mark.ref, mark);
    await appendHistory(world, [eventAt(world.clock.now(), { ...about, actor, action: 'revoked', reason })]);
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

async function revokeTraced(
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

function forged({ credential, cluster, generation }: Match): Trace {
  const reason = `it names generation ${generation} of ${credential} in ${cluster}, but is not that value: it is forged, or was damaged in copying. If the real one may have leaked, use --id ${generation}.`;
  return { found: false, reason, unsearched: [] };
}

async function examine(context: CommandContext, match: Match, options: TraceOptions): Promise<Trace> {
  const { world } = context;
  const { clue, ...about } = match;
  if (clue.fields && match.jti !== undefined && clue.jti !== match.jti) return forged(match);
  const record = await loadSlot(world, match);
  const published = await publishedFields(world, match, record);
  const fields = clue.fields ?? published;
  const [standing, deliveries] = await Promise.all([askSource(world, match, fields), deliveriesOf(world, match)]);
  const genuine = published && identitiesIn(world.kinds, Object.values(published).join('\n'));
  const differs = clue.fields && genuine?.every((identity) => digest(identity.fields) !== digest(clue.fields));
  // A signature has more than one spelling, so a value that differs is still ours if the source takes it.
  if (differs && standing.accepted !== true) return forged(match);

  const expiresAt =
    record && generationsOf(record).find(({ generation }) => generation === match.generation)?.expiresAt;
  const current = record?.current?.generation === match.generation;
  const traced: Traced = {
    found: true,
    ...about,
    jti: match.jti ?? (clue.fields && clue.jti),
    current,
    expiresAt: expiresAt === undefined ? undefined : timestamp(expiresAt),
    mirror: record?.mirror,
    deliveries,
    ...standing,
  };
  if (!options.revoke) return traced;
  const isRead = record?.origins.every(({ kind }) => !isMinter(sourceOf(world.kinds, kind))) ?? true;
  const settled = standing.accepted === false ? !current : standing.accepted === null && isRead;
  if (settled) return { ...traced, revoked: standing.accepted === false };

  const after = await revokeTraced(context, match, fields, options.reason ?? 'it was traced, and asked to be revoked');
  const successor = (await loadSlot(world, match))?.current?.generation;
  return {
    ...traced,
    ...after,
    deliveries: await deliveriesOf(world, match),
    revoked: after.accepted === false,
    replacedBy: current && successor !== match.generation ? successor : undefined,
  };
}

/** Says which slot and generation a value or an id belongs to. With `revoke`, returns once its source refuses it. */
export async function trace(context: CommandContext, options: TraceOptions): Promise<Trace> {
  const clues = cluesOf(context.world, options);
  const { matches, unsearched } = await search(context.world, clues);
  const generations = [...new Set(matches.map(({ generation }) => generation))];
  if (generations.length > 1) {
    throw new InputError(
      `that holds ${generations.length} values of ours. Trace each with --id: ${generations.join(', ')}.`,
    );
  }
  // A log may hold one value twice, once cut short.
  let answer: Trace | undefined;
  for (const match of matches) if (!answer?.found) answer = await examine(context, match, options);
  const reason =
    clues.length === 0
      ? 'it holds no value of a kind that tokenwheel mints'
      : `no record, history or source of "${context.world.deployment.name}" knows it`;
  return answer ?? { found: false, reason, unsearched };
}

/** For `--remote`. It takes an id alone, since its arguments pass through the table. */
export const traceJob: Job<Omit<TraceOptions, 'value'>, Trace> = {
  name: 'trace',
  args: z.object({ id: z.string(), revoke: z.boolean().optional(), reason: z.string().optional() }),
  result: traceSchema,
  run: trace,
};
