import { groupBy } from '../../lib/group.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { MINUTE } from '../../model/duration.ts';
import { refText } from '../../model/kube.ts';
import { AWS_CLUSTER, nameBehind, slotId } from '../../model/names.ts';
import { isLentTo, maySucceed, teamFor } from '../../model/teams.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Inventory } from '../members/inventory.ts';
import { isReady } from '../pass/progress.ts';
import { mintedValues } from '../requests/owed.ts';
import {
  type DeliveryRecord,
  generationsIn,
  mayHaveWritten,
  type Progress,
  type SlotRecord,
} from '../store/records.ts';
import { awaitsAcceptedValue, isContested } from '../store/slot-record.ts';
import type { ReadonlyState } from '../store/state.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { doubtAboutLimit, doubtsAbout, selectorsOf, type Doubt } from '../wanted/doubts.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { headKeyOf, isHeadKey } from '../wanted/fan-out.ts';
import {
  isDeliveryBeyondLimits,
  isMirrorBeyondLimits,
  isSlotBeyondLimits,
  isSlotLostByLabels,
  relabelledFor,
  teamOfSlot,
} from '../wanted/withdrawn.ts';
import { suspectRelabellings } from './relabelling.ts';
import { STRAY } from './strays.ts';

// Make before break: why something that is no longer wanted stays past `removeAfter`. All pure.

export interface Hold {
  /** `replaced`: until its successor is ready. `confirmed`: until `sweep --confirm`. */
  until: 'replaced' | 'confirmed';
  reason: string;
}

/** How something that is no longer wanted stands towards the sweep. */
export interface Reprieve {
  /** Why it stays past `removeAfter`: what replaces it is not ready, or the edit looks like a typo. */
  hold?: Hold | undefined;
  /** A right was taken away: a label, a cluster, or one of a team's limits. */
  withdrawn?: boolean | undefined;
  /** The cluster whose change of labels is to be confirmed. */
  relabelled?: string | undefined;
}

interface Loss {
  relabelled: string | undefined;
  hasLeft: boolean;
  beyondLimits: boolean;
}

interface Holder {
  cluster: string;
  key: string;
  record: DeliveryRecord;
}

type Unready = [WantedDelivery, DeliveryRecord | undefined];

interface Newcomer {
  cluster: string;
  record: Progress | undefined;
}

/** The passes that see one edit may be this far apart. */
const ONE_EDIT = 10 * MINUTE;

/** Whether it was first declared with or after the edit that dropped `leftover`, and has never been ready. */
function isNewBeside(record: Progress | undefined, leftover: Progress): boolean {
  return (
    !record || (record.newSince !== undefined && record.newSince >= (leftover.unwantedSince ?? Infinity) - ONE_EDIT)
  );
}

function untilReady(what: string): Hold {
  return { until: 'replaced', reason: `it stays until ${what} is ready` };
}

export class Holds {
  private readonly deps: StoreDeps;
  private readonly inventory: Inventory;
  private readonly states: ReadonlyMap<string, ReadonlyState>;
  private readonly wanted = new Map<string, Wanted>();
  private readonly unready = new Map<string, Unready[]>();
  private relabellings: Map<string, string> | undefined;
  private holders: Map<string, Holder[]> | undefined;
  private newcomers: Map<string, Newcomer[]> | undefined;

  constructor(deps: StoreDeps, inventory: Inventory, states: ReadonlyMap<string, ReadonlyState>) {
    this.deps = deps;
    this.inventory = inventory;
    this.states = states;
  }

  wantedIn(cluster: string): Wanted {
    const wanted =
      this.wanted.get(cluster) ?? expand(this.deps, this.inventory, cluster, this.states.get(cluster)?.found.values());
    this.wanted.set(cluster, wanted);
    return wanted;
  }

  ofDelivery(cluster: string, key: string, record: DeliveryRecord): Reprieve {
    const { inventory } = this;
    // What its marks say of a team or a source is no withdrawal of anyone's.
    if (record.selectedBy === STRAY && !this.hasLeft(cluster)) return { hold: this.onDelivery(cluster, key, record) };
    const relabelled = relabelledFor(inventory, cluster, record);
    const hasLeft = [cluster, record.from?.cluster].some((name) => this.hasLeft(name));
    const loss = { relabelled, hasLeft, beyondLimits: isDeliveryBeyondLimits(inventory, cluster, record) };
    return this.reprieve(record.name, loss, () => this.onDelivery(cluster, key, record));
  }

  ofSlot(cluster: string, credential: string, record: SlotRecord): Reprieve {
    const { deps, inventory } = this;
    if (record.selectedBy === STRAY && !this.hasLeft(cluster))
      return { hold: this.onStray(cluster, credential, record) };
    const loss = {
      relabelled: isSlotLostByLabels(inventory, { cluster, credential }, record) ? cluster : undefined,
      hasLeft: this.hasLeft(cluster),
      beyondLimits: isSlotBeyondLimits(deps, inventory, { cluster, credential }, record),
    };
    return this.reprieve(credential, loss, () => this.onSlot(cluster, credential, record));
  }

