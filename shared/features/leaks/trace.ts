import pMap from 'p-map';
import * as z from 'zod';
import { loadHistory } from '../../core/history/history.ts';
import { InputError, reasonOf } from '../../model/errors.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { CLUSTERS_AT_ONCE } from '../commands/visit.ts';
import { joinTokenId } from '../join/protocol.ts';
import type { Job } from '../remote/jobs.ts';
import { traceSchema, type Answer, type Trace } from './trace-result.ts';
import { identitiesAmong, search, unplaced, type Clue, type Match } from './trace-search.ts';
import { examine, type Sightings } from './trace-value.ts';
import { wordsIn } from './trace-words.ts';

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
  // An audit log writes `authentication.kubernetes.io/credential-id: ["JTI=..."]`, or a bootstrap token's user.
  const id = text.trim().replace(/^(JTI=|system:bootstrap:)/, '');
  if (/^[\w-]{1,128}$/.test(id)) return id;
  throw new InputError('--id takes a jti or a generation. Give a value on standard input, and never as an argument.');
}

/** What to look for, and the ids of any join tokens, which have commands of their own. */
function cluesOf(deps: EngineDeps, { value = '', id }: TraceOptions): { clues: Clue[]; joinTokens: string[] } {
  if (id !== undefined) return { clues: [{ generation: checkedId(id), jti: checkedId(id) }], joinTokens: [] };
  if (value.trim() === '') throw new InputError('there is nothing to trace. Pipe the value in, or give --id.');
  const words = [...wordsIn(value)];
  return {
    clues: identitiesAmong(deps.kinds, [value, ...words]),
    joinTokens: [...new Set(words.flatMap((word) => joinTokenId(word) ?? []))],
  };
}

function joinAdvice(id: string): string {
  return `the join token ${id}. Use \`tokenwheel join-token list\` and \`join-token revoke\`.`;
}

function grouped<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

/** One value's trouble must not keep the others from being reported, or revoked. */
function unexamined([{ clue: _clue, ...about }]: Sightings, { revoke }: TraceOptions, error: unknown): Answer {
  const standing = { accepted: null, reason: reasonOf(error), revoked: revoke ? false : undefined };
  return { found: true, ...about, current: false, deliveries: [], ...standing };
}

/** Clusters side by side, and each one's values in turn, since a revocation needs its cluster's lease. */
async function examineAll(context: CommandContext, matches: Match[], options: TraceOptions): Promise<Answer[]> {
  const values = grouped(matches, ({ generation }) => generation);
  const events = values.length > 0 ? await loadHistory(context.deps, 0) : [];
  const answers = new Map<Sightings, Answer>();
  const examineCluster = async (here: Sightings[]): Promise<void> => {
    for (const sightings of here) {
      const answer = examine(context, sightings, events, options).catch((error: unknown) => {
        if (values.length === 1) throw error;
        return unexamined(sightings, options, error);
      });
      answers.set(sightings, await answer);
    }
  };
  await pMap(
    grouped(values, ([{ cluster }]) => cluster),
    examineCluster,
    { concurrency: CLUSTERS_AT_ONCE },
  );
  return values.flatMap((sightings) => answers.get(sightings) ?? []);
}

/** Says which slot and generation each value, or an id, belongs to. With `revoke`, returns once they are refused. */
export async function trace(context: CommandContext, options: TraceOptions): Promise<Trace> {
  const { deps } = context;
  const { clues, joinTokens } = cluesOf(deps, options);
  const [joinToken] = joinTokens;
  if (joinToken !== undefined && joinTokens.length === 1 && clues.length === 0)
    throw new InputError(`that is ${joinAdvice(joinToken)}`);
  const { matches, unsearched } = await search(deps, clues);
  const examined = await examineAll(context, matches, options);
  const strangers = new Set(unplaced(clues, matches).map(({ generation, jti }) => generation ?? jti));
  const unknown = (reason: string, missed: typeof unsearched = []): Answer => ({
    found: false,
    reason,
    unsearched: missed,
  });
  const alone = examined.length + strangers.size + joinTokens.length === 1;
  const [
    first = unknown(
      'it holds no value of a kind that tokenwheel mints. Replace one that tokenwheel only delivers where it was made.',
    ),
    ...others
  ] = [
    ...examined.filter(({ found }) => found),
    ...examined.filter(({ found }) => !found),
    ...[...strangers].map((id = '') =>
      unknown(
        `no record, history or source of "${deps.deployment.name}" knows ${alone ? 'it' : `the value with the id ${id.slice(0, 128)}`}. Check that it is whole, and that --name is the deployment's.`,
        unsearched,
      ),
    ),
    ...joinTokens.map((id) => unknown(`it holds ${joinAdvice(id)}`)),
  ];
  return others.length > 0 ? { ...first, all: [first, ...others] } : first;
}

/** For `--remote`. It takes an id alone, since its arguments pass through the table. */
export const traceJob: Job<Omit<TraceOptions, 'value'>, Trace> = {
  name: 'trace',
  args: z.object({ id: z.string(), revoke: z.boolean().optional(), reason: z.string().optional() }),
  result: traceSchema,
  run: trace,
};
