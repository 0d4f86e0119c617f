import { isRefused, Refused } from '../../model/errors.ts';
import {
  kubeObjectSchema,
  refText,
  SECRET,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  type Resource,
} from '../../model/kube.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { masked } from './masked.ts';

// A server forgets a dry run at once, but a later write may depend on it. So what was "written" is kept here.

type Tree = Record<string, unknown>;

/** What one step did to one object. */
export interface Touch {
  resource: Resource;
  before: KubeObject | undefined;
  after: KubeObject | undefined;
  /** It was deleted, whether or not it was then made anew. */
  deleted: boolean;
}
export type Journal = Map<string, Touch>;

interface Written {
  object: KubeObject | undefined;
  /** All the changes so far to an object that the server has. Omitted: it does not have this one. */
  patch?: Tree;
}

export function isTree(value: unknown): value is Tree {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A JSON merge patch. With `keepNulls`, the result is itself a patch that does both. */
function merged(target: unknown, patch: object, keepNulls: boolean): Tree {
  const result = new Map(Object.entries(isTree(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null && !keepNulls) result.delete(key);
    else if (value !== undefined) result.set(key, isTree(value) ? merged(result.get(key), value, keepNulls) : value);
  }
  return Object.fromEntries(result);
}

function keyOf({ plural }: Resource, { namespace, name = '' }: Partial<ObjectRef> | Manifest['metadata']): string {
  return `${plural} ${refText({ namespace, name })}`;
}

/** One cluster as it would be after the writes tried so far. A list shows it as it is, with what would be created if it selects nothing. */
export class DryCluster {
  private readonly read = new Map<string, KubeObject>();
  private readonly written = new Map<string, Written>();
  private readonly turns = new Map<string, Promise<unknown>>();

  /** A `Kube` that stores nothing, and notes in the journal what it would have stored. */
  over(real: Kube, journal: Journal = new Map(), { mask = false } = {}): Kube {
    const server = mask ? masked(real.dryRun(), (ref) => this.read.get(keyOf(SECRET, ref))) : real.dryRun();
    const write = <T extends Written>(
      resource: Resource,
      key: string,
      attempt: () => Promise<[before: KubeObject | undefined, T]>,
    ): Promise<T['object']> =>
      this.inTurn(key, async () => {
        const [before, outcome] = await attempt();
        const touch = journal.get(key) ?? { resource, before, deleted: false };
        journal.set(key, { ...touch, after: outcome.object, deleted: touch.deleted || !outcome.object });
        this.written.set(key, outcome);
        return outcome.object;
      });
    const change = (
      resource: Resource,
      ref: ObjectRef,
      body: object,
      send: () => Promise<KubeObject>,
    ): Promise<KubeObject> =>
      write(resource, keyOf(resource, ref), async () => {
        const before = await this.lastSeen(server, resource, ref);
        return [before, await this.change(server, resource, ref, before, body, send)];
      });

    const kube: Kube = {
      ...server,
      get: (resource, ref) => this.get(server, resource, ref),
      list: async (resource, options) => {
        const objects = await server.list(resource, options);
        for (const object of objects) this.read.set(keyOf(resource, object.metadata), object);
        return (options?.labelSelector ?? options?.fieldSelector)
          ? objects
          : [...objects, ...this.created(resource, options?.namespace)];
      },
      create: (resource, manifest) =>
        write(resource, keyOf(resource, manifest.metadata), async () => [
          undefined,
          { object: await this.create(server, resource, manifest) },
        ]),
      apply: (resource, manifest) =>
        change(resource, manifest.metadata, manifest, () => server.apply(resource, manifest)),
      patch: (resource, ref, patch, subresource) =>
        subresource
          ? server.patch(resource, ref, patch, subresource)
          : change(resource, ref, patch, () => server.patch(resource, ref, patch)),
      delete: (resource, ref, resourceVersion) =>
        write(resource, keyOf(resource, ref), async () => {
          const [before, earlier] = [
            await this.lastSeen(server, resource, ref),
            this.written.get(keyOf(resource, ref)),
          ];
          if (!earlier || earlier.patch) await server.delete(resource, ref, resourceVersion);
          return [before, { object: undefined }];
        }),
      // A review changes nothing, but a subresource such as `token` would really mint.
      ask: (resource, body, on) =>
        on
          ? Promise.reject(new Error(`a plan never asks for ${resource.plural}/${on.subresource}`))
          : server.ask(resource, body),
      dryRun: () => kube,
    };
    return kube;
  }

  private created({ plural }: Resource, namespace: string | undefined): KubeObject[] {
    return [...this.written].flatMap(([key, { object }]) =>
      object &&
      key.startsWith(`${plural} `) &&
      !this.read.has(key) &&
      (namespace ?? object.metadata.namespace) === object.metadata.namespace
        ? [object]
        : [],
    );
  }

  /** Steps are tried side by side, and two may write the same account. */
  private inTurn<T>(key: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.turns.get(key) ?? Promise.resolve()).then(work, work);
    this.turns.set(key, turn);
    return turn;
  }

  private async get(server: Kube, resource: Resource, ref: ObjectRef): Promise<KubeObject | undefined> {
    const key = keyOf(resource, ref);
    if (this.written.has(key)) return this.written.get(key)?.object;
    const object = await server.get(resource, ref);
    if (object) this.read.set(key, object);
    return object;
  }

  /** Without a call where it can, since a minimal role may list some objects and not get them. */
  private async lastSeen(server: Kube, resource: Resource, ref: ObjectRef): Promise<KubeObject | undefined> {
    const key = keyOf(resource, ref);
    return (this.written.has(key) ? undefined : this.read.get(key)) ?? this.get(server, resource, ref);
  }

  private async create(server: Kube, resource: Resource, manifest: Manifest): Promise<KubeObject> {
    const earlier = this.written.get(keyOf(resource, manifest.metadata));
    if (earlier?.object) throw new Refused(409, `${resource.plural} "${earlier.object.metadata.name}" already exists`);
    return server.create(resource, manifest).catch((error: unknown) => {
      // The server still has what this replaces. It looks for a conflict last, so all else has been accepted.
      if (!earlier || !isRefused(error, 409)) throw error;
      return kubeObjectSchema.parse(merged({ metadata: { uid: '', resourceVersion: '' } }, manifest, false));
    });
  }

  private async change(
    server: Kube,
    resource: Resource,
    ref: ObjectRef,
    before: KubeObject | undefined,
    body: object,
    send: () => Promise<KubeObject>,
  ): Promise<Written & { object: KubeObject }> {
    const earlier = this.written.get(keyOf(resource, ref));
    if (!before) return { object: await send() };
    if (earlier && !earlier.patch) return { object: kubeObjectSchema.parse(merged(before, body, false)) };
    // A second write goes with the first, so that admission judges the object as it would really be.
    const patch = merged(earlier?.patch, body, true);
    const object = await (earlier ? server.patch(resource, ref, patch) : send());
    // The next write is conditional on the version that the server still has.
    const metadata = { ...object.metadata, resourceVersion: before.metadata.resourceVersion };
    return { object: { ...object, metadata }, patch };
  }
}
