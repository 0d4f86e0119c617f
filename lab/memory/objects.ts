import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../shared/lib/clock.ts';
import { Refused } from '../../shared/model/errors.ts';
import {
  CLUSTER_ROLE,
  type KubeObject,
  type Manifest,
  NAMESPACE,
  type ObjectRef,
  refText,
  type Resource,
  SECRET,
} from '../../shared/model/kube.ts';
import { matcherOf } from '../../shared/model/selector.ts';
import type { ListOptions } from '../../shared/ports/services/kube.ts';
import { validate } from './validate.ts';

type Tree = Record<string, unknown>;

function isTree(value: unknown): value is Tree {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function copy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}

/** RFC 7386. */
function merged(target: unknown, patch: unknown): unknown {
  if (!isTree(patch)) return patch;
  const result = new Map(Object.entries(isTree(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) result.delete(key);
    else result.set(key, merged(result.get(key), value));
  }
  return Object.fromEntries(result);
}

/** The merge patch that takes out what was applied before and is not now. */
function dropped(before: unknown, now: unknown): Tree {
  return Object.fromEntries(
    Object.entries(isTree(before) ? before : {}).flatMap(([key, value]): [string, unknown][] => {
      const kept = isTree(now) ? now[key] : undefined;
      if (isTree(value)) return [[key, dropped(value, kept)]];
      return kept === undefined ? [[key, null]] : [];
    }),
  );
}

function matchesFields(object: KubeObject, selector: string): boolean {
  return selector.split(',').every((term) => {
    const [field = '', operator, wanted] = term.split(/(!=|==?)/);
    const value = field.split('.').reduce<unknown>((node, key) => (isTree(node) ? node[key] : undefined), object);
    return ((value ?? '') === wanted) === (operator !== '!=');
  });
}

/** An API server leaves out an empty map or list. */
function withoutEmpty<T extends Tree>(tree: T, keys: readonly string[]): T {
  const isEmpty = (key: string): boolean => keys.includes(key) && Object.keys(tree[key] ?? {}).length === 0;
  return Object.fromEntries(Object.entries(tree).filter(([key]) => !isEmpty(key))) as T;
}

/** An object as an API server would keep it. */
function normalized(resource: Resource, object: KubeObject): KubeObject {
  const metadata = withoutEmpty(object.metadata, ['labels', 'annotations', 'finalizers', 'ownerReferences']);
  if (resource.plural !== SECRET.plural) return { ...object, metadata };
  return withoutEmpty({ ...object, metadata, type: object.type ?? 'Opaque' }, ['data']);
}

type Admit = (object: KubeObject | undefined, oldObject: KubeObject | undefined) => void;

/** An API server's storage: versions, preconditions, finalizers and owners, with one field manager. */
export class ObjectStore {
  private readonly byResource = new Map<string, Map<string, KubeObject>>();
  private readonly applied = new Map<string, unknown>();
  private readonly clock: Clock;
  private readonly newId: () => string;
  private version = 0;
  /** Judges the next write, and not what follows from it. */
  private admit: Admit | undefined;

  constructor(clock: Clock, newId: () => string) {
    this.clock = clock;
    this.newId = newId;
  }

  /** A copy whose writes change nothing here. */
  fork(): ObjectStore {
    const fork = new ObjectStore(this.clock, this.newId);
    for (const [plural, shelf] of this.byResource) fork.byResource.set(plural, new Map(shelf));
    for (const [uid, manifest] of this.applied) fork.applied.set(uid, manifest);
    fork.version = this.version;
    return fork;
  }

  /** Puts back what a fork has, as a restore of etcd does. */
  revertTo(backup: ObjectStore): void {
    this.byResource.clear();
    for (const [plural, shelf] of backup.fork().byResource) this.byResource.set(plural, shelf);
    for (const [uid, manifest] of backup.applied) this.applied.set(uid, manifest);
  }

  /** Does one write, if `admit` does not throw. */
  admitting<T>(admit: Admit, write: (store: ObjectStore) => T): T {
    this.admit = admit;
    try {
      return write(this);
    } finally {
      this.admit = undefined;
    }
  }

  /** The stored object itself, to look at and not to change. */
  peek(resource: Resource, ref: ObjectRef): KubeObject | undefined {
    return this.shelf(resource).get(refText(ref));
  }

  peekAll(resource: Resource): KubeObject[] {
    return [...this.shelf(resource).values()];
  }

  get(resource: Resource, ref: ObjectRef): KubeObject | undefined {
    const object = this.peek(resource, ref);
    return object && copy(object);
  }

  list(resource: Resource, { namespace, labelSelector = '*', fieldSelector }: ListOptions = {}): KubeObject[] {
    const matches = matcherOf(labelSelector);
    return [...this.shelf(resource).values()]
      .filter(
        ({ metadata }) =>
          (namespace ?? metadata.namespace) === metadata.namespace &&
          matches({ name: '', labels: metadata.labels ?? {} }),
      )
      .filter((object) => !fieldSelector || matchesFields(object, fieldSelector))
      .sort((a, b) => (refText(a.metadata) < refText(b.metadata) ? -1 : 1))
      .map(copy);
  }

  create(resource: Resource, manifest: Manifest): KubeObject {
    const { namespace, generateName } = manifest.metadata;
    const name = manifest.metadata.name ?? `${String(generateName)}${this.newId().slice(-5)}`;
    if (namespace !== undefined && !this.peek(NAMESPACE, { name: namespace }))
      throw new Refused(404, `namespaces "${namespace}" not found`);
    const creationTimestamp = new Date(this.clock.now()).toISOString().replace(/\.\d+/, '');
    const metadata = {
      ...manifest.metadata,
      name,
      uid: this.newId(),
      resourceVersion: '',
      generation: 1,
      creationTimestamp,
    };
    const object = normalized(
      resource,
      copy({ ...manifest, apiVersion: resource.apiVersion, kind: resource.kind, metadata }),
    );
    validate(resource, object);
    this.judge(object, undefined);
    if (this.peek(resource, { namespace, name })) throw new Refused(409, `${resource.plural} "${name}" already exists`);
    const saved = this.save(resource, object);
    if (this.isOrphan(saved)) this.delete(resource, saved.metadata);
    return saved;
  }

  /** The garbage collector also takes what is written for a role that has gone. */
  private isOrphan({ metadata: { ownerReferences: owners = [] } }: KubeObject): boolean {
    return owners.length > 0 && owners.every(({ kind, uid }) => kind === CLUSTER_ROLE.kind && !this.has(uid));
  }

  apply(resource: Resource, manifest: Manifest & { metadata: ObjectRef }): KubeObject {
    const stored = this.peek(resource, manifest.metadata);
    if (!stored && manifest.metadata.uid) throw new Refused(409, 'uid mismatch: no existing object was found');
    const own = copy({ ...manifest, metadata: { ...manifest.metadata, uid: undefined, resourceVersion: undefined } });
    const object = stored
      ? this.patch(
          resource,
          manifest.metadata,
          merged(dropped(this.applied.get(stored.metadata.uid), own), copy(manifest)) as Tree,
        )
      : this.create(resource, manifest);
    this.applied.set(object.metadata.uid, own);
    return object;
  }

  patch(resource: Resource, ref: ObjectRef, patch: object): KubeObject {
    const stored = this.peek(resource, ref);
    if (!stored) throw new Refused(404, `${resource.plural} "${ref.name}" not found`);
    const next = normalized(resource, merged(stored, copy(patch)) as KubeObject);
    const differs = (key: string): boolean => !isDeepStrictEqual(next[key], stored[key]);
    if (
      next.metadata.resourceVersion !== stored.metadata.resourceVersion ||
      next.metadata.uid !== stored.metadata.uid
    ) {
      throw new Refused(409, 'the object has been modified');
    }
    if (
      differs('type') ||
      differs('roleRef') ||
      (stored.immutable === true && (differs('data') || differs('immutable')))
    )
      throw new Refused(422, 'field is immutable');
    const { deletionTimestamp, finalizers = [] } = stored.metadata;
    if (deletionTimestamp && next.metadata.finalizers?.some((finalizer) => !finalizers.includes(finalizer)))
      throw new Refused(422, 'no new finalizers can be added if the object is being deleted');
    this.judge(next, stored);
    if (isDeepStrictEqual(next, stored)) return copy(stored);
    validate(resource, next);
    const generation = (stored.metadata.generation ?? 0) + (differs('spec') ? 1 : 0);
    const saved = this.save(resource, { ...next, metadata: { ...next.metadata, generation } });
    if (saved.metadata.deletionTimestamp ?? this.isOrphan(saved)) this.delete(resource, saved.metadata);
    return saved;
  }

  delete(resource: Resource, ref: ObjectRef & { uid?: string; resourceVersion?: string | undefined }): void {
    const stored = this.peek(resource, ref);
    if (!stored || (ref.uid ?? stored.metadata.uid) !== stored.metadata.uid) return;
    if ((ref.resourceVersion ?? stored.metadata.resourceVersion) !== stored.metadata.resourceVersion)
      throw new Refused(409, 'the object has been modified');
    this.judge(undefined, stored);
    if (stored.metadata.finalizers?.length) {
      const deletionTimestamp = stored.metadata.deletionTimestamp ?? new Date(this.clock.now()).toISOString();
      if (!stored.metadata.deletionTimestamp)
        this.save(resource, { ...stored, metadata: { ...stored.metadata, deletionTimestamp } });
      return;
    }
    this.shelf(resource).delete(refText(ref));
    for (const [plural, shelf] of this.byResource) {
      for (const { metadata } of [...shelf.values()]) {
        const inside = resource.plural === NAMESPACE.plural && metadata.namespace === ref.name;
        const owners = metadata.ownerReferences ?? [];
        if (
          inside ||
          (owners.some(({ uid }) => uid === stored.metadata.uid) && !owners.some(({ uid }) => this.has(uid)))
        )
          this.delete({ ...resource, plural }, metadata);
      }
    }
  }

  private judge(object: KubeObject | undefined, oldObject: KubeObject | undefined): void {
    const { admit } = this;
    this.admit = undefined;
    admit?.(object, oldObject);
  }

  private has(uid: string): boolean {
    return [...this.byResource.values()].some((shelf) =>
      [...shelf.values()].some(({ metadata }) => metadata.uid === uid),
    );
  }

  private shelf({ plural }: Resource): Map<string, KubeObject> {
    const shelf = this.byResource.get(plural) ?? new Map<string, KubeObject>();
    this.byResource.set(plural, shelf);
    return shelf;
  }

  private save(resource: Resource, object: KubeObject): KubeObject {
    const stored = { ...object, metadata: { ...object.metadata, resourceVersion: String(++this.version) } };
    this.shelf(resource).set(refText(object.metadata), stored);
    return copy(stored);
  }
}
