import * as z from 'zod';
import { parseDuration } from '../../model/duration.ts';
import { refText, type KubeObject, type Resource } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema } from '../../model/names.ts';
import { parseAs } from '../../model/schema.ts';

// What the Fleet sources and finders both know.

function fleetResource(kind: string): Resource {
  return { apiVersion: 'fleet.cattle.io/v1alpha1', kind, plural: `${kind.toLowerCase()}s` };
}

export const REGISTRATION_TOKEN: Resource = fleetResource('ClusterRegistrationToken');
export const REGISTRATION: Resource = fleetResource('ClusterRegistration');
export const FLEET_CLUSTER: Resource = fleetResource('Cluster');
export const VALUES_TYPE = 'fleet.cattle.io/cluster-registration-values';

/** The source that an adopted ClusterRegistrationToken declares: its Secret, and when it expires. */
export const ADOPTED_TOKEN = 'fleetTokenValues';
export const adoptedTokenSchema = z.object({
  namespace: namespaceSchema,
  name: objectNameSchema,
  expiresAt: z.number().optional(),
});
export type AdoptedToken = z.infer<typeof adoptedTokenSchema>;

const tokenSchema = z.object({
  metadata: z.object({ creationTimestamp: z.iso.datetime({ offset: true }) }),
  spec: z.object({ ttl: z.string().nullish() }).nullish(),
  status: z
    .object({
      expires: z.iso.datetime({ offset: true }).nullish(),
      secretName: z.union([z.literal(''), objectNameSchema]).nullish(),
    })
    .nullish(),
});

export interface TokenState {
  /** Milliseconds. Zero: it never expires. */
  ttl: number;
  expiresAt: number | undefined;
  /** Undefined until Fleet has served it. */
  secretName: string | undefined;
}

export function tokenStateOf(object: KubeObject): TokenState {
  const { metadata, spec, status } = parseAs(tokenSchema, object, `the token ${refText(object.metadata)}`);
  const ttl = parseDuration(spec?.ttl ?? '0');
  // `status.expires` alone misleads: it is the time of creation for a zero ttl, and it lags when the ttl is extended.
  const expiresAt = Math.max(Date.parse(metadata.creationTimestamp) + ttl, Date.parse(status?.expires ?? '') || 0);
  return { ttl, expiresAt: ttl > 0 ? expiresAt : undefined, secretName: status?.secretName || undefined };
}
