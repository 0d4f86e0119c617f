import type { Inventory } from '../../core/members/inventory.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { DeliveryRecord, SlotRecord } from '../../core/store/records.ts';
import { hostsOf } from '../../core/wanted/slots.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER, nameBehind } from '../../model/names.ts';
import type { Exposure } from '../../ports/exposure.ts';
import { sourceOf, type Kinds } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { isMinter } from '../../ports/source.ts';
import { clusterNamed, selectSlots } from '../commands/select.ts';
import { firstFew } from './result.ts';

export interface AccessQuery {
  credential: string;
  /** Its slot there, wherever that is delivered. For a credential that lives in no cluster: its deliveries there. */
  cluster?: string | undefined;
}

/** Where a credential is, by the records: what is no longer declared counts until it has been removed. */
export class Places {
  /** Secrets Manager's secrets, each with the cluster of its slot. */
  readonly secrets = new Map<string, string | undefined>();
  readonly clusters = new Map<string, Exposure[]>();
  readonly gaps = new Set<string>();
  /** A source whose values are made outside any cluster. */
  readonly mintedInAws = new Set<string>();
  private readonly kinds: Kinds;

  constructor(kinds: Kinds) {
    this.kinds = kinds;
  }

  addSlot(cluster: string, { mirror, retired = [], origins: [origin], current }: SlotRecord): void {
    const home = cluster === AWS_CLUSTER ? undefined : (nameBehind(cluster) ?? cluster);
    for (const name of [mirror, ...retired.map((earlier) => earlier.name)]) this.secrets.set(name, home);
    if (!origin) return;
    const source = sourceOf(this.kinds, origin.kind);
    for (const name of source.reads?.(source.schema.parse(origin.spec)) ?? []) this.secrets.set(name, home);
    if (source.clusterless && isMinter(source)) this.mintedInAws.add(source.kind);
    if (source.clusterless) return;
    const exposer = this.kinds.exposers.find((each) => 'source' in each && each.source === source.kind);
    if (exposer && 'source' in exposer) this.expose(cluster, exposer.of(origin.spec, current?.generation));
    else this.gaps.add(`tokenwheel cannot tell who can read or mint it at its source, a ${source.kind}.`);
  }

  addDelivery(cluster: string, { section, place, id }: DeliveryRecord): void {
    const exposer = this.kinds.exposers.find((each) => 'section' in each && each.section === section);
    if (exposer && 'section' in exposer) this.expose(cluster, exposer.of(place, id));
    else this.gaps.add(`tokenwheel cannot tell who can read what it delivers as ${section}.`);
  }

  private expose(cluster: string, exposures: readonly Exposure[]): void {
    const known = this.clusters.get(cluster) ?? [];
    known.push(...exposures);
    this.clusters.set(cluster, known);
  }
}

export async function placesOf(deps: StoreDeps, inventory: Inventory, query: AccessQuery): Promise<Places> {
  const { credential } = query;
  const states = await loadAllStates(deps);
  const hosts = hostsOf(inventory, credential).map(({ name }) => name);
  const clusterless = hosts[0] === AWS_CLUSTER && query.cluster !== AWS_CLUSTER;
  const [home, destination] = clusterless ? [undefined, query.cluster] : [query.cluster, undefined];
  if (destination !== undefined) clusterNamed(inventory, destination);
  const isAt = (wanted: string | undefined, name: string): boolean =>
    wanted === undefined || wanted === name || wanted === nameBehind(name);

  const places = new Places(deps.kinds);
  for (const [name, { slots, deliveries }] of states) {
    const slot = credential === ACCESS_CREDENTIAL ? undefined : slots.get(credential);
    if (slot && isAt(home, name)) places.addSlot(name, slot);
    for (const [key, record] of isAt(destination, name) ? deliveries.entries() : []) {
      // A key with a "?" has no object of its own.
      if (key.includes('?')) continue;
      // Until it has moved on, it holds the value of the slot that filled it before.
      const fillers = [record.from, ...(record.formerly ?? [])];
      if (fillers.some((from) => from?.credential === credential && isAt(home, from.cluster)))
        places.addDelivery(name, record);
    }
  }
  // This says what is wrong with a name, in the words of the other commands.
  if (places.secrets.size + places.clusters.size === 0) await selectSlots(deps, { credential, cluster: home });
  const unserved = hosts.filter((name) => isAt(home, name) && !states.get(name)?.slots.get(credential)?.origins.length);
  if (unserved.length > 0)
    places.gaps.add(
      `${firstFew(unserved)}: no pass has set it up there yet. Run \`tokenwheel run\`, or see \`tokenwheel status\`.`,
    );
  return places;
}
