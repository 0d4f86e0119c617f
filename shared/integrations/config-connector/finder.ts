import * as z from 'zod';
import { durationSchema, parseDuration, timestamp } from '../../model/duration.ts';
import { InputError, reasonOf } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { chainOf } from '../../model/formats/certificate.ts';
import { SECRET, secretFields, type KubeObject } from '../../model/kube.ts';
import { objectNameSchema } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Finder } from '../../ports/finder.ts';
import { adoptKeys, findEach, permissionsIn, type Reading } from '../kubernetes/objects/adopt.ts';
import {
  CERTIFICATE,
  CERTIFICATE_V1ALPHA1,
  certificateOf,
  failedAuthorizations,
  issuanceOf,
  reconciliationOf,
  type CertificateSpec,
  type Managed,
} from './resources.ts';

/** A finding is stored, and its texts come from whoever can write the object. */
const MOST_DETAILS = 20;

const schema = z
  .strictObject({
    kind: z.literal('CertificateManagerCertificate').describe("Config Connector's Google Cloud certificates."),
    ...adoptKeys,
    warnBefore: durationSchema
      .default('14d')
      .describe('How long before it expires a self-managed certificate counts as `failing`.'),
  })
  .describe('Watches certificates: when self-managed ones expire, and whether Google has issued managed ones.');
type Spec = z.infer<typeof schema>;

function bounded(texts: readonly (string | undefined)[]): string[] {
  return texts.slice(0, MOST_DETAILS).map((text = '') => reasonOf(text));
}

async function pemOf(
  context: ClusterContext,
  { metadata }: KubeObject,
  given: NonNullable<CertificateSpec['selfManaged']>,
): Promise<string> {
  const inline = given.pemCertificate || given.certificatePem?.value;
  const ref = given.certificatePem?.valueFrom?.secretKeyRef;
  if (inline) return inline;
  if (!ref) throw new InputError('it holds no certificate. Set spec.selfManaged.pemCertificate.');
  const secret = objectNameSchema.safeParse(ref.name).success
    ? await context.kube.get(SECRET, { namespace: metadata.namespace, name: ref.name })
    : undefined;
  const pem = secret && textField(secretFields(secret), ref.key);
  if (pem) return pem;
  throw new InputError(
    `its namespace has no Secret "${ref.name}" with the key "${ref.key}". Fix certificatePem.valueFrom.`,
  );
}

function readSelfManaged(pem: string, failed: string | undefined, now: number, { warnBefore }: Spec): Reading {
  const [leaf] = chainOf(pem);
  if (!leaf) throw new InputError('its certificate is not readable PEM. Replace it.');
  const expiresAt = Date.parse(leaf.validTo);
  const warnAt = expiresAt - parseDuration(warnBefore);
  const lapse = `it ${now < expiresAt ? 'expires' : 'expired'} at ${timestamp(expiresAt)}. Replace it.`;
  const reason = now >= warnAt ? lapse : failed && reasonOf(failed);
  const details = {
    type: 'selfManaged',
    subject: reasonOf(leaf.subject ?? ''),
    names: bounded(leaf.subjectAltName?.split(', ') ?? []),
  };
  return {
    finding: { state: reason ? 'failing' : 'ready', reason, expiresAt, details },
    changesAt: [warnAt, expiresAt].find((time) => time > now),
  };
}

function readManaged(managed: Managed, unreconciled: string | undefined): Reading {
  const { failed = unreconciled, waiting } = issuanceOf(managed);
  const reason = failed ?? waiting;
  const details = {
    type: 'managed',
    state: managed.state === undefined ? null : reasonOf(managed.state),
    domains: bounded(managed.domains),
    provisioningIssues: bounded(managed.provisioningIssue.map((issue) => issue.reason)),
    failedAuthorizations: bounded(failedAuthorizations(managed).map(({ domain }) => domain)),
  };
  return {
    finding: { state: failed ? 'failing' : waiting ? 'pending' : 'ready', reason: reason && reasonOf(reason), details },
  };
}

export const adoptedCertificates: Finder<Spec> = {
  section: 'adopt',
  kind: CERTIFICATE.kind,
  schema,
  hosts: ({ clusters }) => clusters,
  permissions: (spec) => [...permissionsIn(spec, CERTIFICATE, ['list']), ...permissionsIn(spec, SECRET, ['get'])],

  find: (context, spec) =>
    findEach(context, [CERTIFICATE, CERTIFICATE_V1ALPHA1], spec, async (object) => {
      const { managed, selfManaged } = certificateOf(object);
      const { failed } = reconciliationOf(object);
      if (managed && !selfManaged) return readManaged(managed, failed);
      if (selfManaged && !managed)
        return readSelfManaged(await pemOf(context, object, selfManaged), failed, context.now(), spec);
      throw new InputError('it needs exactly one of spec.managed and spec.selfManaged. Give it one.');
    }),
};
