import * as z from 'zod';
import { durationSchema } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import type { KubeObject } from '../../model/kube.ts';
import { labelKeySchema, labelsSchema, namespaceSchema, objectNameSchema, secretKeySchema } from '../../model/names.ts';
import { mapSchema, parseAs } from '../../model/schema.ts';
import { adoptKeys } from '../kubernetes/objects/adopt.ts';
import {
  adminUrlSchema,
  DEFAULT_TOKEN_KEY,
  GARAGE_ADMIN_TOKEN,
  GARAGE_ADMIN_TOKEN_BETA,
  scopeSchema,
} from './resources.ts';

// The `adopt` entry for GarageAdminTokens, and the objects themselves, as both modes read them.

export const TOKEN_VERSIONS = [GARAGE_ADMIN_TOKEN, GARAGE_ADMIN_TOKEN_BETA] as const;
export const DEFAULT_TTL = '24h';
export const DEFAULT_WARN_BEFORE = '14d';

export const entrySchema = z
  .strictObject({
    kind: z.literal('GarageAdminToken').describe("garage-operator's tokens."),
    ...adoptKeys,
    mode: z
      .enum(['read', 'manage'])
      .default('read')
      .describe('`read`: garage-operator is their controller. `manage`: tokenwheel is.'),
    allowNamespaces: z.array(namespaceSchema).default([]).describe("Where else an object's references may point."),
    scope: scopeSchema.optional().describe('For `manage`: the admin API endpoints that a token may call, or "*".'),
    ttl: durationSchema.optional().describe(`For \`manage\`: each token's lifetime. Omitted: ${DEFAULT_TTL}.`),
    overlap: durationSchema
      .optional()
      .describe('For `manage`: how long a replaced token stays valid. Omitted: until it expires.'),
    adminUrl: adminUrlSchema
      .optional()
      .describe(
        'For `manage`: the address of every Garage that this entry serves. A template. Omitted: by port-forward.',
      ),
    sweep: z.boolean().optional().describe('For `read`: delete expired objects that no GarageCluster uses.'),
    warnBefore: durationSchema
      .optional()
      .describe(
        `For \`read\`: how long before its expiration an object counts as \`failing\`. Omitted: ${DEFAULT_WARN_BEFORE}.`,
      ),
  })
  .describe('Adopts GarageAdminTokens.');
export type Entry = z.infer<typeof entrySchema>;

/** The operator is written in Go, where an empty string is an unset field. */
function unlessEmpty(schema: z.ZodString): z.ZodOptional<z.ZodType<string | undefined>> {
  return z.preprocess((value) => value || undefined, schema.optional()).optional();
}

const specSchema = z.object({
  clusterRef: z.object({
    name: objectNameSchema,
    namespace: unlessEmpty(namespaceSchema),
    kubeConfigSecretRef: z
      .object({ name: unlessEmpty(objectNameSchema), key: secretKeySchema, optional: z.boolean().optional() })
      .optional(),
  }),
  name: z.string().optional(),
  expiration: z.string().optional(),
  expiresAt: z.string().optional(),
  neverExpires: z.boolean().optional(),
  secretTemplate: z
    .object({
      name: unlessEmpty(objectNameSchema),
      namespace: unlessEmpty(namespaceSchema),
      labels: labelsSchema.default({}),
      annotations: mapSchema(labelKeySchema, z.string()).default({}),
      tokenKey: unlessEmpty(secretKeySchema).transform((key) => key ?? DEFAULT_TOKEN_KEY),
      endpointKey: unlessEmpty(secretKeySchema).transform((key) => key ?? 'admin-endpoint'),
      includeEndpoint: z.boolean().default(true),
    })
    .prefault({}),
});
export type TokenSpec = z.infer<typeof specSchema>;
const objectSchema = z.object({ spec: specSchema });

export function specOf(object: KubeObject): TokenSpec {
  return parseAs(objectSchema, object, 'the object').spec;
}

/** Undefined if it has none, and NaN if it is not RFC 3339. */
export function expirationOf({ expiration, expiresAt }: TokenSpec): number | undefined {
  const text = expiration || expiresAt;
  if (!text) return undefined;
  return z.iso.datetime({ offset: true }).safeParse(text).success ? Date.parse(text) : Number.NaN;
}

/** The namespace that a reference means, if the configuration lets the object point there. */
export function permittedNamespace(entry: Entry, { metadata }: KubeObject, field: string, namespace?: string): string {
  const own = metadata.namespace ?? '';
  if (namespace === undefined || namespace === own || entry.allowNamespaces.includes(namespace))
    return namespace ?? own;
  throw new InputError(
    `${field} is "${namespace}", which this object may not reach. Take it out, or add it to allowNamespaces in tokenwheel's configuration.`,
  );
}