  ofMirror(cluster: string, credential: string, record: SlotRecord, mirror: string): Reprieve {
    if (isMirrorBeyondLimits(this.deps, teamOfSlot(this.inventory.config.settings, record), credential, mirror))
      return { withdrawn: true };
    const slot = this.wantedIn(cluster).slots.get(credential);
    const moved = slot && record.current && nameInArn(record.current.arn) === slot.mirror;
    return {
      hold: moved && isReady(record, slot.declared) ? undefined : untilReady(`the mirror ${slot?.mirror ?? ''}`),
    };
  }

  /** The account that was meant may be mistyped, and pods cannot pull without one. */
  ofLink(cluster: string, key: string, record: DeliveryRecord): Reprieve {
    const ready = isReady(record, this.wantedIn(cluster).deliveries.get(key)?.declared);
    return {
      hold: ready ? undefined : untilReady(`the delivery ${record.name} (${refText(record.place)}) in ${cluster}`),
    };
  }

  /** A name that has moved has not left: its new cluster is to take over. */
  private hasLeft(cluster: string | undefined): boolean {
    return (
      cluster !== undefined && cluster !== AWS_CLUSTER && !this.inventory.clusters.has(nameBehind(cluster) ?? cluster)
    );
  }

  /** A right that was taken away waits for nothing but an administrator's word, and for that only if it may be a slip. */
  private reprieve(
    entry: string,
    { relabelled, hasLeft, beyondLimits }: Loss,
    usual: () => Hold | undefined,
  ): Reprieve {
    if (relabelled === undefined && !hasLeft && !beyondLimits) return { hold: usual() };
    const { inventory, states } = this;
    const team = teamFor(inventory.config.settings, entry);
    const suspect = relabelled && (this.relabellings ??= suspectRelabellings(inventory, states)).get(relabelled);
    // What a team's own files would hold does not count.
    const hold = team ? undefined : usual();
    const reason = suspect ?? (team && doubtAboutLimit(inventory, team)) ?? hold?.reason;
    return {
      hold: reason ? { until: 'confirmed', reason } : undefined,
      withdrawn: true,
      relabelled: suspect ? relabelled : undefined,
    };
  }

  private onDelivery(cluster: string, key: string, record: DeliveryRecord): Hold | undefined {
    // One that never held anything works for nobody.
    if (key.includes('?') || record.occupied || (record.id === undefined && !record.holds && !mayHaveWritten(record)))
      return undefined;
    const home = nameBehind(cluster) ?? cluster;
    for (const [delivery, own] of this.unreadyIn(home)) {
      if (delivery.kind.section !== record.section) continue;
      // One namespace of a fan-out replaces another only when an edit has moved the Secret there.
      const beside =
        delivery.fanned && record.fannedBy !== undefined && delivery.place.namespace !== record.place.namespace;
      if (beside && (delivery.fanned?.by === record.fannedBy || !isNewBeside(own, record))) continue;
      const sameCredential = delivery.from?.credential === record.from?.credential;
      // One declaration has a delivery for each source cluster, and those do not replace each other.
      if (sameCredential && delivery.from?.cluster !== record.from?.cluster) continue;
      const alike =
        (sameCredential || delivery.place.name === record.place.name) &&
        maySucceed(this.inventory.config.settings, delivery.name, record.name);
      // Safeguard: a Secret stays until its successor is ready.
      if (delivery.name === record.name || (alike && isNewBeside(own, record)))
        return untilReady(
          `the delivery ${delivery.name}${delivery.place.name && ` (${refText(delivery.place)})`} in ${home}`,
        );
    }
    const head = this.wantedIn(home).deliveries.get(headKeyOf(record))?.head;
    // The choice of namespaces has been edited, and looks like a typo.
    if (head?.doubt !== undefined && head.by !== record.fannedBy) return { until: 'confirmed', reason: head.doubt };
    const declarations = [
      [record.section, record.name],
      ['credentials', record.from?.credential ?? ''],
    ] as const;
    return this.suspicion(declarations, [cluster, record.from?.cluster ?? cluster], record);
  }

  private onSlot(cluster: string, credential: string, record: SlotRecord): Hold | undefined {
    return (
      this.successorOf(cluster, credential, record) ??
      this.holderOf(cluster, credential, record) ??
      this.suspicion([['credentials', credential]], [cluster], record)
    );
  }

  /** No record says who holds its tokens, so it stays while anything that might replace it has never been ready. */
  private onStray(cluster: string, credential: string, record: SlotRecord): Hold | undefined {
    const [newcomer] = this.allNewcomers().keys();
    return newcomer === undefined
      ? this.suspicion([['credentials', credential]], [cluster], record)
      : untilReady(newcomer);
  }

  private unreadyIn(cluster: string): Unready[] {
    const records = this.states.get(cluster)?.deliveries;
    const unready =
      this.unready.get(cluster) ??
      [...this.wantedIn(cluster).deliveries.values()]
        .map((delivery): Unready => [delivery, records?.get(delivery.key)])
        .filter(([{ head, declared }, own]) => (head ? !head.listed : !isReady(own, declared)));
    this.unready.set(cluster, unready);
    return unready;
  }

