import { namingSlot } from '../../core/status/advice.ts';
import { count } from '../../lib/text.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { DeliveryStatus, State, Status } from '../../model/status.ts';
import { hostsOf } from '../monitor/concerns.ts';
import { sharesRiskAmong } from '../monitor/shared-risk.ts';

export type Level = 'failing' | 'atRisk';

/** Something that calls for a person now. */
export interface Trouble {
  /** The same for as long as it lasts, whatever its reason becomes. */
  id: string;
  level: Level;
  cluster: string | undefined;
  /** What it is about in that cluster, such as `credential deployer`. */
  subjects: string[];
  /** The cause, and from its second sentence on, the fix. */
  reason: string;
}

/** What one audience may know of a status. */
export interface Sighting {
  troubles: Trouble[];
  /** By id, how the rest stands. What is in neither is no longer in the fleet. */
  others: Map<string, State>;
}

/** Whether a credential or a delivery of this name is the audience's. Undefined: everything is. */
export type Audience = ((name: string) => boolean) | undefined;

interface Standing {
  cluster: string;
  state: State;
  reason?: string | undefined;
  stale?: boolean | undefined;
  lastReason?: string | undefined;
}

/** That passes have stopped is one cause, and what was wrong before is another. */
function causeOf({ reason = '', lastReason }: Omit<Standing, 'cluster'>): string {
  return lastReason === undefined ? reason : reason.replace(` Last known: ${lastReason}`, '');
}

class Gathering {
  readonly troubles = new Map<string, Trouble>();
  readonly others = new Map<string, State>();
  private readonly failingClusters: Map<string, string>;

  constructor(status: Status) {
    this.failingClusters = new Map(
      [...hostsOf(status)].flatMap(([name, host]) => (host.state === 'failing' ? [[name, causeOf(host)]] : [])),
    );
  }

  add(id: string, level: Level, cluster: string | undefined, reason: string, subject?: string): void {
    const trouble = this.troubles.get(id) ?? { id, level, cluster, subjects: [], reason };
    if (subject !== undefined) trouble.subjects.push(subject);
    this.troubles.set(id, trouble);
  }

  /** What fails only because its cluster does is part of the cluster's trouble, and its own state is not known. */
  inCluster(subject: string, { cluster, state, reason = '', stale }: Standing, key: string = ''): void {
    const id = `${cluster} ${subject} ${key}`;
    const outage = this.failingClusters.get(cluster);
    if (state !== 'failing') return void this.others.set(id, state);
    if (outage === undefined || !(stale || reason.includes(outage)))
      return this.add(id, 'failing', cluster, reason, subject);
    this.others.set(id, 'pending');
    this.add(cluster, 'failing', cluster, outage, subject);
  }
}

function gatherFleet(seen: Gathering, { clusters, findings, heldRemovals, aws }: Status): void {
  if (aws) seen.add(AWS_CLUSTER, 'failing', AWS_CLUSTER, causeOf(aws), 'the work outside clusters');
  for (const cluster of clusters) {
    const { name, state, warning } = cluster;
    if (state === 'failing') seen.add(name, 'failing', name, causeOf(cluster));
    if (warning === undefined) seen.others.set(`${name} access`, state);
    else seen.add(`${name} access`, 'atRisk', name, warning);
  }
  for (const finding of findings)
    seen.inCluster(`${finding.kind} ${[finding.namespace, finding.name].filter(Boolean).join('/')}`.trim(), finding);
  if (heldRemovals === 0) return void seen.others.set('@held', 'ready');
  const reason = `the sweep holds back ${count(heldRemovals, 'removal')}. Read what is "removing" in \`tokenwheel status\`, then restore the configuration or run \`tokenwheel sweep --confirm\`.`;
  seen.add('@held', 'failing', undefined, reason, 'the sweep');
}

function riskOf(slot: Status['slots'][number]): string {
  const { state, reason, warning, expiresAt } = slot;
  if (warning?.includes('certificate')) return warning;
  const next =
    state === 'paused'
      ? 'It is paused: run `tokenwheel resume`.'
      : 'Fix what stops it, then run `tokenwheel rotate`, which does not wait.';
  const why = reason === undefined ? '' : ` (${reason.replace(/\.( [A-Z`].*)?$/, '')})`;
  return `it expires at ${expiresAt ?? 'an unknown time'} and has not been renewed${why}. ${namingSlot(next, slot)}`;
}

function heldRiskOf(delivery: DeliveryStatus): string {
  return delivery.warning ?? causeOf(delivery);
}

/** Pure. A team sees its own credentials and deliveries, and a cluster only where that stops one of them. */
export function sightingOf(status: Status, audience: Audience): Sighting {
  const seen = new Gathering(status);
  const isTheirs = audience ?? ((): boolean => true);
  // It is listed only while it fails.
  seen.others.set(AWS_CLUSTER, status.aws ? 'pending' : 'ready');
  for (const { name, state } of status.clusters) seen.others.set(name, state === 'failing' ? 'pending' : state);
  if (!audience) gatherFleet(seen, status);
  const slots = status.slots.filter(({ credential }) => isTheirs(credential));
  for (const slot of slots) {
    const subject = `credential ${slot.credential}`;
    const riskId = `${slot.cluster} ${subject} risk`;
    seen.inCluster(subject, slot);
    if (slot.atRisk && slot.state !== 'offline') seen.add(riskId, 'atRisk', slot.cluster, riskOf(slot), subject);
    // One that has expired is past being at risk, and has not recovered.
    else seen.others.set(riskId, slot.state === 'failing' ? 'pending' : slot.state);
  }
  const sharesRisk = sharesRiskAmong(slots);
  for (const delivery of status.deliveries.filter(({ name }) => isTheirs(name))) {
    const { cluster, state, atRisk, namespace } = delivery;
    const [subject, key] = [`delivery ${delivery.name}`, `${delivery.sourceCluster ?? ''} ${delivery.id ?? ''}`];
    const riskId = `${cluster} ${subject} ${key} risk`;
    seen.inCluster(subject, delivery, key);
    if (atRisk && namespace === undefined && !sharesRisk(delivery))
      seen.add(riskId, 'atRisk', cluster, heldRiskOf(delivery), subject);
    else seen.others.set(riskId, atRisk || state === 'failing' ? 'pending' : state);
  }
  for (const owed of status.owed.filter(({ credential }) => isTheirs(credential)))
    seen.inCluster(`revocation of ${owed.credential}`, owed, owed.generation);
  return { troubles: [...seen.troubles.values()], others: seen.others };
}
