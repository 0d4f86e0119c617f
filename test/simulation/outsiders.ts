import type { MemoryCluster } from '../../lab/memory/cluster.ts';
import { VALUES_TYPE } from '../../shared/integrations/rancher-fleet/resources.ts';
import { CURRENT_STAGE } from '../../shared/model/aws/secrets.ts';
import { SECRET, SERVICE_ACCOUNT, type ObjectRef } from '../../shared/model/kube.ts';
import { MARK } from '../../shared/model/marks.ts';
import { nameOf, REGISTRATIONS } from './checker/roster.ts';
import { ACCESS, AWS, type SlotWish, type Wishes } from './checker/wishes.ts';
import {
  ADOPTED_AS,
  dataOf,
  entryOf,
  furnish,
  litter,
  offerForAdoption,
  offerForDiscovery,
  setNamespace,
} from './furniture.ts';
import { type History, isDiscovered, type Member, type ObjectTampering, type SlotTampering } from './history.ts';
import { keyPairOf } from './key-pair.ts';
import { grantAccess, withhold } from './rights.ts';
import {
  type Adopted,
  ADOPTED,
  KUBECONFIGS,
  NAMESPACES,
  READ_FROM_AWS,
  READ_FROM_CLUSTER,
  READ_KEY_PAIR,
  SECOND_NAME,
} from './scenery.ts';
import type { Stage } from './stage.ts';

const EMPTIABLE = ['wildcard', 'registry'];

/** Those who change the world behind tokenwheel's back. */
export class Outsiders {
  /** Takes away what stands in tokenwheel's way, as its status would ask. */
  private readonly imports: (() => void)[] = [];
  private readonly evictions: (() => void)[] = [];
  private readonly stage: Stage;

  /** The credentials of this history that are read from a cluster. */
  private readonly read: string[];
  private readonly founders: readonly Member[];

  constructor(stage: Stage, history: History) {
    this.stage = stage;
    this.founders = history.clusters;
    const text = JSON.stringify(history);
    this.read = ['wildcard', 'tls', 'ClusterRegistrationToken/ci/by-hand'].filter((name) => text.includes(`"${name}"`));
    for (const { name } of stage.watch.census.clusters) this.rebuild(name);
    this.changeSource(AWS, 'registry');
  }

  evictSquatters(): void {
    for (const evict of this.evictions.splice(0)) evict();
  }

  /** Only once the last configuration is in force: an `apply` that is repeated may drop the `import`. */
  evictUnimported(): void {
    for (const evict of this.imports.splice(0)) evict();
  }

  /** What `--keep` has let go of is in the way once its cluster is back. */
  evictKept(): void {
    const { watch, clusters } = this.stage;
    const { facts } = watch;
    for (const place of facts.wishes.objects.values()) {
      const object = facts.objectAt(place);
      if (!object || facts.isOurs(object) || !facts.departures.some(({ keep }) => keep)) continue;
      clusters.get(place.cluster)?.objects.delete(SECRET, object.metadata);
      watch.outsiderActed(place.id);
    }
  }

  /** The twin at this address, which people set up when it is first needed. */
  provide(host: string): MemoryCluster {
    this.stage.watch.facts.handedOut.add(host);
    const present = this.stage.hosts.get(host);
    if (present) return present;
    const cluster = this.stage.build(host);
    furnish(this.stage, cluster);
    for (const credential of this.read) this.changeSource(host, credential);
    return cluster;
  }

  withhold(name: string, resource: string, lasts: number): void {
    const { clusters, deployment, scheduler } = this.stage;
    const cluster = clusters.get(name);
    if (!cluster) return;
    const giveBack = withhold(cluster, deployment, resource);
    scheduler.after(lasts, giveBack);
    this.evictions.push(giveBack);
  }