  private successorOf(cluster: string, credential: string, record: SlotRecord): Hold | undefined {
    const home = nameBehind(cluster) ?? cluster;
    if (home === cluster && !record.current) return undefined;
    for (const [other, slot] of this.wantedIn(home).slots) {
      const own = this.states.get(home)?.slots.get(other);
      const borrowed =
        own?.current?.former !== undefined ||
        // After a lost table, or a publication whose worker died, only this shows whose the value in force may be.
        (home !== cluster && own !== undefined && (awaitsAcceptedValue(own) || isContested(own))) ||
        record.replaced.some(
          ({ generation, revision }) => revision === undefined && generation === own?.current?.generation,
        );
      if (isReady(own, slot.declared) && !borrowed) continue;
      const alike =
        home === cluster &&
        slot.source.kind === record.origins[0]?.kind &&
        isNewBeside(own, record) &&
        maySucceed(this.inventory.config.settings, other, credential);
      if (other === credential || alike) return untilReady(`the credential ${other} in ${home}`);
    }
    return undefined;
  }

  /** A delivery that is staying, and has one of the slot's values. */
  private holderOf(cluster: string, credential: string, record: SlotRecord): Hold | undefined {
    const live = new Set(
      mintedValues(this.deps.kinds, record, this.deps.clock.now()).map(({ generation }) => generation),
    );
    for (const holder of this.deliveriesFrom(slotId(nameBehind(cluster) ?? cluster, credential))) {
      const { name, removal } = holder.record;
      if (removal || isHeadKey(holder.key) || !generationsIn(holder.record).some((held) => live.has(held))) continue;
      if (isLentTo(this.inventory.config.settings, name, credential)) continue;
      if (this.wantedIn(holder.cluster).deliveries.has(holder.key))
        return {
          until: 'replaced',
          reason: `it stays until the delivery ${name} in ${holder.cluster} has another value`,
        };
      const { hold } = this.ofDelivery(holder.cluster, holder.key, holder.record);
      if (hold) return hold;
    }
    return undefined;
  }

  private deliveriesFrom(slot: string): Holder[] {
    this.holders ??= groupBy(
      [...this.states].flatMap(([cluster, { deliveries }]) =>
        deliveries
          .entries()
          .flatMap(([key, record]) =>
            [record.from, ...(record.formerly ?? [])].flatMap((from) =>
              from ? { slot: slotId(from.cluster, from.credential), cluster, key, record } : [],
            ),
          ),
      ),
      (holder) => holder.slot,
    );
    return this.holders.get(slot) ?? [];
  }

  /** Where each declaration is wanted and has never been ready. */
  private allNewcomers(): Map<string, Newcomer[]> {
    this.newcomers ??= groupBy(
      this.inventory.names.flatMap((cluster) => {
        const [{ slots, deliveries }, state] = [this.wantedIn(cluster), this.states.get(cluster)];
        return [
          ...[...slots.keys()].map((key) => ({ of: `credentials.${key}`, cluster, record: state?.slots.get(key) })),
          ...[...deliveries].map(([key, { kind, name }]) => ({
            of: `${kind.section}.${name}`,
            cluster,
            record: state?.deliveries.get(key),
          })),
        ].filter(({ record }) => !record || record.newSince !== undefined);
      }),
      (newcomer) => newcomer.of,
    );
    return this.newcomers;
  }

  /** Whether it was dropped by what looks like a slip: an unknown cluster, a selector for none, a move that has failed. */
  private suspicion(
    declarations: readonly (readonly [section: string, name: string])[],
    clusters: readonly string[],
    record: Progress,
  ): Hold | undefined {
    const [section = '', name = ''] = declarations[0] ?? [];
    const selectors = selectorsOf(this.inventory, section, name);
    const edited = selectors !== undefined && selectors !== record.selectedBy;
    const origins = clusters.map((cluster) =>
      this.inventory.names.includes(cluster) ? undefined : this.states.get(cluster)?.record?.cluster?.origin,
    );
    const isCause = (doubt: Doubt): boolean => {
      if (doubt.section === 'discover') return doubt.unknown.length > 0 && origins.includes('discovered');
      if (doubt.section === 'adopt') return doubt.unknown.length > 0 && name.startsWith(`${doubt.name}/`);
      if (!declarations.some(([where, which]) => doubt.section === where && doubt.name === which)) return false;
      return doubt.unknown.length > 0
        ? edited || origins.includes('configured')
        : edited && record.selectedBy !== undefined;
    };
    const doubt = doubtsAbout(this.inventory).find(isCause);
    if (doubt) return { until: 'confirmed', reason: doubt.reason };
    const heir =
      edited && record.selectedBy !== undefined
        ? this.allNewcomers()
            .get(`${section}.${name}`)
            ?.find((other) => isNewBeside(other.record, record))
        : undefined;
    return (
      heir && { until: 'confirmed', reason: `${section}.${name} has moved to ${heir.cluster}, where it is not ready.` }
    );
  }
}
