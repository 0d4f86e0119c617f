import * as z from 'zod';
import { SECOND } from './duration.ts';
import { fieldOf, type Fields } from './fields.ts';
import { dataMap, parseAs, stringMap } from './schema.ts';

/** A write may wait for several admission webhooks, each for 10 s by default. The API server gives up after 34 s. */
export const WRITE_TIMEOUT = 35 * SECOND;

export interface Resource {
  apiVersion: string;
  kind: string;
  plural: string;
}

export const NAMESPACE: Resource = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
export const SERVICE: Resource = { apiVersion: 'v1', kind: 'Service', plural: 'services' };
export const POD: Resource = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
export const CONFIG_MAP: Resource = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
export const SECRET: Resource = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
export const SERVICE_ACCOUNT: Resource = { apiVersion: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts' };
const RBAC = 'rbac.authorization.k8s.io/v1';
export const CLUSTER_ROLE: Resource = { apiVersion: RBAC, kind: 'ClusterRole', plural: 'clusterroles' };
export const ROLE: Resource = { apiVersion: RBAC, kind: 'Role', plural: 'roles' };
export const ROLE_BINDING: Resource = { apiVersion: RBAC, kind: 'RoleBinding', plural: 'rolebindings' };
export const CLUSTER_ROLE_BINDING: Resource = {
  apiVersion: RBAC,
  kind: 'ClusterRoleBinding',
  plural: 'clusterrolebindings',
};
const AUTHENTICATION = 'authentication.k8s.io/v1';
export const TOKEN_REVIEW: Resource = { apiVersion: AUTHENTICATION, kind: 'TokenReview', plural: 'tokenreviews' };
export const SELF_REVIEW: Resource = {
  apiVersion: AUTHENTICATION,
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
};

export const ACCESS_REVIEW: Resource = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SelfSubjectAccessReview',
  plural: 'selfsubjectaccessreviews',
};

/** Where a cluster announces its certificate authorities. */
export const ROOT_CA = { namespace: 'kube-system', name: 'kube-root-ca.crt' };
/** And the keys whose tokens it accepts. */
export const SIGNING_KEYS_PATH = '/openid/v1/jwks';

export const kubeObjectSchema = z.looseObject({
  metadata: z.looseObject({
    name: z.string(),
    namespace: z.string().optional(),
    uid: z.string(),
    resourceVersion: z.string(),
    generation: z.number().optional(),
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: z.string().nullish(),
    labels: stringMap.optional(),
    annotations: stringMap.optional(),
    finalizers: z.array(z.string()).optional(),
    ownerReferences: z
      .array(z.looseObject({ apiVersion: z.string(), kind: z.string(), name: z.string(), uid: z.string() }))
      .optional(),
  }),
});

/** An object as a cluster gave it. All but its metadata is still to be parsed by whoever needs it. */
export type KubeObject = z.infer<typeof kubeObjectSchema>;

/** No namespace means a cluster-scoped object. */
export interface ObjectRef {
  namespace?: string | undefined;
  name: string;
}

/** An object to write. `apiVersion` and `kind` come from the resource. */
export interface Manifest {
  metadata: { name?: string | undefined; namespace?: string | undefined; [key: string]: unknown };
  [key: string]: unknown;
}

/** One of client-node's models, as it is written here: JSON leaves out what is undefined. Use it with `satisfies`. */
export type Written<Model> = Model extends (infer Item)[]
  ? readonly Written<Item>[]
  : Model extends object
    ? { [Key in keyof Model]: Written<Model[Key]> | (object extends Pick<Model, Key> ? undefined : never) }
    : Model;

export type OwnerReference = NonNullable<KubeObject['metadata']['ownerReferences']>[number];

export function ownerReferenceTo({ apiVersion, kind }: Resource, { metadata }: KubeObject): OwnerReference {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid };
}

export const FACETS = ['namespace', 'whose', 'secretKind', 'role', 'account', 'changes'] as const;
export type Facet = (typeof FACETS)[number];

/** What admission asks of a write, beyond what RBAC can. Each list has names and globs. `USUAL_LIMITS` has the defaults. */
export interface Limits {
  /** For a right that RBAC gives cluster-wide. */
  namespace?: string[] | undefined;
  /** `ours` or `others`, by the object's mark. */
  whose?: string[] | undefined;
  /** `plain`, `anchor`, `token:ACCOUNT`, or `bootstrap:` and its groups in base64. */
  secretKind?: string[] | undefined;
  /** That a binding may name, as `KIND/NAME`. */
  role?: string[] | undefined;
  /** That may be bound or minted for, as `NAMESPACE/NAME`. */
  account?: string[] | undefined;
  /** The paths that an update may change. */
  changes?: string[] | undefined;
  /** The longest life of a token. */
  seconds?: number | undefined;
}

/** Also what does not bear our mark. */
export const ANYONES: Limits = { whose: ['*'] };

/** A right that a kind needs in a cluster. No namespace means cluster-wide. The namespace and the names may be globs. */
export interface Permission {
  namespace?: string | undefined;
  apiGroup: string;
  /** Plural, with any subresource: `serviceaccounts/token`. */
  resource: string;
  verbs: string[];
  resourceNames?: string[] | undefined;
  only?: Limits | undefined;
}

export function permission(
  { apiVersion, plural }: Resource,
  verbs: string[],
  {
    subresource,
    ...scope
  }: Pick<Permission, 'namespace' | 'resourceNames' | 'only'> & { subresource?: string | undefined } = {},
): Permission {
  const apiGroup = apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
  return { ...scope, apiGroup, resource: subresource ? `${plural}/${subresource}` : plural, verbs };
}

export function refText({ namespace, name }: ObjectRef): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function secretFields(secret: KubeObject): Fields {
  const data = parseAs(dataMap, secret.data ?? {}, `Secret ${refText(secret.metadata)}`);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, fieldOf(Buffer.from(value, 'base64'))]));
}

export const READ_VERBS: readonly string[] = ['get', 'list'];
export const WRITE_VERBS: readonly string[] = [...READ_VERBS, 'create', 'patch', 'delete'];
