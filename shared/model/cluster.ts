import * as z from 'zod';
import { AWS_CLUSTER } from './names.ts';
import { stringMap } from './schema.ts';
import type { Services } from './service.ts';

/** Where an API server is, and how to trust it. */
const endpointSchema = z.object({
  server: z.string(),
  /** PEM. Omitted: the system's roots. */
  caCert: z.string().optional(),
  tlsServerName: z.string().optional(),
  proxyUrl: z.string().optional(),
  insecure: z.boolean().optional(),
});
export type Endpoint = z.infer<typeof endpointSchema>;

/** An identity that is signed afresh for each connection, with an AWS identity of ours, so that nothing secret is kept. */
export interface Signer {
  /** The role that it assumes. Omitted: tokenwheel's own identity. */
  roleArn?: string | undefined;
  /** The command with which kubectl makes the same token. */
  exec?: { command: string; args: string[] };
  token(services: Services): Promise<string>;
  /** The authority of the one cluster that the token is meant for, as PEM, from someone other than the kubeconfig. */
  authority?(services: Services): Promise<string | undefined>;
}

/** An endpoint and an identity, self-contained: it names no file and no program. It holds secret values. */
export interface Login {
  endpoint: Endpoint;
  token?: string | undefined;
  /** PEM. */
  clientCert?: string | undefined;
  clientKey?: string | undefined;
  signer?: Signer | undefined;
  /** The proxy by which we reach it, over the endpoint's own. It is never stored or published. */
  via?: string | undefined;
  /** `Impersonate-*` headers. Only an administrator's login, which is used once, has them. */
  impersonate?: Readonly<Record<string, string[]>> | undefined;
}

export interface SecretVersion {
  arn: string;
  versionId: string;
  createdAt: number;
}

/** A login, with the version of the Secrets Manager secret that holds it, if one does. */
export interface StoredLogin extends Login {
  stored?: SecretVersion | undefined;
  /** As it is stored, it has none of the certificate authorities that its cluster has now. */
  outdated?: boolean | undefined;
}

const hubSecretSchema = z.object({
  cluster: z.string(),
  namespace: z.string(),
  name: z.string(),
  key: z.string().optional(),
});
export type HubSecret = z.infer<typeof hubSecretSchema>;

/**
 * How a cluster is reached: one connector's spec, under that connector's `kind`. Two of the keys also tell the core
 * where a login is kept, so that it follows changes there and does not remove what a cluster depends on.
 */
export const accessSchema = z.looseObject({
  /** In this Secrets Manager secret. */
  secret: z.string().optional(),
  /** In this Secret of another cluster. */
  hub: hubSecretSchema.optional(),
  context: z.string().optional(),
});
export type Access = z.infer<typeof accessSchema>;

export function keepsLogin({ secret, hub }: Access): boolean {
  return secret !== undefined || hub !== undefined;
}

export const clusterSchema = z.object({
  name: z.string(),
  labels: stringMap,
  origin: z.enum(['configured', 'registered', 'discovered']),
  access: accessSchema,
  /** Replaces the address that the login holds. */
  server: z.string().optional(),
  /** The authority of `server`, if that has another. Empty: the system's roots. */
  caCert: z.string().optional(),
  /** A `chosenMark` for each label that it chose itself when it joined. */
  chosen: z.array(z.string()).optional(),
  /** Where consumers reach it, if not where we do. */
  publish: endpointSchema.optional(),
  /** When it was first discovered. Of two with one name, the earlier keeps it. */
  since: z.number().optional(),
  /** tokenwheel renews its own access here. */
  managed: z.boolean().optional(),
  /** Its connector has a `federation`. */
  keyless: z.boolean().optional(),
  /** The keyless way in that the configuration gives a registered cluster. It takes over once it is seen to work. */
  successor: accessSchema.optional(),
  /** On its way out: nothing is wanted in it but our access. */
  leaving: z.boolean().optional(),
});
export type Cluster = z.infer<typeof clusterSchema>;

/** Where a cluster is reached, given what its login says. A gateway tells its clusters apart by path alone. */
export function endpointOf({ server, caCert }: Cluster, found: Endpoint): Endpoint {
  const gatewayPath = /\/k8s\/clusters\/[\w-]+(?=\/*$)/.exec(found.server)?.[0] ?? '';
  const hasPath = /^https:\/\/[^/]*\//.test(server ?? '');
  const trust = caCert === undefined ? found : { proxyUrl: found.proxyUrl, caCert: caCert || undefined };
  return { ...trust, server: server === undefined ? found.server : server + (hasPath ? '' : gatewayPath) };
}

/** A cluster, or `@aws`, as selectors and templates see it. */
export type Host = Pick<Cluster, 'name' | 'labels' | 'publish'>;
export const AWS_HOST: Host = { name: AWS_CLUSTER, labels: {} };

/** Whoever receives a signed token can use it. So its signer, and not the kubeconfig, says whom to trust with it. */
export async function pinned(login: Login, services: Services): Promise<Login> {
  if (!login.signer?.authority) return login;
  const caCert = await login.signer.authority(services);
  return { ...login, endpoint: { ...login.endpoint, caCert, insecure: undefined } };
}
