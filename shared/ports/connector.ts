import { z } from 'zod';
import type { Cluster, Endpoint, HubSecret, Login, SecretVersion, StoredLogin } from '../model/cluster.ts';
import type { LoginPlugin } from '../model/formats/kubeconfig.ts';
import type { KubeObject } from '../model/kube.ts';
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
  /** Makes no call to the cluster itself. Throws `NoWayIn` if what the spec names does not exist. */
  login(context: ConnectorContext, spec: Spec): Promise<StoredLogin>;
}

export interface Connection {
  kube: Kube;
  endpoint: Endpoint;
  /** When the identity in use lapses, if it says. */
  expiresAt?: number | undefined;
  /** The identity's generation, if it is tokenwheel's own access. */
  generation?: string | undefined;
  /** The version of the Secrets Manager secret that the login came from. */
  stored?: SecretVersion | undefined;
  jti?: string | undefined;
  via?: string | undefined;
}
