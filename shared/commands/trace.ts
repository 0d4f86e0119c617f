import { z } from 'zod';
import { readPublication } from '../engine/slot/mirror.ts';
import { loadHistory } from '../engine/store/history.ts';
import { loadAllStates, loadSlot } from '../engine/store/state.ts';
import { sourceOf } from '../model/config.ts';
import { timestamp } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import type { Fields } from '../model/fields.ts';
import { digest } from '../model/hash.ts';
import { joinTokenId } from '../model/join.ts';
import type { SlotRecord } from '../model/records.ts';
import { isMinter } from '../model/source.ts';
import type { World } from '../model/world.ts';
import type { CommandContext } from './context.ts';
import type { Job } from './jobs.ts';
import { traceSchema, type Trace, type Traced } from './trace-result.ts';
import { generationsOf, identitiesIn, search, type Clue, type Match } from './trace-search.ts';
import { askSource, revokeTraced } from './trace-source.ts';

export interface TraceOptions {
  /** Any text that holds the value. */
  value?: string | undefined;
  /** Instead: a `jti`, or a generation. */
  id?: string | undefined;
  revoke?: boolean | undefined;
  reason?: string | undefined;
}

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
  const joinToken = joinTokenId(value.trim());
  if (joinToken !== undefined) {
    throw new InputError(
      `that is the join token ${joinToken}. Use \`tokenwheel join-token list\` and \`join-token revoke\`.`,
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
