import { isSameJson } from '../../lib/hash.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { MARK } from '../../model/marks.ts';
import type { Origin } from '../../model/slot.ts';
import { maySucceed } from '../../model/teams.ts';
import { sourceOf } from '../../ports/integration.ts';
import { isMinter } from '../../ports/source.ts';
import { type Inventory, loadInventory } from '../members/inventory.ts';
import { isAlias, uidOf } from '../members/states.ts';
import { allStatesIn, digestOfNames } from '../pass/other-states.ts';
import type { PassActor, PassReader, PassScope } from '../pass/roles.ts';
import { mintedValues } from '../requests/owed.ts';
import { isMirrorOf } from '../slots/mirror.ts';
import type { SlotRecord } from '../store/records.ts';
import type { Known } from '../store/slot-record.ts';
import { ClusterState, type ReadonlyState, readSlots } from '../store/state.ts';
import { parseVersionId } from '../store/version.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { mirrorClaims, namesMirror } from '../wanted/slots.ts';
import { allowedPartOf, teamOfSlot } from '../wanted/withdrawn.ts';

// Deleting a slot's mirrors, accounts and bindings, unless something else still needs them.

/** A worker that has been frozen knows nothing of what was declared meanwhile, which may need what it would remove. */
export function requireTime(pass: PassScope): void {
  if (!pass.hasTime()) throw new Pending('waiting for its turn');
}

interface Alias {
  name: string;
  wanted: Wanted;
  state: ReadonlyState;
}

/** Reads something of the fleet's records, once in a pass. A cluster that does not say what it is has no other name. */
function amongOthers<T>(
  pass: PassReader,
  inventory: Inventory,
  what: string,
  pick: (states: ReadonlyMap<string, ReadonlyState>) => T[],
): Promise<T[]> {
  const { state, context } = pass;
  return context.once(`${what} among ${digestOfNames(inventory)}`, async () => {
    if (state.record?.uid === undefined || inventory.membership.uninstall) return [];
    return pick(await allStatesIn(pass, inventory));
  });
}

/** The names that no pass has tried yet. Any of them may be this cluster's too. */
export function untriedNames(pass: PassReader): Promise<string[]> {
  const { inventory, name } = pass;
  return amongOthers(pass, inventory, 'untried', (states) =>
    [...inventory.clusters.keys()].filter((other) => {
      const { server, failure } = states.get(other)?.record ?? {};
      return other !== name && server === undefined && !failure && uidOf(inventory, states, other) === undefined;
    }),
  );
}

/** What the fleet wants in this same cluster under its other names, as while it is being renamed. */
export function aliasesOf(pass: PassReader, inventory: Inventory = pass.inventory): Promise<Alias[]> {
  const { deps, name, state } = pass;
  return amongOthers(pass, inventory, 'aliases', (states) => {
    const aliases = [...inventory.clusters.keys()].filter((other) =>
      isAlias(inventory, states, name, other, state.record),
    );
    return aliases.map((other) => {
      const theirs = states.get(other) ?? new ClusterState(deps, inventory.homeOf(other), []);
      return { name: other, state: theirs, wanted: expand(deps, inventory, other, theirs.found.values()) };
    });
  });
}

