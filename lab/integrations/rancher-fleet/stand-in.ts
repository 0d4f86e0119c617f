import { hash } from 'node:crypto';
import { stringify } from 'yaml';
import * as z from 'zod';
import { REGISTRATION, REGISTRATION_TOKEN, VALUES_TYPE } from '../../../shared/integrations/rancher-fleet/resources.ts';
import { parseDuration, timestamp } from '../../../shared/model/duration.ts';
import { textField } from '../../../shared/model/fields.ts';
import {
  ROLE_BINDING,
  SECRET,
  secretFields,
  SERVICE_ACCOUNT,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  type Resource,
} from '../../../shared/model/kube.ts';
import type { Kube } from '../../../shared/ports/services/kube.ts';
import { ownedBy, startController, type Controller } from '../../stand-ins/controller.ts';

// A stand-in for the part of Fleet's controller that serves ClusterRegistrationTokens. It grants no registration.

const ROLE: Resource = { ...ROLE_BINDING, kind: 'Role', plural: 'roles' };

const tokenSchema = z.object({
  spec: z.object({ ttl: z.string().optional() }).optional(),
  status: z.object({ expires: z.string().optional(), secretName: z.string().optional() }).optional(),
});

/** What Fleet was installed with. */
export interface FleetConfig {
  apiServerURL?: string;
  apiServerCA?: string;
}

/** What Fleet makes of a token's ttl. With a zero ttl it never expires, though its status names a time. */
export function lifeOf(token: KubeObject): { expires: string | undefined; deleteAt: number } {
  const { ttl } = tokenSchema.parse(token).spec ?? {};
  const length = parseDuration(ttl ?? '0');
  const end = Date.parse(token.metadata.creationTimestamp ?? '') + length;
  return { expires: ttl === undefined ? undefined : timestamp(end), deleteAt: length > 0 ? end : Infinity };
}

/** Fleet cuts a name that would be too long, and ends it with a hash. */
export function accountNameOf({ metadata: { name, uid } }: KubeObject): string {
  const whole = `${name}-${uid}`;
  return whole.length < 64 ? whole : `${whole.slice(0, 56)}-${hash('sha256', whole).slice(0, 6)}`;
}

export function valuesSecret(
  token: KubeObject,
  bearer: string,
  config: FleetConfig,
): Manifest & { metadata: ObjectRef } {
  const { namespace, name } = token.metadata;
  const values = stringify({
    apiServerCA: config.apiServerCA ?? '',
    apiServerURL: config.apiServerURL ?? '',
    clusterNamespace: namespace,
    systemRegistrationNamespace: 'cattle-fleet-clusters-system',
    token: bearer,
    tokenName: name,
  });
  const labels = { 'fleet.cattle.io/managed': 'true' };
  return {
    type: VALUES_TYPE,
    metadata: { namespace, name, labels, ownerReferences: ownedBy(REGISTRATION_TOKEN, token) },
    data: { values: Buffer.from(values).toString('base64') },
  };
}

/** An account that may only create registrations. Gives its bearer once Kubernetes has issued it. */
async function bearerFor(kube: Kube, token: KubeObject): Promise<string | undefined> {
  const name = accountNameOf(token);
  const { namespace } = token.metadata;
  const metadata = { namespace, name, ownerReferences: ownedBy(REGISTRATION_TOKEN, token) };
  await kube.apply(SERVICE_ACCOUNT, { metadata });
  const rules = [{ apiGroups: ['fleet.cattle.io'], resources: [REGISTRATION.plural], verbs: ['create'] }];
  await kube.apply(ROLE, { metadata, rules });
  await kube.apply(ROLE_BINDING, {
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: ROLE.kind, name },
    subjects: [{ kind: SERVICE_ACCOUNT.kind, namespace, name }],
  });
  const secret = await kube.apply(SECRET, {
    type: 'kubernetes.io/service-account-token',
    metadata: { ...metadata, name: `${name}-token`, annotations: { 'kubernetes.io/service-account.name': name } },
  });
  return textField(secretFields(secret), 'token');
}

async function serve(kube: Kube, token: KubeObject, config: FleetConfig): Promise<void> {
  const { expires, deleteAt } = lifeOf(token);
  if (deleteAt <= Date.now()) return kube.delete(REGISTRATION_TOKEN, token.metadata);
  const { status } = tokenSchema.parse(token);
  if (status?.secretName && status.expires === expires) return;
  const bearer = await bearerFor(kube, token);
  if (bearer === undefined) return;
  await kube.apply(SECRET, valuesSecret(token, bearer, config));
  const served = { secretName: token.metadata.name, expires: expires ?? null };
  await kube.patch(REGISTRATION_TOKEN, token.metadata, { status: served }, 'status');
}

/** Fleet deletes what it made for a token itself. The garbage collector may take half a minute to notice a new CRD. */
async function clearUp(kube: Kube, namespace: string): Promise<void> {
  const made = await kube.list(SERVICE_ACCOUNT, { namespace });
  const alive = new Set((await kube.list(REGISTRATION_TOKEN, { namespace })).map(({ metadata }) => metadata.uid));
  const isLeft = ({ metadata }: KubeObject): boolean =>
    metadata.ownerReferences?.some(({ kind, uid }) => kind === REGISTRATION_TOKEN.kind && !alive.has(uid)) ?? false;
  if (!made.some(isLeft)) return;
  for (const resource of [ROLE_BINDING, ROLE, SECRET, SERVICE_ACCOUNT]) {
    for (const { metadata } of (await kube.list(resource, { namespace })).filter(isLeft))
      await kube.delete(resource, metadata);
  }
}

export function startRancherFleet(kube: Kube, namespace: string, config: FleetConfig = {}): Controller {
  return startController(async () => {
    for (const token of await kube.list(REGISTRATION_TOKEN, { namespace })) await serve(kube, token, config);
    await clearUp(kube, namespace);
  });
}
