import * as z from 'zod';
import { InputError } from '../../model/errors.ts';
import { refText, type KubeObject, type ObjectRef, type Permission, type Resource } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema, secretKeySchema, type Deployment } from '../../model/names.ts';
import { parseAs, type Problem } from '../../model/schema.ts';
import { render, templateSchema } from '../../model/template.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { permissionsIn, type Scope } from '../kubernetes/objects/adopt.ts';

// What the Garage sources and the GarageAdminToken finder both know.

function operatorResource(kind: string, version: string): Resource {
  return { apiVersion: `garage.rajsingh.info/${version}`, kind, plural: `${kind.toLowerCase()}s` };
}

export const GARAGE_ADMIN_TOKEN: Resource = operatorResource('GarageAdminToken', 'v1alpha1');
export const GARAGE_ADMIN_TOKEN_BETA: Resource = operatorResource('GarageAdminToken', 'v1beta1');
export const GARAGE_CLUSTER: Resource = operatorResource('GarageCluster', 'v1alpha1');
/** The fields that we read are the same in all of them. */
export const GARAGE_CLUSTER_VERSIONS = [
  GARAGE_CLUSTER,
  operatorResource('GarageCluster', 'v1beta2'),
  operatorResource('GarageCluster', 'v1beta1'),
] as const;

export const OPERATOR_FINALIZER = 'garageadmintoken.garage.rajsingh.info/finalizer';
export const FINALIZER_PREFIX = 'tokenwheel.dev/revoke-';
export const DEFAULT_ADMIN_PORT = 3903;
export const DEFAULT_TOKEN_KEY = 'admin-token';

/** It names the deployment, so that two of them never both control an object. */
export function finalizerOf({ owner }: Deployment): string {
  return `${FINALIZER_PREFIX}${owner}`;
}

/** Sets a GarageAdminToken's finalizers, on condition that it is still as it was read. */
/** Of a GarageAdminToken that it manages, tokenwheel changes only the finalizers and the status. */
export function controllingPermissions(scope: Scope): Permission[] {
  return [
    ...permissionsIn(scope, GARAGE_ADMIN_TOKEN, ['get', 'list', 'patch'], { changes: ['metadata.finalizers'] }),
    ...permissionsIn(scope, GARAGE_ADMIN_TOKEN, ['patch'], { subresource: 'status', changes: ['status'] }),
  ];
}

export function setFinalizers(kube: Kube, { metadata }: KubeObject, finalizers: string[]): Promise<KubeObject> {
  const { resourceVersion } = metadata;
  return kube.patch(GARAGE_ADMIN_TOKEN, metadata, { metadata: { resourceVersion, finalizers } });
}

/** Takes our finalizer off a GarageAdminToken. One that lives on with no controller loses its status, which would go stale. */
export async function letGo(
  kube: Kube,
  deployment: Deployment,
  ref: ObjectRef & { uid?: string | undefined },
): Promise<void> {
  const object = await kube.get(GARAGE_ADMIN_TOKEN, ref);
  const finalizers = object?.metadata.finalizers ?? [];
  const others = finalizers.filter((finalizer) => finalizer !== finalizerOf(deployment));
  if (!object || object.metadata.uid !== ref.uid || others.length === finalizers.length) return;
  const { resourceVersion, deletionTimestamp } = object.metadata;
  const latest =
    deletionTimestamp || others.includes(OPERATOR_FINALIZER)
      ? object
      : await kube.patch(GARAGE_ADMIN_TOKEN, ref, { metadata: { resourceVersion }, status: null }, 'status');
  await setFinalizers(kube, latest, others);
}

export function missingClusterReason(cluster: ObjectRef): string {
  return `the GarageCluster ${refText(cluster)} does not exist. Create it, or correct spec.clusterRef.`;
}

