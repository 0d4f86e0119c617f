// Bringing the access objects in a cluster to what they should be. Nothing here reaches AWS, so `join` can use it too.
import pMap, { pMapSkip } from 'p-map';
import * as z from 'zod';
import { poll } from '../../lib/retry.ts';
import {
  accessRoleName,
  holderOf,
  homeNamespace,
  isOwnRole,
  type Mode,
  placeRoleName,
  type Subject,
} from '../../model/access.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { InputError, isRefused, LacksRight, Refused } from '../../model/errors.ts';
import { type Grant, grantIn, placeBinding, placesIn, POLICY, POLICY_BINDING } from '../../model/grant.ts';
import {
  CLUSTER_ROLE,
  type KubeObject,
  NAMESPACE,
  type OwnerReference,
  ownerReferenceTo,
  type Resource,
  ROLE,
  ROLE_BINDING,
} from '../../model/kube.ts';
import { helperLabels, MARK, ownerSelector } from '../../model/marks.ts';
import type { Labels } from '../../model/names.ts';
import { phrasesOf } from '../../model/right-phrases.ts';
import { beyond, distinct, isGlob, type Right } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { type AccessObject, accessObjects, type AccessObjects } from './access-objects.ts';
import { ANY_EDITION, canaryName } from './policy.ts';

const AT_ONCE = { concurrency: 8 };
const UNTIL_IT_COUNTS = { every: SECOND / 10, within: 30 * SECOND };
/** Each API server behind one address learns of a policy by itself. */
const REFUSALS_IN_A_ROW = 3;

/** No object has this version, so an apply that names it can only create. */
const ABSENT = '1';

const rulesSchema = z
  .array(z.object({ verbs: z.array(z.string()), resourceNames: z.array(z.string()).optional() }))
  .nullish();

export type Installer = Pick<EngineDeps, 'deployment' | 'clock' | 'kinds'>;

export interface Order {
  subject: Subject;
  /** Omitted: `full`. */
  rights?: Right[] | undefined;
  /** Take away no right that is there. */
  widenOnly?: boolean | undefined;
  /** `settings.labels`. */
  labels: Labels;
  /** Of the token that is to be minted, if one is. */
  generation?: string | undefined;
}

export interface Installed {
  /** The roles were applied by someone else, from `rbac`, and were left as they are. */
  external: boolean;
  mode: Mode;
  /** Omitted: it had none. */
  before?: Mode | undefined;
  /** Under `minimal`: the difference. */
  granted: string[];
  withdrawn: string[];
}

class Installation {
  private readonly kube: Kube;
  private readonly installer: Installer;
  private readonly order: Order;
  private readonly labels: Labels;
  private readonly name: string;
  /** By kind: the versions of the objects that the login depends on. */
  private readonly versions = new Map<string, string>();

  constructor(kube: Kube, installer: Installer, order: Order) {
    this.kube = kube;
    this.installer = installer;
    this.order = order;
    this.labels = helperLabels(installer.deployment, 'access', order.labels);
    this.name = accessRoleName(installer.deployment, holderOf(order.subject));
  }

  async run(onChange: () => void): Promise<Installed> {
    const { kube, installer, order, name } = this;
    const [role, policy] = await Promise.all([
      kube.get(CLUSTER_ROLE, { name }),
      this.readPolicy(),
      this.readVersions(),
    ]);
    const stored = role && grantIn(policy);
    const held = role && bindsAnyRole(role) ? undefined : stored?.rights;
    const before = role && (held ? 'minimal' : 'full');
    if (role && !isOwnRole(role, installer.deployment)) {
      if (stored) await this.awaitPolicy(stored, ANY_EDITION).catch(unlessForbidden);
      if (stored) await this.takeUp(stored, await this.placeRoles(stored)).catch(unlessForbidden);
      return { external: true, mode: before ?? 'full', before, granted: [], withdrawn: [] };
    }
    const rights = order.rights && distinct([...order.rights, ...((order.widenOnly && held) || [])]);
    const objects = accessObjects(installer, order.subject, rights);
    // Under `minimal` it gets its rules last: they count on the policy, and on the other roles.
    const root = await this.applyRole(objects.role, rights ? role?.rules : objects.role.manifest.rules);
    onChange();
    const owner = [ownerReferenceTo(CLUSTER_ROLE, root)];
    const inert: KubeObject[] = [];
    const [home, ...others] = objects.inert;
    if (home) inert.push(await this.apply(home, owner));
    const applyAll = (some: readonly AccessObject[]): Promise<KubeObject[]> =>
      pMap(some, (object) => this.apply(object, owner), AT_ONCE);
    const grant = rights && { subject: order.subject, rights };
    inert.push(...(await applyAll(grant ? others : [...others, ...objects.bindings])).slice(0, others.length));
    if (grant) await this.guard(grant, objects, policy, [root, ...inert]).then(() => applyAll(objects.bindings));
    if (grant) await this.takeUp(grant, inert).then(() => this.applyRole(objects.role, objects.role.manifest.rules));
    if (grant ?? policy) await this.prune(inert, grant ? undefined : policy);
    return {
      external: false,
      mode: rights ? 'minimal' : 'full',
      before,
      granted: phrasesOf(
        beyond(held ?? [], rights ?? []).filter(
          ({ namespace }) => held ?? namespace !== homeNamespace(installer.deployment, holderOf(order.subject)),
        ),
      ),
      withdrawn: phrasesOf(rights && held ? beyond(rights, held) : []),
    };
  }

