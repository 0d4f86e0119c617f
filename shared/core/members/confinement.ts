// Working under `rights: minimal`: reading what a cluster has granted, and taking it up in each namespace when first needed.
import { matchesGlob } from '../../lib/glob.ts';
import { withRetries } from '../../lib/retry.ts';
import { accessRoleName, type Holder } from '../../model/access.ts';
import type { Cluster } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { isRefused, LacksRight, NotTried, Pending, type Refused } from '../../model/errors.ts';
import { grantIn, placeBinding, POLICY, rolesFor, type StoredGrant } from '../../model/grant.ts';
import { CLUSTER_ROLE, NAMESPACE, permission, type Resource, ROLE_BINDING } from '../../model/kube.ts';
import { helperLabels } from '../../model/marks.ts';
import type { Labels } from '../../model/names.ts';
import { isGlob, rightsOf } from '../../model/rights.ts';
import type { Confinement } from '../../ports/connector.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';

/** The authorizer hears of a new binding through a watch. */
const UNTIL_BOUND = 5 * SECOND;
const FIRST_PAUSE = 10;
/** A stored reason is cut short, and the advice must fit behind this. */
const LONGEST_REFUSAL = 400;

export const NOT_TAKEN_UP = 'tokenwheel takes up its rights';

/** When the login bound itself in a namespace, if it did just now; or the answer that there is no such namespace. */
type Uptake = { at?: number; absent?: Refused };

/** How to give tokenwheel a right that it lacks in this cluster. */
export function grantAdvice({ name, managed, keyless, origin }: Cluster, grant?: StoredGrant): string {
  const [add, rbac] = [`\`tokenwheel clusters add ${name}\``, `\`tokenwheel rbac ${name} --minimal\``];
  if (grant) return grant.external ? `Apply what ${rbac} prints.` : `Run ${add}, with an administrator's --context.`;
  if (keyless) return `Apply what \`tokenwheel rbac ${name}\` prints.`;
  if (managed) return `Run ${add} again or, if you apply its roles yourself, apply ${rbac}.`;
  return `Grant its identity the roles that ${rbac} prints${origin === 'configured' ? '' : `, or run ${add}`}.`;
}

export class ConfinedLogin implements Confinement {
  readonly holder: Holder | undefined;
  readonly kube: Kube;
  readonly bare: Kube;
  wasRefused = false;
  private stored: Promise<StoredGrant | undefined> | undefined;
  private readonly deps: EngineDeps;
  private readonly cluster: Cluster;
  private readonly labels: Labels;

  /** `holder`: undefined for an identity that is not tokenwheel's own. */
  constructor(deps: EngineDeps, kube: Kube, cluster: Cluster, holder: Holder | undefined, labels: Labels) {
    this.deps = deps;
    this.cluster = cluster;
    this.holder = holder;
    this.labels = helperLabels(deps.deployment, 'access', labels);
    this.bare = kube;
    this.kube = this.over(kube);
  }

  grant(expected: boolean = true): Promise<StoredGrant | undefined> {
    const { holder, bare } = this;
    if (!holder || (!expected && !this.stored)) return Promise.resolve(undefined);
    return (this.stored ??= bare
      .get(POLICY, { name: accessRoleName(this.deps.deployment, holder) })
      .then(grantIn, (error: unknown) => {
        if (!isRefused(error, 403)) throw error;
        return undefined;
      }));
  }

  async namespacesToList(resource: Resource, { rights }: StoredGrant): Promise<(string | undefined)[]> {
    const [{ apiGroup } = {}] = rightsOf([permission(resource, ['list'])]);
    const places = rights
      .filter((right) => right.verb === 'list' && right.resource === resource.plural && right.apiGroup === apiGroup)
      .flatMap(({ namespace, name }) => (name === undefined ? [namespace] : []));
    if (places.includes(undefined)) return [undefined];
    if (!places.some(isGlob)) return places;
    return (await this.kube.list(NAMESPACE, { bulk: true }))
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ metadata }) => metadata.name)
      .filter((name) => !places.includes(name) && places.some((place = '') => matchesGlob(place, name)))
      .concat(places.flatMap((place = '') => (isGlob(place) ? [] : place)));
  }

  private async takeUp(kube: Kube, namespace: string): Promise<Uptake> {
    const grant = await this.grant();
    const uptake: Uptake = {};
    for (const name of grant ? rolesFor(this.deps.deployment, grant, namespace) : []) {
      const role = await kube.get(CLUSTER_ROLE, { name });
      if (!role || !grant) continue;
      try {
        const made = await kube.create(ROLE_BINDING, placeBinding(role, namespace, grant.subject, this.labels));
        // A dry run stores nothing, and so gives no version.
        if (made.metadata.resourceVersion === '') throw new NotTried(`${NOT_TAKEN_UP} in ${namespace} at its next run`);
        uptake.at = this.deps.clock.now();
      } catch (error) {
        if (isRefused(error, 404)) return { absent: error };
        if (isRefused(error, 403) && /being terminated/.test(error.message))
          throw new Pending(`waiting for the namespace ${namespace} to be deleted`);
        if (!isRefused(error, 409)) throw error;
      }
    }
    return uptake;
  }

  private over(kube: Kube): Kube {
    const { clock } = this.deps;
    const uptakes = new Map<string, Promise<Uptake>>();
    const again = async <T>(namespace: string, call: () => Promise<T>, ifAbsent?: () => T): Promise<T> => {
      const uptake = uptakes.get(namespace) ?? this.takeUp(kube, namespace);
      uptakes.set(namespace, uptake);
      const { at = -Infinity, absent } = await uptake;
      if (absent && ifAbsent) return ifAbsent();
      if (absent) throw absent;
      return withRetries(clock, call, (error, failures) =>
        error instanceof LacksRight && !error.byPolicy && clock.now() < at + UNTIL_BOUND
          ? FIRST_PAUSE * 2 ** Math.min(failures, 6)
          : undefined,
      );
    };
    const within = <T>(namespace: string | undefined, call: () => Promise<T>, ifAbsent?: () => T): Promise<T> =>
      call().catch(async (first: unknown) => {
        if (!(first instanceof LacksRight)) throw first;
        const grant = await this.grant();
        const retried =
          grant && namespace && !first.byPolicy ? again(namespace, call, ifAbsent) : Promise.reject(first);
        return retried.catch((error: unknown) => {
          if (!(error instanceof LacksRight)) throw error;
          this.wasRefused = true;
          const said = error.message.slice(0, LONGEST_REFUSAL).replace(/\.?$/, '.');
          throw new LacksRight(`${said} ${grantAdvice(this.cluster, grant)}`, error.byPolicy);
        });
      });
    const nothing = (): undefined => undefined;
    return {
      ...kube,
      get: (resource, ref) => within(ref.namespace, () => kube.get(resource, ref), nothing),
      list: (resource, options) =>
        within(
          options?.namespace,
          () => kube.list(resource, options),
          () => [],
        ),
      create: (resource, manifest) => within(manifest.metadata.namespace, () => kube.create(resource, manifest)),
      apply: (resource, manifest) => within(manifest.metadata.namespace, () => kube.apply(resource, manifest)),
      patch: (...call) => within(call[1].namespace, () => kube.patch(...call)),
      delete: (...call) => within(call[1].namespace, () => kube.delete(...call), nothing),
      ask: (...call) => within(call[2]?.namespace, () => kube.ask(...call)),
      dryRun: () => this.over(kube.dryRun()),
    };
  }
}