  /** What is to be imported is there first, and is someone else's. */
  precede({ slots, objects }: Wishes): void {
    const { stage } = this;
    for (const { mirror, declaration } of slots.values()) if (declaration.mirror?.import) this.squatMirror(mirror);
    for (const { cluster, namespace, name, imports, id } of objects.values()) {
      const store = stage.clusters.get(cluster)?.objects;
      if (!imports || !store || store.peek(SECRET, { namespace, name })) continue;
      const { uid } = store.create(SECRET, {
        metadata: { namespace, name },
        data: { theirs: btoa('theirs') },
      }).metadata;
      stage.watch.outsiderActed(id);
      this.imports.push(() => this.evictUnlessImported(store, { namespace, name, uid }, id));
    }
  }

  private evictUnlessImported(objects: MemoryCluster['objects'], ref: ObjectRef & { uid: string }, id: string): void {
    const { watch } = this.stage;
    if (watch.facts.wishes.objects.get(id)?.imports || watch.facts.isOurs(objects.peek(SECRET, ref))) return;
    objects.delete(SECRET, ref);
    watch.outsiderActed(id);
  }

  /** A new cluster under this name, with all that people had put in the old one, and its kubeconfig where that was. */
  rebuild(name: string): void {
    const { stage } = this;
    const { deployment, clusters } = stage;
    const { clusters: members, adopted } = stage.watch.census;
    const { access, labels = {}, private: isPrivate } = this.founders.find((member) => member.name === name) ?? {};
    const { fleet, facts } = stage.watch;
    const administered =
      [name, SECOND_NAME].some((each) => fleet.commandsSince(each, 0).length > 0) ||
      facts.registeredByOthers.has(name) ||
      facts.cutOffAt.has(name);
    if (!access || administered || !members.some((member) => member.name === name)) return;
    if (clusters.has(name)) facts.rebuiltAt.set(name, stage.now());
    const cluster = stage.build(name);
    furnish(stage, cluster);
    const authority = isPrivate && keyPairOf(name).certificate;
    if (authority) cluster.trust(authority, authority);
    if (access === 'own' && !stage.logins.has(name)) grantAccess(cluster, deployment, name);
    if (name === 'hub') litter(cluster, stage.watch.census.spent ?? 0);
    const tags = Object.fromEntries(Object.entries(labels).map(([key, value]) => [`label:${key}`, value]));
    const marks = {
      ...tags,
      'tokenwheel.dev/access': 'managed',
      [MARK.owner]: deployment.owner,
      [MARK.credential]: ACCESS,
      [MARK.cluster]: name,
    };
    // Our own access is founded as an earlier release left it. After a rebuild it takes a `clusters add`.
    if ((access === 'own' && !stage.logins.has(name)) || access === 'asIs' || access === 'configured') {
      const secret = (access === 'configured' ? KUBECONFIGS : REGISTRATIONS) + name;
      stage.logins.set(name, secret);
      this.putSecret(secret, cluster.kubeconfig, access === 'own' ? marks : { ...tags, [MARK.revision]: '0' });
    }
    for (const member of members.filter((each) => ['clusterApi', 'fleet', 'argoCd'].includes(each.access))) {
      const [hub, found] = [clusters.get('hub'), clusters.get(member.name)];
      if (hub && found) offerForDiscovery(hub, member, found);
    }
    for (const object of name === 'hub' ? adopted : []) offerForAdoption(cluster, object);
    for (const credential of this.read) this.changeSource(name, credential);
    const { slots, objects: places } = stage.watch.facts.wishes;
    for (const { id, cluster } of [...slots.values(), ...places.values()])
      if (cluster === name) stage.watch.outsiderActed(id);
    stage.watch.outsiderActed();
  }

  /** A discovered cluster is taken off the list that it was found in. */
  depart(name: string): void {
    const { watch, clusters } = this.stage;
    const member = watch.census.clusters.find((each) => each.name === name);
    if (!member || !isDiscovered(member)) return;
    clusters.get('hub')?.objects.delete(...entryOf(member));
    watch.facts.undiscovered.add(clusters.get(name)?.name ?? name);
    watch.facts.handedOut.delete(clusters.get(name)?.name ?? name);
    watch.recount({ ...watch.census, clusters: watch.census.clusters.filter((each) => each !== member) }, false);
  }