  private async readPolicy(): Promise<KubeObject | undefined> {
    const { kube, name } = this;
    if (!this.order.rights) return kube.get(POLICY, { name }).catch(unlessForbidden);
    // Only a list tells a kind that is not served from an object that is not there.
    const [policy] = await kube.list(POLICY, { fieldSelector: `metadata.name=${name}` }).catch((error: unknown) => {
      if (!isRefused(error, 404)) throw error;
      throw new InputError(
        '`rights: minimal` needs ValidatingAdmissionPolicy, which came with Kubernetes 1.30, and this cluster does not serve it. Upgrade the cluster, or set `rights: full`. Nothing was changed.',
      );
    });
    return policy;
  }

  /** A write that lands late may name a role that has gone since. The garbage collector would then end its successor's login. */
  private async readVersions(): Promise<void> {
    const { inert, bindings } = accessObjects(this.installer, this.order.subject, undefined);
    const read = async ({ resource, manifest }: AccessObject): Promise<void> => {
      const found = await this.kube.get(resource, manifest.metadata);
      this.versions.set(resource.kind, found?.metadata.resourceVersion ?? ABSENT);
    };
    await Promise.all([...inert, ...bindings].map((object) => read(object).catch(unlessForbidden)));
  }

  private applyRole({ resource, manifest }: AccessObject, rules: unknown): Promise<KubeObject> {
    const { generation } = this.order;
    // A deletion that is on its way carries the role's resourceVersion, so this makes it fail.
    const annotations = generation && { [MARK.generation]: generation };
    return this.kube.apply(resource, { rules, metadata: { ...manifest.metadata, labels: this.labels, annotations } });
  }

  private async apply({ resource, manifest }: AccessObject, ownerReferences: OwnerReference[]): Promise<KubeObject> {
    const resourceVersion = this.versions.get(resource.kind);
    const metadata = { ...manifest.metadata, labels: this.labels, ownerReferences, resourceVersion };
    const applied = await this.kube.apply(resource, { ...manifest, metadata });
    if (!applied.metadata.deletionTimestamp) return applied;
    throw new Refused(
      403,
      `the ${resource.kind} ${metadata.name} is still being terminated. See what holds it up, then try again.`,
    );
  }

  /** One that an earlier role left is about to be collected, whatever is applied to it now. */
  private async applyAnew(
    object: AccessObject,
    found: KubeObject | undefined,
    owners: OwnerReference[],
  ): Promise<KubeObject> {
    const isLeftOver = found?.metadata.ownerReferences?.some(({ uid }) => uid === owners[0]?.uid) !== true;
    if (found && isLeftOver) await this.kube.delete(object.resource, found.metadata);
    return this.apply(object, owners);
  }

  /** Every role owns the policy, so that it is the last to go. */
  private async guard(
    grant: Grant,
    { guard }: AccessObjects,
    found: KubeObject | undefined,
    guarded: readonly KubeObject[],
  ): Promise<void> {
    if (!guard) return;
    const { kube, name } = this;
    const owners = guarded
      .filter(({ metadata }) => metadata.namespace === undefined)
      .map((object) => ownerReferenceTo(object.kind === NAMESPACE.kind ? NAMESPACE : CLUSTER_ROLE, object));
    const [policy, binding] = await Promise.all([
      this.applyAnew(guard.policy, found, owners),
      kube.get(POLICY_BINDING, { name }),
    ]);
    await this.applyAnew(guard.binding, binding, [ownerReferenceTo(POLICY, policy)]);
    await this.awaitPolicy(grant, guard.edition);
  }

