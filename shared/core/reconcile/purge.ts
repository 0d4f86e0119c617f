// Promise 14. A confined login mints only what bears our mark, so an emergency can find what a thief has minted with it.
import pMap from 'p-map';
import { isRefused, Pending } from '../../model/errors.ts';
import { type KubeObject, refText, type Resource } from '../../model/kube.ts';
import { MARK, ownerSelector } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { Origin } from '../../model/slot.ts';
import { canRevoke, type RevocableMinter, SOURCE_CACHE } from '../../ports/source.ts';
import { loadInventory } from '../members/inventory.ts';
import { loadAllStates, uidOf } from '../members/states.ts';
import { type Attempt, progressAfter, tryStep } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { AWAITING_REFUSAL } from '../slots/revoke-generation.ts';
import { loginsOf } from '../store/entry.ts';
import { liveGenerations } from '../store/slot-record.ts';
import { parseVersionId } from '../store/version.ts';
import { sourcePermissions } from '../wanted/grant.ts';
import { requireTime } from '../cleanup/release.ts';

interface Found {
  resource: Resource;
  object: KubeObject;
}

type Minted = { generation?: string | undefined } | undefined;

/** The order outlasts its request, which a look at the cluster serves. */
export function takePurge({ agenda, state }: PassWriter): void {
  const order = agenda.requests.findLast(({ purge, tried }) => purge && !tried);
  if (order) state.update({ purge: { actor: order.actor, reason: order.reason, at: order.at } });
}

function kindsOfMark({ kinds }: PassReader['deps']): NonNullable<RevocableMinter['marked']>['every'][] {
  return kinds.sources.filter(canRevoke).flatMap(({ marked }) => marked?.every ?? []);
}

async function allMarks({ deps, context }: PassReader): Promise<Found[]> {
  const labelSelector = ownerSelector(deps.deployment);
  const found: Found[] = [];
  for (const { resource, fieldSelector } of kindsOfMark(deps)) {
    const list = (namespace?: string): Promise<KubeObject[]> =>
      context.kube.list(resource, { namespace, labelSelector, fieldSelector }).catch((error: unknown) => {
        if (!isRefused(error, 404)) throw error;
        return [];
      });
    const lists = await pMap((await context.listable(resource)) ?? [], list, { concurrency: 16 });
    found.push(...lists.flat().map((object) => ({ resource, object })));
  }
  return found;
}

/** `namespace/name` of each mark that these values may have. */
function marksOf({ deps }: PassReader, origins: readonly Origin[], values: readonly Minted[]): string[] {
  const generations = values.flatMap((value) => value?.generation ?? []);
  return origins
    .flatMap((origin) => sourcePermissions(deps, origin))
    .filter(({ verbs }) => verbs.includes('create'))
    .flatMap(({ resource, namespace }) =>
      kindsOfMark(deps)
        .filter((kind) => kind.resource.plural === resource)
        .flatMap(({ nameOf }) => generations.map((generation) => refText({ namespace, name: nameOf(generation) }))),
    );
}

/** The records are read after the marks, since an add records its generation before it mints. */
async function unclaimedAmong(pass: PassReader, found: readonly Found[], since: number): Promise<Found[]> {
  const { deps, state, markedName, settings } = pass;
  const inventory = await loadInventory(deps);
  const states = await loadAllStates(deps, inventory);
  const isAlias = (name: string): boolean =>
    name !== pass.name && uidOf(inventory, states, name) === (state.record?.uid ?? '');
  const slots = [state, ...[...states].flatMap(([name, other]) => (isAlias(name) ? other : []))].flatMap((each) =>
    each.slots.values(),
  );
  const logins = (inventory.membership.entries ?? []).flatMap((entry) =>
    entry.name === markedName && entry.rev === pass.seat.entry.rev ? (entry.adding?.login ?? []) : loginsOf(entry),
  );
  const ours = [pass.connection, ...logins.map(({ version }) => parseVersionId(version))];
  const claimed = new Set([
    ...slots.flatMap((slot) =>
      marksOf(pass, slot.origins, [...liveGenerations(slot, 0), ...(slot.overtaken ?? []), slot.minting]),
    ),
    ...marksOf(pass, [{ kind: deps.kinds.access.kind, spec: {} }], ours),
  ]);
  return found.filter(({ object: { metadata } }) => {
    const name = metadata.annotations?.[MARK.cluster] ?? '';
    // Another name of this cluster may be minting right now. Its own pass judges what bears its name.
    const isUnderWay = Date.parse(metadata.creationTimestamp ?? '') > since - settings.settle;
    return !claimed.has(refText(metadata)) && !(isUnderWay && name !== markedName && isAlias(name));
  });
}

/** Revokes them once the login's earlier tokens are dead, and waits for the API server to forget that they were good. */
export async function purgeUnclaimed(pass: PassWriter): Promise<void> {
  const { state, context } = pass;
  const order = state.record?.purge;
  if (!order) return;
  const { actor, reason } = order;
  let { deletedAt } = order;
  const attempt: Attempt = {};
  const done = await tryStep(pass, attempt, async () => {
    const access = state.slots.get(ACCESS_CREDENTIAL);
    if (access?.purge ?? access?.condemned.length)
      throw new Pending("waiting for the login's earlier tokens to be refused");
    // Safeguard: an emergency revokes what no record names.
    const unclaimed = await unclaimedAmong(pass, await allMarks(pass), order.at);
    // A worker that has taken the lease over may have minted one of them, and must then not publish it.
    if (unclaimed.length > 0) await state.fence();
    for (const { resource, object } of unclaimed) {
      requireTime(pass);
      deletedAt = pass.now();
      await context.kube.delete(resource, object.metadata);
      pass.note({
        actor,
        action: 'revoked',
        reason: `${reason}: no record names the ${resource.kind} ${refText(object.metadata)}`,
      });
    }
    if (deletedAt !== undefined && pass.now() < deletedAt + SOURCE_CACHE) throw new Pending(AWAITING_REFUSAL);
  });
  const progress = progressAfter(pass, order.progress ?? {}, attempt, { credential: ACCESS_CREDENTIAL });
  state.update({ purge: done ? undefined : { ...order, deletedAt, progress } });
}
