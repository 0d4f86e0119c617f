import { stateSchema, type DeliveryStatus, type State, type Status } from '../../model/status.ts';

export type Counts = Partial<Record<State, number>>;

/** Worst first. */
export const STATES: readonly State[] = ['failing', 'offline', 'pending', 'removing', 'paused', 'ready'];

/**
 * How many objects an entry stands for, by state. A delivery to many namespaces counts each of them in its summary, so
 * its exceptions count for nothing more.
 */
export function objectsOf({ state, namespaces, namespace }: DeliveryStatus): Counts {
  if (namespace !== undefined) return {};
  if (!namespaces) return { [state]: 1 };
  const { ready, pending, failing, removing } = namespaces;
  // Its `pending` also covers those that wait because they are offline or paused.
  const waiting = state === 'offline' || state === 'paused' ? state : 'pending';
  const counts: Counts = { ready, failing, removing, [waiting]: pending };
  // It can fail as a whole, as when the namespaces cannot be listed, and that must not count as nothing.
  return state === 'ready' ? counts : { ...counts, [state]: counts[state] || 1 };
}

/** How many objects of these deliveries hold a value that is at risk. */
export function objectsAtRisk(deliveries: readonly DeliveryStatus[]): number {
  const whole = deliveries.filter(({ atRisk, namespace }) => atRisk && namespace === undefined);
  return whole.reduce((sum, { namespaces }) => sum + (namespaces?.atRisk ?? 1), 0);
}

export function totalOf(counts: Counts): number {
  return stateSchema.options.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
}

/** `3 failing, 297 ready`. */
export function countsText(counts: Counts): string {
  return STATES.flatMap((state) => (counts[state] ? `${counts[state]} ${state}` : [])).join(', ');
}

/** Where a delivery is: `web/pull`, or for many namespaces its name with the counts. */
export function objectText(delivery: DeliveryStatus): string | undefined {
  if (!delivery.namespaces) return delivery.id;
  const counts = delivery.namespaces.total === 0 ? 'no namespaces' : countsText(objectsOf(delivery));
  return `${delivery.id ?? '*'} (${counts})`;
}

export function sumOf(all: readonly Counts[]): Counts {
  const sum: Counts = {};
  for (const counts of all)
    for (const state of STATES) if (counts[state]) sum[state] = (sum[state] ?? 0) + counts[state];
  return sum;
}

export interface Tally {
  one: string;
  many: string;
  counts: Counts;
}

/** How many there are of each thing, by state. What there is none of is left out. */
export function talliesOf({ clusters, slots, deliveries, findings, owed }: Status): Tally[] {
  const each = (list: readonly { state: State }[]): Counts => sumOf(list.map(({ state }) => ({ [state]: 1 })));
  return [
    { one: 'cluster', many: 'clusters', counts: each(clusters) },
    { one: 'slot', many: 'slots', counts: each(slots) },
    { one: 'delivery', many: 'deliveries', counts: sumOf(deliveries.map(objectsOf)) },
    { one: 'watched object', many: 'watched objects', counts: each(findings) },
    { one: 'owed revocation', many: 'owed revocations', counts: each(owed) },
  ].filter(({ counts }) => totalOf(counts) > 0);
}
