import { NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { MARK, ownerLabels } from '../../shared/model/marks.ts';
import { accessAccount, clusterSecretName } from '../../shared/model/names.ts';
import { CURRENT_STAGE } from '../../shared/model/secrets.ts';
import { ACCESS, AWS, type SlotWish } from './checker/wishes.ts';
import type { Member, ObjectTampering, SlotTampering } from './history.ts';
import { rolledOut } from './controllers.ts';
import { DEPLOYMENT, NAMESPACES, READ_FROM_AWS, READ_FROM_CLUSTER, WORKLOAD } from './scenery.ts';
import type { Stage } from './stage.ts';

/** Those who change the world behind tokenwheel's back. */
export class Outsiders {
  /** Takes away what stands in tokenwheel's way, as its status would ask. */
  private readonly evictions: (() => void)[] = [];
  private readonly stage: Stage;
  private readonly members: readonly Member[];

  constructor(stage: Stage, members: readonly Member[]) {
    this.stage = stage;
    this.members = members;
    for (const { name } of members) this.rebuild(name);
    this.changeSource(AWS);
  }

  evictSquatters(): void {
    for (const evict of this.evictions.splice(0)) evict();
  }

  /** A new cluster under this name, with its kubeconfig in Secrets Manager. */
  rebuild(name: string): void {
    const { stage } = this;
    const { deployment } = stage;
    const member = this.members.find((candidate) => candidate.name === name);
    if (!member) return;
    const { objects, kubeconfig } = stage.build(name);
    const account = accessAccount(deployment);
    for (const namespace of [...NAMESPACES, account.namespace]) objects.create(NAMESPACE, { metadata: { name: namespace } });
    objects.create(SERVICE_ACCOUNT, { metadata: { ...account, labels: ownerLabels(deployment) } });
    objects.create(DEPLOYMENT, { metadata: WORKLOAD, spec: { replicas: 1, template: {} }, status: rolledOut(1) });
    this.plantDecoy(name);
    const marks = { [MARK.access]: 'managed', [MARK.owner]: deployment.owner, [MARK.credential]: ACCESS, [MARK.cluster]: name };
    this.putSecret(clusterSecretName(deployment.name, name), kubeconfig, member.access === 'own' ? marks : {});
    this.changeSource(name);
    const { slots, objects: places } = stage.watch.facts.wishes;
    for (const { id, cluster } of [...slots.values(), ...places.values()]) if (cluster === name) stage.watch.outsiderActed(id);
    stage.watch.outsiderActed();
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
    if (!place) return;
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
      this.evictions.push(() => {
        objects.delete(SECRET, { ...ref, uid });
        watch.outsiderActed(place.id);
      });
    }
    watch.outsiderActed(place.id);
  }

  private tamperWithSource(how: SlotTampering, slot: SlotWish): void {
    if (!slot.minted) return this.changeSource(slot.cluster);
    const cluster = this.stage.clusters.get(slot.cluster);
    const declared = slot.declaration.serviceAccountToken;
    if (declared && (how === 'deleteAccount' || how === 'replaceAccount')) {
      const metadata = { namespace: declared.namespace, name: declared.name };
      cluster?.objects.delete(SERVICE_ACCOUNT, metadata);
      if (how === 'replaceAccount') cluster?.objects.create(SERVICE_ACCOUNT, { metadata });
    }
    const token = this.stage.watch.facts.inForce(slot)?.text ?? '';
    const { account, anchor } = cluster?.tokens.get(token) ?? {};
    if (!cluster || !account || !anchor) return;
    if (how === 'deleteMark') cluster.objects.delete(SECRET, { namespace: account.namespace, name: anchor.name });
    
    if (how === 'invalidateValue') cluster.tokens.delete(token);
  }

  private tamperWithMirror(how: SlotTampering, { mirror }: SlotWish): void {
    const { stage } = this;
    const { secrets } = stage.secrets;
    const secret = secrets.get(mirror);
    if (how === 'squatMirror' && !stage.timeline.knows(mirror)) {
      this.putSecret(mirror, 'theirs');
      this.evictions.push(() => {
        secrets.delete(mirror);
        stage.secretChanged(mirror);
      });
    }
    if (secret?.tags[MARK.owner] === undefined || secret.deleted) return;
    if (how === 'overwriteMirror') this.putSecret(mirror, 'pasted in by mistake');
    if (how === 'deleteMirror' && secret.replicas.length === 0) secret.deleted = true;
    if (how === 'destroyMirror') secrets.delete(mirror);
    stage.secretChanged(mirror);
  }

  private changeSource(cluster: string): void {
    const { stage } = this;
    const text = `read-${stage.newId()}`;
    const slot = `${cluster}/${cluster === AWS ? 'registry' : 'wildcard'}`;
    stage.watch.facts.values.push({ name: `${slot} ${text}`, text, slot, mintedAt: undefined, expiresAt: Infinity, works: () => true, proven: true });
    if (cluster === AWS) return this.putSecret(READ_FROM_AWS.name, JSON.stringify({ token: text }));
    stage.clusters.get(cluster)?.objects.apply(SECRET, { metadata: READ_FROM_CLUSTER, data: { token: btoa(text) } });
  }

  /** Another deployment's anchor, for a credential of the same name, long past its use. */
  private plantDecoy(cluster: string): void {
    const annotations = {
      [MARK.credential]: 'web',
      [MARK.cluster]: cluster,
      [MARK.issuedAt]: '2029-01-01T00:00:00Z',
      [MARK.expiresBy]: '2029-01-02T00:00:00Z',
    };
    const labels = { [MARK.managedBy]: 'tokenwheel', [MARK.owner]: 'another' };
    const metadata = { namespace: 'apps', name: `tokenwheel-${this.stage.newId()}`, labels, annotations };
    this.stage.clusters.get(cluster)?.objects.create(SECRET, { type: 'tokenwheel.dev/anchor', metadata });
  }

  /** The twins take effect before they return. */
  private putSecret(name: string, text: string, tags: Record<string, string> = {}): void {
    const { secrets, newId } = this.stage;
    const versionId = newId() + newId();
    if (secrets.secrets.has(name)) void secrets.put(name, { text, versionId, stage: CURRENT_STAGE });
    else void secrets.create({ name, text, versionId, tags });
    this.stage.secretChanged(name);
  }
}