/** Leaves a recovery window. A mirror that another slot names is not deleted, but passes to it. */
export async function removeMirror(
  pass: PassActor,
  credential: string,
  name: string,
  { current, restoredAt = -Infinity }: Pick<SlotRecord, 'current' | 'restoredAt'> = {},
): Promise<void> {
  const { secrets, deployment } = pass.deps;
  const head = await secrets.describe(name);
  const { generation, arn = '', seenAt = -Infinity } = current ?? {};
  const madeAt = arn && nameInArn(arn) === name ? seenAt : -Infinity;
  if (head?.deleted !== false && pass.now() < (head ? restoredAt : madeAt) + pass.settings.settle)
    throw new Pending(`waiting for Secrets Manager to show ${name}`);
  if (!head || head.deleted) return;
  const heirs = [...(mirrorClaims(pass.deps, pass.inventory).get(name) ?? []), ...pass.wanted.slots.values()].filter(
    (slot) =>
      namesMirror(pass.deps, pass.inventory, slot, name) && maySucceed(pass.settings, slot.credential, credential),
  );
  if (heirs.length > 0 && generation !== undefined && parseVersionId(head.currentVersion)?.generation === generation) {
    throw new Pending(`waiting for "${heirs[0]?.credential ?? ''}" to put its own value in ${name}`);
  }
  if (heirs.length > 0 || !isMirrorOf(head, deployment, { credential, cluster: pass.name })) return;
  requireTime(pass);
  const [linked] = head.inOtherAccounts?.filter(({ role }) => role === 'replica') ?? [];
  if (linked)
    throw new Error(
      `the mirror ${name} cannot be deleted while another account has a replica of it. Run \`aws secretsmanager disassociate-cross-account-replica --secret-id ${name} --cross-account-replica-arn ${linked.arn}\`.`,
    );
  const regions = head.replicas?.map(({ region }) => region) ?? [];
  if (regions.length > 0) await secrets.removeReplicas(head.arn, regions);
  // If the slot comes back, a pause that came back with its mirror would hold a revoked value in force.
  if (head.tags[MARK.paused] !== undefined) await secrets.untag(head.arn, [MARK.paused]);
  await secrets.remove(head.arn);
  pass.note({ actor: SCHEDULE_ACTOR, action: 'deleted', credential, reason: `the mirror ${name} is no longer wanted` });
}

/** A slot that is not wanted has them until its removal has come to revoke them. */
function hasTokensInUse({ deps }: PassScope, record: SlotRecord): boolean {
  const { removal, condemned } = record;
  const isSpared = ({ generation }: Known): boolean => condemned.every((marked) => marked.generation !== generation);
  return !removal || mintedValues(deps.kinds, record, deps.clock.now()).some(isSpared);
}

/** `kept` is the part of the origin that stays. */
export async function releaseSupport(
  pass: PassActor,
  credential: string,
  { kind, spec }: Origin,
  { kept: part, why = 'no longer wanted' }: { kept?: Origin | undefined; why?: string } = {},
): Promise<void> {
  const source = sourceOf(pass.deps.kinds, kind);
  // A name that was added while this pass ran may have minted for the same account.
  const fleet = pass.inventory.membership.uninstall ? pass.inventory : await loadInventory(pass.deps);
  // So may a credential that was declared meanwhile, which only the next pass knows of.
  if (!isSameJson(fleet.applied?.document, pass.inventory.applied?.document))
    throw new Pending('waiting for a pass under the new configuration');
  const aliases = await aliasesOf(pass, fleet);
  // Read afresh: of two names that remove an account at once, one must see that the other is done with it.
  const theirs = await Promise.all(
    aliases.map(async ({ name, wanted }) =>
      [...(await readSlots(pass.deps, fleet.homeOf(name)))].filter(([key]) => !wanted.slots.has(key)),
    ),
  );
  const lingering = [...pass.state.slots.entries().filter(([name]) => name !== credential), ...theirs.flat()]
    .filter(([, record]) => hasTokensInUse(pass, record))
    .flatMap(([name, record]) =>
      record.origins
        .flatMap((origin) => allowedPartOf(pass.deps.kinds, teamOfSlot(pass.settings, record), origin) ?? [])
        .map((source) => ({ name, source })),
    );
  const wanted = [pass.wanted, ...aliases.map((alias) => alias.wanted)].flatMap(({ slots }) => [...slots.values()]);
  const kept = [
    ...wanted.map(({ declaration }) => declaration),
    ...lingering,
    ...(part ? [{ name: credential, source: part }] : []),
  ]
    .filter((other) => other.source.kind === kind)
    .map((other) => ({ credential: other.name, spec: source.schema.parse(other.source.spec) }));
  requireTime(pass);
  const slot = { credential, spec: source.schema.parse(spec) };
  for (const object of (isMinter(source) && (await source.support?.release(pass.context, slot, kept))) || [])
    pass.note({ actor: SCHEDULE_ACTOR, action: 'deleted', credential, reason: `the ${object} is ${why}` });
}
