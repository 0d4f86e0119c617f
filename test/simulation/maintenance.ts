import type { MemoryCluster } from '../../lab/memory/cluster.ts';
import type { ObjectStore } from '../../lab/memory/objects.ts';
import { ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { Violation } from './checker/facts.ts';
import type { Action, Renewable } from './history.ts';
import { keyPairOf } from './key-pair.ts';
import type { Stage } from './stage.ts';

const RESTORED_NAMESPACE = 'apps';

/** Those who renew a cluster's authority and signing key, and restore it from a backup. */
export class Maintenance {
  private readonly backups = new Map<MemoryCluster, ObjectStore>();
  private readonly begun: { twin: MemoryCluster; what: Renewable; next: string }[] = [];
  private readonly stage: Stage;

  constructor(stage: Stage) {
    this.stage = stage;
  }

  get isUnderWay(): boolean {
    return this.begun.length > 0;
  }

  renew({ what, phase, cluster }: Extract<Action, { do: 'renew' }>): void {
    const twin = this.stage.hosts.get(cluster);
    if (phase === 'finish') return this.finish();
    if (!twin || this.begun.some((each) => each.twin === twin && each.what === what)) return;
    const { authorities, keys } = twin;
    const next = what === 'authority' ? keyPairOf(this.stage.newId()).certificate : this.stage.newId();
    if (what === 'signingKey') twin.keys = { accepted: [next, ...keys.accepted], signing: next };
    else if (authorities) twin.trust(authorities.announced + next, authorities.serving);
    else return;
    this.begun.push({ twin, what, next });
  }

  /** Nobody has told tokenwheel of any of it, and what it has published must go on working. */
  finish(): void {
    const { facts } = this.stage.watch;
    for (const { twin, what, next } of this.begun.splice(0)) {
      const inForce = [...facts.wishes.slots.values()].flatMap((slot) => facts.inForce(slot) ?? []);
      const working = inForce.filter((value) => value.host === twin.name && value.works());
      if (what === 'signingKey') twin.keys = { accepted: [next], signing: next };
      else twin.trust(next, next);
      const lost = working.find((value) => !value.works() || (what === 'authority' && !this.trusts(value.text, next)));
      if (lost) throw new Violation(`1: a value did not outlast a new ${what}`, lost.name);
    }
    this.stage.watch.outsiderActed();
  }

  /** Whether each mirror that has this token in force, and says whom to trust, names this authority. */
  private trusts(token: string, authority: string): boolean {
    return [...this.stage.secrets.secrets.values()].every(({ values, stages }) => {
      const text = values.get(stages.get('AWSCURRENT') ?? '') ?? '';
      const [, data] = /certificate-authority-data: \\?"([\w+/=]+)/.exec(text) ?? [];
      return !text.includes(token) || data === undefined || atob(data).includes(authority);
    });
  }

  backUp(cluster: string): void {
    const twin = this.stage.hosts.get(cluster);
    if (twin) this.backups.set(twin, twin.objects.fork());
  }

  /** True if it did. */
  restore({ what, cluster }: Extract<Action, { do: 'restore' }>): boolean {
    const { watch, hosts } = this.stage;
    const { facts } = watch;
    const twin = hosts.get(cluster);
    const backup = twin && this.backups.get(twin);
    if (!backup) return false;
    if (what === 'etcd') twin.objects.revertTo(backup);
    else restoreNamespace(twin.objects, backup);
    for (const value of facts.values.filter(({ endedBy, works }) => endedBy && works()))
      Object.assign(value, { endedBy: undefined, endedAt: undefined, restoredAt: this.stage.now() });
    for (const { id, cluster: where } of [...facts.wishes.slots.values(), ...facts.wishes.objects.values()])
      if (where === cluster) watch.outsiderActed(id);
    watch.outsiderActed();
    return true;
  }
}

/** As Velero does: each object is made anew, with no owner. */
function restoreNamespace(objects: ObjectStore, backup: ObjectStore): void {
  const resources = [SERVICE_ACCOUNT, SECRET, ROLE_BINDING];
  for (const resource of resources)
    for (const { metadata } of objects.list(resource, { namespace: RESTORED_NAMESPACE }))
      objects.delete(resource, metadata);
  for (const resource of resources) {
    for (const { metadata, ...rest } of backup.list(resource, { namespace: RESTORED_NAMESPACE })) {
      const { namespace, name, labels, annotations } = metadata;
      objects.create(resource, { ...rest, metadata: { namespace, name, labels, annotations } });
    }
  }
}
