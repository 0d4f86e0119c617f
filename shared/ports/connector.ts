import * as z from 'zod';
import type { Holder } from '../model/access.ts';
import type { Cluster, Endpoint, HubSecret, Login, SecretVersion, StoredLogin } from '../model/cluster.ts';
import type { LoginPlugin } from '../model/formats/kubeconfig.ts';
import type { StoredGrant } from '../model/grant.ts';
import type { KubeObject, Resource } from '../model/kube.ts';
import type { Services } from '../model/service.ts';
import type { Settings } from '../model/settings.ts';
import type { Kube } from './services/kube.ts';
import type { SecretStore } from './services/secrets.ts';

/** Reads a login that another tool keeps in a Secret in its own layout. Undefined: the Secret is not in that layout. */
export type LoginFormat = (secret: KubeObject, plugins: readonly LoginPlugin[]) => Login | undefined;

export interface LoginReaders {
  readonly plugins: readonly LoginPlugin[];
  readonly formats: readonly LoginFormat[];
}

export interface ConnectorContext {
  readonly cluster: Cluster;
  readonly settings: Settings;
  /** The version of the cluster's secret to read. Omitted: the current one. */
  readonly versionId?: string | undefined;
  readonly secrets: Pick<SecretStore, 'read'>;
  readonly services: Services;
  readonly logins: LoginReaders;
  /** Reads a Secret from another cluster of the fleet. */
  hubSecret(ref: HubSecret): Promise<KubeObject>;
}

/** For a way in by which the API server trusts an outside issuer's JWTs, so that nothing is stored. */
export interface Federation<Spec = unknown> {
  /** Goes before a token's subject, to make its user name. */
  readonly userPrefix: string;
  /** No other server may take tokens for it. */
  audienceOf(spec: Spec, cluster: string): string;
  serverOf(spec: Spec): string;
}

/** Turns a cluster's entry into a login, which the core then opens. */
export interface Connector<Spec = unknown> {
  /** The key of its spec in a cluster's `Access`, which is stored. */
  readonly kind: string;
  /** Its key in a cluster's entry in the configuration. Connectors may share one if their schemas tell them apart. */
  readonly key: string;
  /** For the reference: it completes "Reach it by". */
  readonly description: string;
  readonly schema: z.ZodType<Spec>;
  /** With this, its logins have a `signer` whose tokens are JWTs. */
  readonly federation?: Federation<Spec>;
  /** The cluster gives its logins a group of the administrator's choosing, by which they can be confined. */
  readonly byGroup?: boolean;
  /** Makes no call to the cluster itself. Throws `NoWayIn` if what the spec names does not exist. */
  login(context: ConnectorContext, spec: Spec): Promise<StoredLogin>;
}

/** How far a cluster confines the login in use. */
export interface Confinement {
  /** Undefined for an identity that is not tokenwheel's own. */
  readonly holder: Holder | undefined;
  /** The same login, for a call that nothing waits on if it is refused. */
  readonly bare: Kube;
  /** A call has been refused for lack of a right. */
  readonly wasRefused: boolean;
  /** Read once. Unless it is `expected`, only after a refusal. Undefined: the login is not confined. */
  grant(expected?: boolean): Promise<StoredGrant | undefined>;
  /** Where a grant lets it list a resource. An undefined item is every namespace at once. */
  namespacesToList(resource: Resource, grant: StoredGrant): Promise<(string | undefined)[]>;
}

export interface Connection {
  kube: Kube;
  /** The same login, for use after the signal that it was opened with has aborted. */
  redial(signal: AbortSignal): Promise<Kube>;
  /** Omitted for a login that is not opened as that of a cluster of the fleet. */
  confinement?: Confinement | undefined;
  endpoint: Endpoint;
  /** When the identity in use lapses, if it says. */
  expiresAt?: number | undefined;
  /** The identity's generation, if it is tokenwheel's own access. */
  generation?: string | undefined;
  /** The version of the Secrets Manager secret that the login came from. */
  stored?: SecretVersion | undefined;
  jti?: string | undefined;
  signedBy?: string | undefined;
  outdated?: boolean | undefined;
  via?: string | undefined;
}
