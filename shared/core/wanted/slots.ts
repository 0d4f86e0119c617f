import { digestBeside, isSameJson } from '../../lib/hash.ts';
import { AWS_HOST, type Cluster, type Host } from '../../model/cluster.ts';
import { reasonOf } from '../../model/errors.ts';
import { inboxSecretName } from '../../model/messages/inbox.ts';
import {
  ACCESS_CREDENTIAL,
  clusterSecretName,
  defaultMirrorName,
  loginSecretName,
  secretNameSchema,
} from '../../model/names.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import { reservedPrefixOf, teamFor } from '../../model/teams.ts';
import { render } from '../../model/template.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Source } from '../../ports/source.ts';
import type { Inventory } from '../members/inventory.ts';
import type { SlotKey, SlotRecord } from '../store/records.ts';

export interface WantedSlot extends SlotKey {
  declaration: SlotDeclaration;
  source: Source;
  spec: unknown;
  mirror: string;
  /** Changes with anything that could change what the slot should do. */
  declared: string;
  /** Why it cannot be served as it is declared. */
  problem?: string | undefined;
}

export type Context = Pick<StoreDeps, 'deployment' | 'kinds'>;

/** tokenwheel's own access renews at a quarter of what is granted, which leaves time to notice trouble. */
const ACCESS_RENEWAL_SHARE = 0.25;

/** The clusters in which a configured credential has a slot. */
export function hostsOf(inventory: Inventory, credential: string): readonly Host[] {
  const declaration = inventory.config.credentials.get(credential);
  if (!declaration) return [];
  if (declaration.picks) return inventory.picked(declaration.picks);
  return inventory.isLeaving(AWS_HOST.name) ? [] : [AWS_HOST];
}

function mirrorNameOf(context: Context, declaration: SlotDeclaration, host: Host): string {
  const template = declaration.mirror?.name;
  if (template === undefined) return defaultMirrorName(context.deployment.name, declaration.name, host.name);
  return render(template, { credential: declaration.name, cluster: host.name, labels: host.labels });
}

/** A mirror there would register a cluster, or be cleared away as an offer to join. */
function reservation({ deployment }: Context, declaration: SlotDeclaration, mirror: string): string | undefined {
  const prefix = [clusterSecretName, loginSecretName, inboxSecretName]
    .map((nameOf) => nameOf(deployment.name, ''))
    .find((start) => mirror.startsWith(start));
  return prefix && declaration.name !== ACCESS_CREDENTIAL
    ? `mirror.name: names under ${prefix} are tokenwheel's own. Choose another.`
    : undefined;
}

export function slotOf(context: Context, inventory: Inventory, declaration: SlotDeclaration, host: Host): WantedSlot {
  let mirror = defaultMirrorName(context.deployment.name, declaration.name, host.name);
  let problem: string | undefined;
  try {
    const name = mirrorNameOf(context, declaration, host);
    problem = secretNameSchema.safeParse(name).error?.issues[0]?.message ?? reservation(context, declaration, name);
    const isTeams = declaration.mirror?.name !== undefined && teamFor(inventory.config.settings, declaration.name);
    const reserved = isTeams && reservedPrefixOf(context.deployment, name);
    if (reserved) problem ??= `mirror.name: names under ${reserved} are closed to teams. Choose another.`;
    if (!problem) mirror = name;
  } catch (error) {
    problem = `mirror.name: ${reasonOf(error)}`;
  }
  const { minInterval, settle } = inventory.config.settings;
  return {
    credential: declaration.name,
    cluster: host.name,
    declaration,
    source: sourceOf(context.kinds, declaration.source.kind),
    spec: declaration.source.spec,
    mirror,
    declared: digestBeside(declaration, mirror, problem, host.publish, minInterval, settle),
    problem,
  };
}

export function accessDeclaration(context: Context, inventory: Inventory, { access }: Cluster): SlotDeclaration {
  return {
    name: ACCESS_CREDENTIAL,
    source: { kind: context.kinds.access.kind, spec: {} },
    ttl: inventory.config.settings.accessTtl,
    renewAt: { share: ACCESS_RENEWAL_SHARE },
    overlap: 0,
    mirror: { name: access.secret, field: 'kubeconfig', import: true },
  };
}

/** The configured slots that name each renamed mirror. A name under the default scheme has just one claimant. */
export function mirrorClaims(context: Context, inventory: Inventory): ReadonlyMap<string, SlotKey[]> {
  return inventory.once(mirrorClaims, () => {
    const claims = new Map<string, SlotKey[]>();
    for (const declaration of inventory.config.credentials.values()) {
      for (const host of declaration.mirror?.name === undefined ? [] : hostsOf(inventory, declaration.name)) {
        const { mirror, credential, cluster } = slotOf(context, inventory, declaration, host);
        claims.set(mirror, [...(claims.get(mirror) ?? []), { credential, cluster }]);
      }
    }
    return claims;
  });
}

/** Whether the configuration gives this slot a mirror of this name. */
export function namesMirror(context: Context, inventory: Inventory, slot: SlotKey, mirror: string): boolean {
  const declaration = inventory.config.credentials.get(slot.credential);
  const host = hostsOf(inventory, slot.credential).find(({ name }) => name === slot.cluster);
  return (
    declaration !== undefined && host !== undefined && slotOf(context, inventory, declaration, host).mirror === mirror
  );
}

/** Notes where the slot now mints and mirrors, without forgetting where it did before. */
export function withDeclaration(record: SlotRecord, { declaration, mirror }: WantedSlot, now: number): SlotRecord {
  const former = record.origins
    .filter(({ kind, spec }) => !isSameJson({ kind, spec }, declaration.source))
    .map((origin) => ({ ...origin, supersededAt: origin.supersededAt ?? now }));
  const origins = [declaration.source, ...former];
  if (record.mirror === mirror) return { ...record, origins };
  const retired = (record.retired ?? []).filter(({ name }) => name !== mirror);
  return { ...record, origins, mirror, retired: [...retired, { name: record.mirror, since: now }] };
}