const PLAIN_URL = /^https?:\/\/[^?#@]+$/;
const URL_RULE = "Garage's admin address is not a plain URL. Write it as https://HOST[:PORT][/PATH].";

export function checkAdminUrl(url: string): string {
  if (PLAIN_URL.test(url) && URL.canParse(url)) return url.replace(/\/+$/, '');
  throw new InputError(URL_RULE);
}

export const adminUrlSchema: z.ZodString = templateSchema(['cluster', 'labels'])
  .max(2048)
  // With variables in it, it can only be judged in full once it is rendered.
  .regex(PLAIN_URL, URL_RULE);

export function adminUrlIn(
  template: string,
  { name, labels }: { name: string; labels: Record<string, string> },
): string {
  return checkAdminUrl(render(template, { cluster: name, labels }));
}

export const scopeSchema: z.ZodArray<z.ZodString> = z
  .array(
    z.string().regex(/^(\*|[A-Z][A-Za-z]{1,63})$/, 'This is not an endpoint. Name one such as ListBuckets, or "*".'),
  )
  .min(1)
  .max(100);

/** Warnings about the keys that the source and the `adopt` entry share. */
export function checkGarageKeys({ scope = [], adminUrl = '' }: { scope?: string[]; adminUrl?: string }): Problem[] {
  const problems: Problem[] = [];
  const root = scope.find((endpoint) => ['CreateAdminToken', 'UpdateAdminToken'].includes(endpoint));
  if (root && !scope.includes('*')) {
    const message = `With ${root}, a token can grant itself everything and outlive its revocation. Take it out, unless that is meant.`;
    problems.push({ path: ['scope'], message, warning: true });
  }
  if (/^http:\/\/(?!(127\.0\.0\.1|localhost|\[::1\])([:/]|$))/i.test(adminUrl)) {
    const message = "Garage's admin token would be sent unencrypted. Use https, or reach Garage by port-forward.";
    problems.push({ path: ['adminUrl'], message, warning: true });
  }
  return problems;
}

const refSchema = z.object({ namespace: namespaceSchema, name: objectNameSchema });

/** The source that a managed GarageAdminToken declares. */
export const MANAGED_TOKEN = 'garageClusterToken';
export const managedTokenSchema = z.object({
  object: refSchema.extend({ uid: z.string() }),
  cluster: refSchema,
  /** A Secret beside the object, with a kubeconfig for the cluster that holds the GarageCluster. */
  kubeconfig: z.object({ name: objectNameSchema, key: secretKeySchema }).optional(),
  adminUrl: adminUrlSchema.optional(),
  scope: scopeSchema,
  label: z.string(),
});
export type ManagedToken = z.infer<typeof managedTokenSchema>;

const secretRefSchema = z.object({ name: z.string().optional(), key: z.string().optional() }).nullish();
const connectionSchema = z
  .object({ adminApiEndpoint: z.string().optional(), adminTokenSecretRef: secretRefSchema })
  .nullish();

export const garageClusterSchema = z.object({
  spec: z.object({
    admin: z
      .object({
        bindPort: z.int().optional(),
        bindAddress: z.string().optional(),
        adminTokenSecretRef: secretRefSchema,
        metricsTokenSecretRef: secretRefSchema,
      })
      .nullish(),
    connectTo: connectionSchema,
    remoteClusters: z.array(z.object({ connection: connectionSchema })).nullish(),
  }),
  status: z.object({ endpoints: z.object({ admin: z.string().optional() }).nullish() }).nullish(),
});
export type GarageCluster = z.infer<typeof garageClusterSchema>;

export async function garageClusterIn(kube: Kube, ref: ObjectRef): Promise<GarageCluster | undefined> {
  for (const version of GARAGE_CLUSTER_VERSIONS) {
    const object = await kube.get(version, ref);
    if (object) return parseAs(garageClusterSchema, object, `the GarageCluster ${refText(ref)}`);
  }
  return undefined;
}

/** Whether a GarageCluster takes a token from the Secret of this name, in its own namespace. */
export function usesSecret({ spec: { admin, connectTo, remoteClusters } }: GarageCluster, name: string): boolean {
  const connections = [admin, connectTo, ...(remoteClusters ?? []).map(({ connection }) => connection)];
  const refs = [admin?.metricsTokenSecretRef, ...connections.map((own) => own?.adminTokenSecretRef)];
  return refs.some((ref) => ref?.name === name);
}
