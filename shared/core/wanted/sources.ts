import { refText } from '../../model/kube.ts';
import type { Settings } from '../../model/settings.ts';
import type { Origin } from '../../model/slot.ts';
import { maySucceed } from '../../model/teams.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import { isMinter } from '../../ports/source.ts';
import type { DeliveryRecord } from '../store/records.ts';
import type { ReadonlyState } from '../store/state.ts';
import type { WantedDelivery } from './deliveries.ts';
import type { Context, WantedSlot } from './slots.ts';

// The objects that credentials read. A delivery never writes over one, and its removal never deletes one.

type Slots = ReadonlyMap<string, WantedSlot>;

export class Sources {
  private readonly context: Context;
  private readonly settings: Settings;
  /** By resource and name. A source's rights say which objects it reads. */
  private readonly readers = new Map<string, string[]>();

  constructor(context: Context, settings: Settings, origins: Iterable<readonly [credential: string, Origin]>) {
    this.context = context;
    this.settings = settings;
    for (const [credential, { kind, spec }] of origins) {
      const source = sourceOf(context.kinds, kind);
      for (const { resource, namespace, resourceNames = [] } of source.permissions(
        source.schema.parse(spec),
        context.deployment,
      )) {
        for (const key of resourceNames.map((name) => `${resource} ${refText({ namespace, name })}`))
          this.readers.set(key, [...(this.readers.get(key) ?? []), credential]);
      }
    }
  }

  /** The credential that reads a delivery's place. A team cannot take a place from others by naming it as its source. */
  readerOf({ section, name, place }: Pick<DeliveryRecord, 'section' | 'name' | 'place'>): string | undefined {
    if (this.readers.size === 0) return undefined;
    const { plural } = deliveryKindOf(this.context.kinds, section).resource;
    return this.readers
      .get(`${plural} ${refText(place)}`)
      ?.find((credential) => maySucceed(this.settings, credential, name));
  }
}

function originsOf(slots: Iterable<WantedSlot>): [string, Origin][] {
  return [...slots].map(({ credential, declaration }) => [credential, declaration.source]);
}

/** Those whose values are copied. What a source only logs in with may be delivered, if it is not there already. */
export function copiedSources(context: Context, settings: Settings, slots: Slots): Sources {
  return new Sources(context, settings, originsOf([...slots.values()].filter(({ source }) => !isMinter(source))));
}

const known = new WeakMap<Slots, Sources>();

/** All that slots read, or did under a declaration that is still on record: its successor may be a typo. */
export function sourcesOnRecord(context: Context, settings: Settings, slots: Slots, state: ReadonlyState): Sources {
  const recorded = (): [string, Origin][] =>
    state.slots
      .entries()
      .flatMap(([credential, { origins }]) => origins.map((origin): [string, Origin] => [credential, origin]));
  const sources = known.get(slots) ?? new Sources(context, settings, [...originsOf(slots.values()), ...recorded()]);
  known.set(slots, sources);
  return sources;
}

/** A fan-out skips a credential's source. A delivery that names one fails, and touches nothing. */
export function sparingSources(sources: Sources, delivery: WantedDelivery): WantedDelivery | undefined {
  const { kind, name, place, key } = delivery;
  const reader = delivery.problem ? undefined : sources.readerOf({ section: kind.section, name, place });
  if (reader === undefined) return delivery;
  const problem = `${refText(place)} is the source of the credential ${reader}, and is never written. Deliver under another name, or to other clusters.`;
  return delivery.fanned ? undefined : { ...delivery, key: `${key}?`, problem };
}
