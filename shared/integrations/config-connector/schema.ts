import * as z from 'zod';
import { deliveryKeys } from '../../model/delivery.ts';
import { durationSchema } from '../../model/duration.ts';
import { namespaceSchema, objectNameSchema } from '../../model/names.ts';
import { problemIf, type Problem } from '../../model/schema.ts';
import type { Parcel } from '../../ports/delivery.ts';
import { isMinter, type Source } from '../../ports/source.ts';
import { checkName, checkSlotVariables } from '../kubernetes/objects/checks.ts';
import { checkMetadata, metadataKeys, placeTemplate } from '../kubernetes/objects/metadata.ts';

/** Google allows 64 characters, and each version adds 11. */
export const resourceIdSchema: z.ZodString = z.string().regex(/^[A-Za-z][\w-]{0,52}$/, {
  error: (issue) =>
    `"${String(issue.input)}" cannot start a certificate's name at Google. Set resourceID to a letter and then up to 52 letters, digits, "_" or "-".`,
});

const referenceSchema = z
  .strictObject({
    name: placeTemplate.optional().describe('A Config Connector object.'),
    namespace: placeTemplate.optional().describe("That object's namespace. Omitted: the certificate's."),
    external: placeTemplate.optional().describe('Instead: the name at Google.'),
  })
  .refine(
    ({ name, namespace, external }) =>
      external === undefined ? name !== undefined : (name ?? namespace) === undefined,
    { error: 'A reference names one thing. Give either external, or name and perhaps namespace.' },
  );
export type Reference = z.infer<typeof referenceSchema>;

export const certificateSchema = z
  .strictObject({
    ...deliveryKeys,
    namespace: placeTemplate.describe('Where its objects and its map entries are. A template.'),
    name: placeTemplate.optional().describe("How its objects' names start. A template. Omitted: the entry's name."),
    resourceID: placeTemplate.optional().describe('How its names at Google start. A template. Omitted: as `name`.'),
    metadata: z.strictObject(metadataKeys).prefault({}).describe("The certificate's labels and annotations."),
    description: placeTemplate.optional().describe('Shown at Google. A template.'),
    location: placeTemplate.default('global').describe('`global`, or a region. A template.'),
    projectRef: referenceSchema.describe('The Google Cloud project. Its `external` is the bare id, such as `demo`.'),
    scope: z
      .enum(['DEFAULT', 'EDGE_CACHE', 'ALL_REGIONS', 'CLIENT_AUTH'])
      .optional()
      .describe('Where Google serves it from.'),
    certificateField: z.string().min(1).default('tls.crt').describe("The slot's field with the PEM chain, leaf first."),
    keyField: z.string().min(1).default('tls.key').describe("The slot's field with the PEM private key."),
    managed: z
      .strictObject({
        domains: z.array(placeTemplate).min(1).describe('The names to certify. Templates.'),
        dnsAuthorizationsRefs: z.array(referenceSchema).min(1).optional().describe('Authorize them by DNS.'),
        issuanceConfigRef: referenceSchema.optional().describe('Instead: have a private authority issue it.'),
      })
      .optional()
      .describe('Instead of `from`: a certificate that Google issues and renews.'),
    mapEntries: z
      .array(placeTemplate)
      .default([])
      .describe('CertificateManagerCertificateMapEntry objects to point at it. Templates.'),
    exclusive: z.boolean().default(false).describe("Take other people's certificates out of those entries."),
    timeouts: z
      .strictObject({
        create: durationSchema
          .default('30m')
          .describe('How long a certificate or an entry may stay unready before the delivery is `failing`.'),
      })
      .prefault({})
      .describe('When waiting counts as failing. It goes on either way.'),
    onRemove: z.enum(['delete', 'keep']).default('delete').describe('What becomes of it once it is no longer wanted.'),
  })
  .describe('A Config Connector CertificateManagerCertificate, replaced with no gap.');
export type CertificateDeclaration = z.infer<typeof certificateSchema>;
export type CertificateParcel = Parcel<CertificateDeclaration>;

export function checkCertificate(spec: CertificateDeclaration, source: Source | undefined): Problem[] {
  const { from, managed } = spec;
  return [
    ...problemIf((from === undefined) === !managed, [], 'A certificate has one origin. Give either from or managed.'),
    ...problemIf(
      source && isMinter(source) && !source.fields.includes(spec.certificateField),
      ['from'],
      `A ${source?.kind ?? ''} source gives no certificate. Name a credential that reads one.`,
    ),
    ...problemIf(
      managed?.dnsAuthorizationsRefs && managed.issuanceConfigRef,
      ['managed'],
      'Google takes one way to authorize. Keep either dnsAuthorizationsRefs or issuanceConfigRef.',
    ),
    ...checkName(namespaceSchema, spec.namespace, ['namespace']),
    ...checkName(objectNameSchema, spec.name, ['name']),
    ...checkName(resourceIdSchema, spec.resourceID ?? spec.name, [spec.resourceID ? 'resourceID' : 'name']),
    ...spec.mapEntries.flatMap((entry, index) => checkName(objectNameSchema, entry, ['mapEntries', index])),
    ...checkMetadata(spec.metadata),
    ...checkSlotVariables(spec),
  ];
}
