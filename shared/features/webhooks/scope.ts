import type { Inventory } from '../../core/members/inventory.ts';
import { loadStates } from '../../core/members/states.ts';
import { expand } from '../../core/wanted/expand.ts';
import { suggest } from '../../model/errors.ts';
import { Refusal } from '../../model/messages/route.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { matcherOf, type Selector } from '../../model/selector.ts';
import { missingRight, type HookAction, type Webhook } from '../../model/webhook.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { isMinter } from '../../ports/source.ts';
import type { Ticket } from '../commands/request.ts';

/** A message's record lists them, and must fit a row. */
const MAX_NAMED_SLOTS = 2000;

function clustersOf(inventory: Inventory, selector: Selector = '*'): string[] {
  // `@aws` has no labels, so it would pass every selector that only excludes.
  if (selector === '*') return inventory.names;
  return [...inventory.clusters.values()].filter(matcherOf(selector)).map(({ name }) => name);
}

function permittedClusters(inventory: Inventory, hook: Webhook, { clusters }: HookAction): string[] {
  const open = new Set(clustersOf(inventory, hook.clusters));
  const names = clustersOf(inventory, clusters).filter((name) => open.has(name));
  const stray = Array.isArray(clusters) ? clusters.find((name) => !open.has(name)) : undefined;
  if (stray === undefined && names.length > 0) return names;
  // A limited hook is told the same whether or not a cluster exists.
  if (hook.clusters !== undefined)
    throw new Refusal(
      403,
      `this hook may not touch ${stray ?? 'those clusters'}. Correct "clusters", or widen the hook's.`,
    );
  if (stray === undefined) throw new Refusal(400, 'no cluster matches. Correct "clusters".');
  throw new Refusal(400, `there is no cluster "${stray}". ${suggest(stray, [...inventory.clusters.keys()])}`);
}

/** The slots that a message is for. It is refused whole if it asks for anything that the hook may not do. */
export async function scopeOfMessage(
  deps: StoreDeps,
  inventory: Inventory,
  hook: Webhook,
  asked: HookAction,
): Promise<Ticket['scope']> {
  const right = missingRight(hook, asked);
  if (right) throw new Refusal(403, `this hook may not ask for ${right}. Add that to the hook's "allow".`);
  if (asked.credential !== undefined && hook.credentials?.includes(asked.credential) === false) {
    throw new Refusal(
      403,
      `this hook may not touch "${asked.credential}". Correct "credential", or add it to the hook's "credentials".`,
    );
  }
  const clusters = permittedClusters(inventory, hook, asked);
  const named = asked.credential === undefined ? hook.credentials : [asked.credential];
  if (!named && !asked.revokeNow) return clusters.map((cluster) => [cluster, null]);

  const mayBeAdopted = !named?.every((credential) => inventory.config.credentials.has(credential));
  const states = mayBeAdopted ? await loadStates(deps, clusters, inventory) : undefined;
  const scope = clusters.flatMap((cluster): [string, string[]][] => {
    const slots = [...expand(deps, inventory, cluster, states?.get(cluster)?.found.values()).slots.values()];
    const credentials = slots
      // As with `rotate --all`: what is only read is not ours to revoke, which matters only if it was named.
      .filter(({ source }) => !asked.revokeNow || asked.credential !== undefined || isMinter(source))
      .map(({ credential }) => credential)
      .filter((credential) => named?.includes(credential) ?? credential !== ACCESS_CREDENTIAL);
    return credentials.length > 0 ? [[cluster, credentials]] : [];
  });
  const size = scope.reduce((sum, [, credentials]) => sum + credentials.length, 0);
  if (size === 0)
    throw new Refusal(400, 'no slot that this hook may touch matches. Correct "credential" or "clusters".');
  if (size > MAX_NAMED_SLOTS) {
    throw new Refusal(400, `that is ${size} slots, and a message may name ${MAX_NAMED_SLOTS}. Narrow "clusters".`);
  }
  return scope;
}
