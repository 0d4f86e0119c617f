// `rbac`: the access objects as manifests, for those who apply them by other means. Reads only.
import pMap from 'p-map';
import type { Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { EXTERNAL_MARK, holderOf } from '../../model/access.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { permission, SECRET } from '../../model/kube.ts';
import { type Labels, nameSchema } from '../../model/names.ts';
import { distinct, rightsOf } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { identityJob } from '../check/trust.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import { CLUSTERS_AT_ONCE } from '../commands/visit.ts';
import { type AccessObject, accessObjects } from './access-objects.ts';
import { type Identifier, subjectFor } from './subject.ts';
import { rightsFor, withMember } from './wanted.ts';

/** Argo CD applies a lower wave sooner, and prunes it later. */
const FIRST_IN_LAST_OUT = { 'argocd.argoproj.io/sync-wave': '-1' };

export interface RbacOptions {
  /** Whatever `settings.rights` says. */
  minimal?: boolean | undefined;
  /** Under `minimal`: add what `audit` needs. */
  audit?: boolean | undefined;
  /** Omitted: the configuration in force. */
  document?: unknown;
  /** Omitted: a keyless cluster is to let in whoever asks. */
  identifier?: Identifier | undefined;
}

export interface Manifests {
  manifests: object[];
  warning?: string | undefined;
}

function manifestOf({ resource: { apiVersion, kind }, manifest }: AccessObject, annotations: Labels = {}): object {
  const metadata = { ...manifest.metadata, annotations: { [EXTERNAL_MARK]: 'true', ...annotations } };
  return { apiVersion, kind, ...manifest, metadata };
}

async function manifestsFor(
  deps: EngineDeps,
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  name: string,
  { document, audit, ...options }: RbacOptions,
): Promise<Manifests> {
  const minimal = options.minimal === true || inventory.config.settings.rights === 'minimal';
  const identifier = options.identifier ?? {
    identify: (cluster) => identityJob.run({ deps, actor: '' }, { cluster, document }),
    remote: false,
  };
  const { subject, warning } = await subjectFor(
    deps,
    inventory.clusters.get(name),
    minimal || states.get(name)?.record?.holder !== undefined,
    identifier,
  );
  const extra = rightsOf(audit ? [permission(SECRET, ['list'])] : []);
  const rights = minimal
    ? distinct([...rightsFor(deps, inventory, states, { name, holder: holderOf(subject) }), ...extra])
    : undefined;
  const { guard, role, inert, bindings } = accessObjects(deps, subject, rights);
  const manifests = [
    ...(guard ? [guard.policy, guard.binding] : []).map((object) => manifestOf(object, FIRST_IN_LAST_OUT)),
    ...[role, ...inert, ...bindings].map((object) => manifestOf(object)),
  ];
  return { manifests, warning };
}

/** `labels`: those that a cluster which is still to be added will have. */
export async function rbac(
  deps: EngineDeps,
  { cluster: name, labels = {}, ...options }: RbacOptions & { cluster: string; labels?: Labels | undefined },
): Promise<Manifests> {
  checkValid(nameSchema, name);
  checkLabels(labels);
  const present = await inventoryUnder(deps, options.document);
  const states = await loadAllStates(deps, present);
  if (present.clusters.has(name)) {
    if (Object.keys(labels).length === 0) return manifestsFor(deps, present, states, name, options);
    throw new InputError(`"${name}" is in the fleet, with labels of its own. Leave --label out.`);
  }
  const { manifests } = await manifestsFor(deps, withMember(present, name, labels), states, name, options);
  const others = present.clusters.size > 0 ? ` ${suggest(name, [...present.clusters.keys()])}` : '';
  const next = `If it is new, apply these and then run \`tokenwheel clusters add ${name}\`.`;
  return { manifests, warning: `"${name}" is not in the fleet.${others} ${next}` };
}

export async function rbacOfFleet(
  deps: EngineDeps,
  options: RbacOptions,
): Promise<(Manifests & { cluster: string })[]> {
  const inventory = await inventoryUnder(deps, options.document);
  // Whoever syncs the files would prune the roles of every cluster that is left out.
  if (!inventory.complete)
    throw new InputError('not all clusters are known yet, so no file was written. Run `tokenwheel run` first.');
  const states = await loadAllStates(deps, inventory);
  return pMap(
    [...inventory.clusters.keys()].sort(),
    async (cluster) => ({ cluster, ...(await manifestsFor(deps, inventory, states, cluster, options)) }),
    { concurrency: CLUSTERS_AT_ONCE },
  );
}
