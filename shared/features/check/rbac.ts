import { keylessOf } from '../../core/members/federation.ts';
import { Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { loadState } from '../../core/members/states.ts';
import { currentOf, newEntry } from '../../core/store/entry.ts';
import { neededPermissions } from '../../core/wanted/rights.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { permission, SECRET, type Permission } from '../../model/kube.ts';
import { type Labels, loginSecretName, nameSchema } from '../../model/names.ts';
import { EXTERNAL_MARK } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { accessObjects, fixedPermissions } from '../clusters/access-objects.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import { identityJob, type KeylessIdentity } from './trust.ts';

export const AUDIT_PERMISSIONS: readonly Permission[] = [permission(SECRET, ['list'])];

export interface RbacOptions {
  cluster: string;
  minimal?: boolean | undefined;
  /** With `minimal`: add what `audit` needs. */
  audit?: boolean | undefined;
  /** For a cluster that is still to be added: the labels that it will have. */
  labels?: Labels | undefined;
  /** Omitted: the configuration in force. */
  document?: unknown;
  /** Who a keyless cluster is to let in. Omitted: whoever asks. */
  identify?: (() => Promise<KeylessIdentity>) | undefined;
}

/** The fleet once `clusters add` has added this cluster. */
function withNewcomer(
  { config, applied, membership }: Inventory,
  deployment: string,
  name: string,
  labels: Labels,
): Inventory {
  const entry = { ...newEntry(name), labels };
  currentOf(entry).login = { secret: loginSecretName(deployment, name), since: 0, own: true };
  const entries = [...(membership.entries ?? []).filter((other) => other.name !== name), entry];
  return new Inventory(config, applied, { ...membership, entries });
}

/** The access objects as manifests, for those who apply them by other means. Reads only. */
export async function rbac(deps: EngineDeps, options: RbacOptions): Promise<{ manifests: object[]; warning?: string }> {
  const { cluster: name, labels = {} } = options;
  checkValid(nameSchema, name);
  checkLabels(labels);
  const present = await inventoryUnder(deps, options.document);
  const inFleet = present.clusters.has(name);
  if (inFleet && Object.keys(labels).length > 0)
    throw new InputError(`"${name}" is in the fleet, with labels of its own. Leave --label out.`);
  const inventory = inFleet ? present : withNewcomer(present, deps.deployment.name, name, labels);
  const permissions = options.minimal
    ? [
        ...neededPermissions(deps, inventory, name, await loadState(deps, name)),
        ...(options.audit ? AUDIT_PERMISSIONS : []),
      ]
    : fixedPermissions(deps.deployment, deps.kinds);
  const cluster = present.clusters.get(name);
  const identify = options.identify ?? (() => identityJob.run({ deps, actor: '' }, options));
  const identity = cluster && keylessOf(cluster) && (await identify());
  const user = identity && identity.userPrefix + identity.subject;
  const manifests = accessObjects(deps.deployment, permissions, user).map(
    ({ resource: { apiVersion, kind }, manifest }) => ({
      apiVersion,
      kind,
      ...manifest,
      metadata: { ...manifest.metadata, annotations: { [EXTERNAL_MARK]: 'true' } },
    }),
  );
  if (identity && !identity.shared && !options.identify) {
    const functions =
      'Deployed functions have a role of their own: add --remote to bind that, or set roleArn so that all share one.';
    return { manifests, warning: `this binds your own identity, ${identity.subject}. ${functions}` };
  }
  if (inFleet) return { manifests };
  const others = present.clusters.size > 0 ? ` ${suggest(name, [...present.clusters.keys()])}` : '';
  const next = `If it is new, apply these and then run \`tokenwheel clusters add ${name}\`.`;
  return { manifests, warning: `"${name}" is not in the fleet.${others} ${next}` };
}
