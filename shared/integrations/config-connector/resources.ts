import * as z from 'zod';
import { refText, type KubeObject, type Resource } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';

// Config Connector's Certificate Manager resources, as both the delivery and the finder read them.

const GROUP = 'certificatemanager.cnrm.cloud.google.com';
export const CERTIFICATE: Resource = {
  apiVersion: `${GROUP}/v1beta1`,
  kind: 'CertificateManagerCertificate',
  plural: 'certificatemanagercertificates',
};
export const CERTIFICATE_V1ALPHA1: Resource = { ...CERTIFICATE, apiVersion: `${GROUP}/v1alpha1` };
export const MAP_ENTRY: Resource = {
  apiVersion: CERTIFICATE.apiVersion,
  kind: 'CertificateManagerCertificateMapEntry',
  plural: 'certificatemanagercertificatemapentries',
};

/** Reasons for `Ready: False` that only mean "not yet". */
const UNDER_WAY: readonly string[] = ['Updating', 'Creating', 'DependencyNotReady', 'Deleting'];

const text = z.string().optional();
const reconciledSchema = z.object({
  status: z
    .object({
      observedGeneration: z.number().optional(),
      conditions: z.array(z.object({ type: text, status: text, reason: text, message: text })).default([]),
    })
    .prefault({}),
});

const managedSchema = z.object({
  domains: z.array(z.string()).default([]),
  state: text,
  provisioningIssue: z.array(z.object({ reason: text, details: text })).default([]),
  authorizationAttemptInfo: z
    .array(z.object({ domain: text, state: text, failureReason: text, details: text }))
    .default([]),
});
export type Managed = z.infer<typeof managedSchema>;

const certificateSchema = z.object({
  spec: z.object({
    description: text,
    resourceID: text,
    managed: managedSchema.optional(),
    selfManaged: z
      .object({
        pemCertificate: text,
        certificatePem: z
          .object({
            value: text,
            valueFrom: z.object({ secretKeyRef: z.object({ name: z.string(), key: z.string() }) }).optional(),
          })
          .optional(),
      })
      .optional(),
  }),
  status: z.object({ observedState: z.object({ managed: managedSchema.optional() }).optional() }).optional(),
});
export type CertificateSpec = z.infer<typeof certificateSchema>['spec'];

/** Its spec, with what Google reports of a managed one. Older releases write that into the spec itself. */
export function certificateOf(object: KubeObject): CertificateSpec {
  const { spec, status } = parseAs(certificateSchema, object, refText(object.metadata));
  const observed = status?.observedState?.managed;
  return spec.managed && observed ? { ...spec, managed: { ...observed, domains: spec.managed.domains } } : spec;
}

/** Empty when all is done. */
export interface Standing {
  waiting?: string | undefined;
  failed?: string | undefined;
}

/** Whether Google has what the object now says. For a managed certificate, that is not yet "issued". */
export function reconciliationOf(object: KubeObject): Standing {
  const { status } = parseAs(reconciledSchema, object, refText(object.metadata));
  const ready = status.conditions.find(({ type }) => type === 'Ready');
  if (!ready || status.observedGeneration !== object.metadata.generation) {
    return { waiting: 'Config Connector has not reconciled it' };
  }
  if (ready.status === 'True') return {};
  const cause = [ready.reason, ready.message].filter(Boolean).join(': ') || 'it is not ready';
  return ready.status === 'False' && !UNDER_WAY.includes(ready.reason ?? '') ? { failed: cause } : { waiting: cause };
}

export function failedAuthorizations({ authorizationAttemptInfo }: Managed): Managed['authorizationAttemptInfo'] {
  return authorizationAttemptInfo.filter(({ state }) => state === 'FAILED');
}

/** Whether Google has issued a managed certificate, and can go on renewing it. */
export function issuanceOf(managed: Managed): Standing {
  const { state, provisioningIssue } = managed;
  const troubles = [
    ...provisioningIssue.map(({ reason, details }) => [reason, details]),
    ...failedAuthorizations(managed).map(({ domain = 'a domain', failureReason, details }) => [
      `${domain} was not authorized`,
      failureReason,
      details,
    ]),
  ]
    .map((parts) => parts.filter(Boolean).join(': '))
    .filter(Boolean);
  if (state === 'FAILED' || troubles.length > 0)
    return { failed: [`it is ${state ?? 'not issued'}`, ...troubles].join('; ') };
  return state === 'ACTIVE' ? {} : { waiting: 'Google has not issued it' };
}
