import { hash, randomBytes } from 'node:crypto';
import { loadInventory } from '../../core/members/inventory.ts';
import { HOUR, SECOND, timestamp } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import { inboxKey } from '../../model/messages/inbox.ts';
import type { Labels } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels } from '../commands/valid.ts';
import { note } from '../history/history.ts';
import { joinTokenId, type JoinToken } from './protocol.ts';
import { changeJoinToken, deleteJoinToken, loadAllWaiting, loadJoinToken, loadJoinTokens, loadUses } from './store.ts';

/** Every use is kept in one row. */
const MAX_USES = 2000;

export interface JoinTokenOrder {
  /** Milliseconds. */
  ttl?: number | undefined;
  uses?: number | undefined;
  /** Set on every cluster that joins with it. */
  labels?: Labels | undefined;
  /** Label keys whose values a cluster may choose. */
  allowLabels?: string[] | undefined;
}

export interface JoinTokenStatus extends Pick<JoinToken, 'id' | 'uses' | 'labels' | 'allowLabels' | 'createdBy'> {
  state: 'active' | 'expired' | 'used up';
  expiresAt: string;
  used: number;
  clusters: string[];
}

async function statusOf(deps: StoreDeps, token: JoinToken): Promise<JoinTokenStatus> {
  const { id, uses, labels, allowLabels, createdBy, expiresAt } = token;
  const spent = await loadUses(deps, token);
  const state = expiresAt <= deps.clock.now() ? 'expired' : spent.length >= uses ? 'used up' : 'active';
  const clusters = [...new Set(spent.map(({ clusterName }) => clusterName))];
  const about = { labels, allowLabels, clusters, createdBy };
  return { id, state, expiresAt: timestamp(expiresAt), uses, used: spent.length, ...about };
}

/** The one time that the token is shown: only its hash is kept. */
export async function createJoinToken(
  context: CommandContext,
  { ttl = HOUR, uses = 1, labels = {}, allowLabels = [] }: JoinTokenOrder = {},
): Promise<JoinTokenStatus & { token: string }> {
  const { deps, actor } = context;
  if (ttl < SECOND) throw new InputError('a join token must last a second or more. Give a longer --ttl.');
  if (!Number.isInteger(uses) || uses < 1 || uses > MAX_USES)
    throw new InputError(`--uses takes a whole number from 1 to ${MAX_USES}.`);
  const twice = allowLabels.find((key) => Object.hasOwn(labels, key));
  if (twice !== undefined)
    throw new InputError(`"${twice}" is both set and left to the cluster. Give it to --label or to --allow-label.`);
  checkLabels({ ...Object.fromEntries(allowLabels.map((key) => [key, ''])), ...labels });

  const [id, createdAt] = [deps.newId(), deps.clock.now()];
  const token = `twj.${id}.${randomBytes(32).toString('hex')}`;
  const record: JoinToken = {
    id,
    hash: hash('sha256', token),
    createdBy: actor,
    createdAt,
    expiresAt: createdAt + ttl,
    uses,
    labels,
    allowLabels,
    admitted: [],
  };
  await changeJoinToken(deps, id, () => record);
  await note(context, {
    action: 'joinTokenCreated',
    reason: `${id}, for ${uses} until ${timestamp(record.expiresAt)}`,
  });
  return { token, ...(await statusOf(deps, record)) };
}

/** Oldest first. */
export async function listJoinTokens(deps: StoreDeps): Promise<JoinTokenStatus[]> {
  const tokens = (await loadJoinTokens(deps)).sort((a, b) => a.createdAt - b.createdAt);
  return Promise.all(tokens.map((token) => statusOf(deps, token)));
}

/** Takes the id, or the token itself. Offers that wait are refused too; clusters that have joined stay. */
export async function revokeJoinToken(context: CommandContext, idOrToken: string): Promise<string> {
  const id = joinTokenId(idOrToken) ?? idOrToken;
  if (!/^[\da-f]{16}$/.test(id) || !(await loadJoinToken(context.deps, id)))
    throw new InputError('there is no such join token. See `tokenwheel join-token list` for the ids.');
  await deleteJoinToken(context.deps, id);
  await note(context, { action: 'joinTokenRevoked', reason: id });
  return id;
}

/** Removes the expired tokens that no offer waits on, and has the inbox cleared of what is stale. Gives their ids. */
export async function sweepJoins(deps: StoreDeps): Promise<string[]> {
  const [tokens, waiting] = await Promise.all([loadJoinTokens(deps), loadAllWaiting(deps)]);
  const needed = new Set([...waiting.values()].flat().map(({ token }) => token));
  const expired = tokens.filter(({ id, expiresAt }) => expiresAt <= deps.clock.now() && !needed.has(id));
  for (const { id } of expired) await deleteJoinToken(deps, id);
  if (deps.queue && (tokens.length > 0 || (await loadInventory(deps)).config.settings.join))
    await deps.queue.send([inboxKey()], deps.newId());
  return expired.map(({ id }) => id);
}