  changeNamespace(name: string, to: boolean | null): void {
    const { watch, hosts } = this.stage;
    const { facts, census } = watch;
    const { [name]: was = null, ...others } = census.teams ?? {};
    if (was === to) return;
    for (const twin of hosts.values()) setNamespace(twin, name, to);
    const places = [...facts.wishes.objects.values(), ...facts.delivered.values()];
    for (const { id, namespace } of to === null ? places : []) if (namespace === name) watch.outsiderActed(id);
    facts.namespaceChangedAt.set(name, this.stage.now());
    watch.recount({ ...census, teams: to === null ? others : { ...others, [name]: to } }, false);
  }

  deleteAdopted(adopted: Adopted): void {
    const { watch, clusters } = this.stage;
    clusters.get('hub')?.objects.delete(ADOPTED_AS[adopted], ADOPTED[adopted]);
    // Only a managed object has a finalizer, by which its deletion is seen.
    watch.recount(
      { ...watch.census, adopted: watch.census.adopted.filter((each) => each !== adopted) },
      adopted.startsWith('Garage'),
    );
  }

  tamperWithSlot(how: SlotTampering, id: string): void {
    const { watch } = this.stage;
    const slot = watch.facts.reigns.findLast(({ wishes }) => wishes.slots.has(id))?.wishes.slots.get(id);
    if (!slot) return;
    if (how.endsWith('Mirror')) this.tamperWithMirror(how, slot);
    else this.tamperWithSource(how, slot);
    watch.outsiderActed(how.endsWith('Mirror') ? id : undefined);
  }

  tamperWithObject(how: ObjectTampering, nth: number): void {
    const { watch, clusters } = this.stage;
    const places = [...watch.facts.wishes.objects.values(), ...watch.facts.delivered.values()];
    const place = places[nth % places.length];
    if (!place || ![...NAMESPACES, ...Object.keys(watch.census.teams ?? {})].includes(place.namespace)) return;
    const ref = { namespace: place.namespace, name: place.name };
    const objects = clusters.get(place.cluster)?.objects;
    const object = objects?.peek(SECRET, ref);
    if (how !== 'editObject') objects?.delete(SECRET, ref);
    else if (object && !object.immutable) {
      const data = Object.fromEntries(Object.keys(object.data ?? {}).map((key) => [key, btoa('edited')]));
      objects?.patch(SECRET, ref, { data });
    }
    if (how === 'squatObject' && objects) {
      const { uid } = objects.create(SECRET, { metadata: ref, data: { theirs: btoa('theirs') } }).metadata;
      this.imports.push(() => this.evictUnlessImported(objects, { ...ref, uid }, place.id));
    }
    watch.outsiderActed(place.id);
  }

  private tamperWithSource(how: SlotTampering, slot: SlotWish): void {
    if (!slot.minted) {
      const host = this.stage.clusters.get(slot.cluster)?.name ?? AWS;
      const spoiled = how === 'emptySource' || (how === 'expireSource' && slot.credential === 'tls');
      if (spoiled) this.evictions.push(() => this.changeSource(host, slot.credential));
      return this.changeSource(host, slot.credential, spoiled ? how : undefined);
    }
    const cluster = this.stage.clusters.get(slot.cluster);
    const declared = slot.declaration.serviceAccountToken;
    if (declared && NAMESPACES.includes(declared.namespace) && (how === 'deleteAccount' || how === 'replaceAccount')) {
      const metadata = { namespace: declared.namespace, name: declared.name };
      cluster?.objects.delete(SERVICE_ACCOUNT, metadata);
      if (how === 'replaceAccount') cluster?.objects.create(SERVICE_ACCOUNT, { metadata });
    }
    const token = this.stage.watch.facts.inForce(slot)?.text ?? '';
    const { account, anchor } = cluster?.tokens.get(token) ?? {};
    this.stage.garage.tokens.delete(token.split('.')[0] ?? '');
    if (how === 'invalidateValue') this.stage.ecr.logins.delete(token);
    if (cluster && slot.declaration.bootstrapToken) {
      const id = token.slice(0, 6);
      if (how === 'invalidateValue') this.stage.authenticators.get(cluster.name)?.unseen.add(id);
      else cluster.objects.delete(SECRET, { namespace: 'kube-system', name: `bootstrap-token-${id}` });
    }
    if (!cluster || !account || !anchor) return;
    if (how === 'deleteMark') cluster.objects.delete(SECRET, { namespace: account.namespace, name: anchor.name });

    if (how === 'invalidateValue') cluster.tokens.delete(token);
  }