  private async awaitPolicy(grant: Grant, edition: string): Promise<void> {
    const { kube, name, labels } = this;
    const { deployment, clock } = this.installer;
    const isCanaryRefused = (): Promise<boolean> =>
      kube
        .dryRun()
        .create(CLUSTER_ROLE, { metadata: { name: canaryName(deployment, grant), labels } })
        .then(
          () => false,
          (error: unknown) => {
            if (!isRefused(error, 403, 422) || (error instanceof LacksRight && !error.byPolicy)) throw error;
            return error.message.includes(edition);
          },
        );
    const counts = await poll(clock, UNTIL_IT_COUNTS, async () => {
      for (let refusals = 0; refusals < REFUSALS_IN_A_ROW; refusals++) if (!(await isCanaryRefused())) return undefined;
      return true;
    });
    if (counts) return;
    throw new Error(
      `the ValidatingAdmissionPolicy ${name} does not count after ${formatDuration(UNTIL_IT_COUNTS.within)}, so this went no further. Check that its binding is there, and that the API server runs the admission plugin ValidatingAdmissionPolicy. Then try again.`,
    );
  }

  private async placeRoles(grant: Grant): Promise<KubeObject[]> {
    const { deployment } = this.installer;
    const names = placesIn(deployment, grant).map((place) => placeRoleName(deployment, holderOf(grant.subject), place));
    return pMap(names, async (name) => (await this.kube.get(CLUSTER_ROLE, { name })) ?? pMapSkip, AT_ONCE);
  }

  /** A pass does this too, for a glob and for a namespace that comes later. Doing it now lets `plan` look there at once. */
  private async takeUp(grant: Grant, roles: readonly KubeObject[]): Promise<void> {
    const { deployment } = this.installer;
    const bind = async (place: string): Promise<void> => {
      const name = placeRoleName(deployment, holderOf(grant.subject), place);
      const role = roles.find(({ metadata }) => metadata.name === name);
      if (!role || isGlob(place)) return;
      await this.kube.apply(ROLE_BINDING, placeBinding(role, place, grant.subject, this.labels)).catch((error) => {
        if (!isRefused(error, 404) && !(isRefused(error, 403) && /being terminated/.test(error.message))) throw error;
      });
    };
    await pMap(placesIn(deployment, grant), bind, AT_ONCE);
  }

  /** Deletes the roles that are no longer needed, and then the policy, if that is given. */
  private async prune(kept: readonly KubeObject[], policy: KubeObject | undefined): Promise<void> {
    const { kube, name } = this;
    const { deployment } = this.installer;
    const home = policy ? undefined : homeNamespace(deployment, holderOf(this.order.subject));
    const isSpare = ({ metadata }: KubeObject): boolean =>
      metadata.namespace === undefined
        ? metadata.name.startsWith(`${name}:`) && !kept.some((other) => other.metadata.uid === metadata.uid)
        : metadata.namespace !== home;
    const clear = async (resource: Resource): Promise<void> => {
      const selector =
        resource === CLUSTER_ROLE
          ? { labelSelector: ownerSelector(deployment) }
          : { fieldSelector: `metadata.name=${name}` };
      const spare = (await kube.list(resource, selector)).filter(isSpare);
      await pMap(spare, ({ metadata }) => kube.delete(resource, metadata), AT_ONCE);
    };
    await Promise.all([CLUSTER_ROLE, ROLE, ROLE_BINDING].map(clear));
    if (policy) await kube.delete(POLICY, policy.metadata);
  }
}

/** Only the full role does. */
function bindsAnyRole(role: KubeObject): boolean {
  const rules = rulesSchema.parse(role.rules) ?? [];
  return rules.some(({ verbs, resourceNames }) => verbs.includes('bind') && !resourceNames);
}

/** Whoever may not read policies has made none. */
function unlessForbidden(error: unknown): undefined {
  if (!isRefused(error, 403)) throw error;
}

/** `kube` is an administrator's. Safe to repeat. It changes no role that is in someone else's charge. */
export function install(kube: Kube, installer: Installer, order: Order, onChange: () => void): Promise<Installed> {
  return new Installation(kube, installer, order).run(onChange);
}
