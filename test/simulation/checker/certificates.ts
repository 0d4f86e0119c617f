import type { KubeObject } from '../../../shared/model/kube.ts';
import type { Worker } from '../call.ts';
import { CERTIFICATES, MAP_ENTRIES, MAP_ENTRY } from '../scenery.ts';
import { SECRETS, Violation, type Facts, type Value } from './facts.ts';
import { requireRipe } from './former.ts';
import type { Leases } from './leases.ts';
import type { Removals } from './removals.ts';

function namedBy(entry: KubeObject | undefined): string[] {
  const { certificatesRefs } = entry?.spec as { certificatesRefs: { name?: string }[] };
  return certificatesRefs.flatMap(({ name }) => name ?? []);
}

/** Promises 2 and 5 for a load balancer: what its map entry names, or it still serves, always exists and is ready. */
export class Certificates {
  /** By the UID of a map entry: the certificates that Google serves for it. */
  private readonly served = new Map<string, string[]>();
  private readonly facts: Facts;
  private readonly removals: Removals;

  constructor(facts: Facts, removals: Removals) {
    this.facts = facts;
    this.removals = removals;
  }

  private entry(cluster: string): KubeObject | undefined {
    return this.facts.ground.clusters.get(cluster)?.objects.peek(MAP_ENTRIES, MAP_ENTRY);
  }

  /** Our certificates that the entry names. */
  named(cluster: string): string[] {
    return namedBy(this.entry(cluster));
  }

  private keyOf(cluster: string, name: string): Value | undefined {
    return this.facts.valueOf(this.facts.ground.clusters.get(cluster)?.objects.peek(SECRETS, { ...MAP_ENTRY, name }));
  }

  /** Google now serves what this entry names, whether or not its cluster has a name in the fleet. */
  reconciled(entry: KubeObject): void {
    this.served.set(entry.metadata.uid ?? '', namedBy(entry));
  }

  /** `before`: what the entry named before this write. */
  judge(cluster: string, before: string[], worker: Worker, leases: Leases): void {
    const { ground, publications, moves } = this.facts;
    const named = this.named(cluster);
    const [id, movedAt = 0] = [`${cluster}/certificate`, moves.get(cluster)?.at(-1)];
    if (before.length > 0 && named.length === 0) {
      // A former cluster's pass cannot know that its name has come back since it started.
      if (worker.startedAt <= movedAt && leases.holdsFormerOf(worker, cluster, movedAt))
        requireRipe(this.facts, cluster, id, worker);
      else this.removals.require(id, worker);
    }
    for (const name of [...named, ...(this.served.get(this.entry(cluster)?.metadata.uid ?? '') ?? [])]) {
      const certificate = ground.clusters.get(cluster)?.objects.peek(CERTIFICATES, { ...MAP_ENTRY, name });
      if (!certificate?.status || !this.keyOf(cluster, name))
        throw new Violation('2: a certificate in use is missing, unready or without its key', `${name} in ${cluster}`);
    }
    const [was, is] = [before, named].map(([name]) => (name === undefined ? undefined : this.keyOf(cluster, name)));
    if (!was || !is || was.slot !== is.slot) return;
    const order = publications.get(is.slot)?.map(({ value }) => value) ?? [];
    if (order.lastIndexOf(is) < order.indexOf(was))
      throw new Violation('2: a map entry went back', `${cluster} to ${is.name}`);
  }

  /** Once all has converged, this cluster has the one certificate for this value, or none. */
  *shortcomings(cluster: string, value: Value | undefined): Generator<Violation> {
    const [name = ''] = this.named(cluster);
    const all = this.facts.ground.clusters.get(cluster)?.objects.list(CERTIFICATES) ?? [];
    const count = all.length;
    // What `--keep` has let go of is no longer ours to remove, though its cluster is back.
    const isKept = (each: KubeObject): boolean =>
      !this.facts.isOurs(each) && this.facts.wasAskedToKeep(cluster, Date.parse(each.metadata.creationTimestamp ?? ''));
    if (!value && count > 0 && all.every(isKept)) return;
    if (this.keyOf(cluster, name) !== value || count !== (value ? 1 : 0))
      yield new Violation('3: the certificates are not as declared', `${count} in ${cluster}`);
  }
}