  private tamperWithMirror(how: SlotTampering, { mirror }: SlotWish): void {
    const { stage } = this;
    const { secrets } = stage.secrets;
    const secret = secrets.get(mirror);
    if (how === 'squatMirror') this.squatMirror(mirror);
    if (secret?.tags[MARK.owner] === undefined || secret.deleted) return;
    if (how === 'overwriteMirror') this.putSecret(mirror, 'pasted in by mistake');
    if (how === 'deleteMirror' && secret.replicas.length === 0) secret.deleted = true;
    if (how === 'destroyMirror') secrets.delete(mirror);
    stage.secretChanged(mirror);
    stage.announce(mirror);
  }

  private squatMirror(mirror: string): void {
    const { stage } = this;
    const { secrets } = stage.secrets;
    if (stage.timeline.knows(mirror)) return;
    this.putSecret(mirror, 'theirs');
    this.imports.push(() => {
      if (stage.watch.facts.importsMirror(mirror, stage.now()) || secrets.get(mirror)?.tags[MARK.owner]) return;
      secrets.delete(mirror);
      stage.secretChanged(mirror);
    });
  }

  private changeSource(cluster: string, credential: string, spoiled?: SlotTampering): void {
    const { stage } = this;
    const empty = spoiled === 'emptySource' && EMPTIABLE.includes(credential);
    const id = `read-${stage.newId()}`;
    const token = empty ? '' : id;
    const pair = credential === 'tls' ? keyPairOf(token, spoiled !== undefined) : undefined;
    const [slot, text] = [`${nameOf(cluster)}/${credential}`, pair?.key.split('\n')[1] ?? id];
    stage.watch.facts.values.push({
      name: `${slot} ${id}`,
      host: cluster,
      offeredAt: stage.now(),
      spoiled: empty ? 'empty' : pair && spoiled && 'expired',
      text,
      slot,
      mintedAt: undefined,
      expiresAt: Infinity,
      works: () => true,
      proven: true,
    });
    const write = (metadata: ObjectRef, fields: Record<string, string>, type?: string): void =>
      void stage.hosts.get(cluster)?.objects.apply(SECRET, { metadata: { ...metadata }, type, data: dataOf(fields) });
    if (cluster === AWS) {
      this.putSecret(READ_FROM_AWS.name, JSON.stringify({ token }));
      if (stage.passes > 0) stage.announce(READ_FROM_AWS.name);
    } else if (pair) write(READ_KEY_PAIR, { 'tls.crt': pair.certificate, 'tls.key': pair.key });
    else if (credential === 'wildcard') write(READ_FROM_CLUSTER, { token });
    else write(ADOPTED[credential as Adopted], { values: `token: ${token}` }, VALUES_TYPE);
  }

  /** The twins take effect before they return. */
  putSecret(name: string, text: string, tags: Record<string, string> = {}): void {
    const { secrets, newId } = this.stage;
    const versionId = newId() + newId();
    if (secrets.secrets.has(name)) void secrets.put(name, { text, versionId, stage: CURRENT_STAGE });
    else void secrets.create({ name, text, versionId, tags });
    this.stage.secretChanged(name);
  }
}
