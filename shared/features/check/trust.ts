import * as z from 'zod';
import { addressOf } from '../../core/members/address.ts';
import { audienceOf, keylessOf } from '../../core/members/federation.ts';
import { loginOf } from '../../core/members/reach.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import type { Cluster, Endpoint, Login } from '../../model/cluster.ts';
import { MINUTE } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { connectorOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { clusterNamed } from '../commands/select.ts';
import type { Job } from '../remote/jobs.ts';

// What a keyless cluster's API server must be told.

const argsSchema = z.object({ cluster: z.string(), document: z.unknown().optional() });
type Args = z.infer<typeof argsSchema>;

async function keylessLogin(deps: EngineDeps, { cluster: name, document }: Args): Promise<[Cluster, Login]> {
  const inventory = await inventoryUnder(deps, document);
  const cluster = keylessOf(clusterNamed(inventory, name));
  if (cluster) return [cluster, await loginOf(deps, inventory, cluster, deps.clock.timeout(MINUTE))];
  const keys = deps.kinds.connectors.flatMap(({ key, federation }) => (federation ? key : []));
  throw new InputError(
    `"${name}" has no keyless login. Give it ${keys.join(' or ')} under \`clusters\`, and pass that file with --config.`,
  );
}

// Keyless clusters: who we are to them, and why one does not let us in.

const keylessIdentitySchema = z.object({
  issuer: z.string(),
  subject: z.string(),
  audience: z.string(),
  userPrefix: z.string(),
  /** Every caller who may assume its role has this identity. Otherwise each has their own. */
  shared: z.boolean(),
});
export type KeylessIdentity = z.infer<typeof keylessIdentitySchema>;

/** From a real token, since neither the issuer nor the subject can be told from the configuration. */
async function identityOf(
  { kinds, services }: EngineDeps,
  cluster: Cluster,
  { signer }: Login,
): Promise<KeylessIdentity> {
  const { issuer, subject } = claimsOf((await signer?.token(services)) ?? '');
  const [audience, userPrefix] = [
    audienceOf(kinds, cluster),
    connectorOf(kinds, cluster.access).federation?.userPrefix,
  ];
  if (issuer && subject && audience && userPrefix)
    return { issuer, subject, audience, userPrefix, shared: signer?.roleArn !== undefined };
  throw new InputError(`the token for ${cluster.name} names no issuer or no subject, so no API server can trust it.`);
}

/** Whom a keyless cluster takes the one for who does this job. */
export const identityJob: Job<Args, KeylessIdentity> = {
  name: 'identity',
  args: argsSchema,
  result: keylessIdentitySchema,
  run: async ({ deps }, args) => identityOf(deps, ...(await keylessLogin(deps, args))),
};

/** For `--authentication-config`. `version`: v1 from Kubernetes 1.34, and v1beta1 from 1.30. */
export function authenticationConfiguration(
  { issuer, audience, userPrefix }: KeylessIdentity,
  version: string,
): object {
  return {
    apiVersion: `apiserver.config.k8s.io/${version}`,
    kind: 'AuthenticationConfiguration',
    jwt: [
      {
        issuer: { url: issuer, audiences: [audience] },
        claimMappings: { username: { claim: 'sub', prefix: userPrefix } },
      },
    ],
  };
}

export function requireSameCluster(cluster: string, endpoint: Endpoint, admin: Login): void {
  const [ours, theirs] = [addressOf(endpoint), addressOf(admin.endpoint)];
  if (ours.server === theirs.server || (endpoint.caCert && ours.authority === theirs.authority)) return;
  throw new InputError(
    `this kubeconfig leads to ${theirs.server}, and ${cluster} is at ${ours.server}. Give its own --context.`,
  );
}

/** An administrator who is to be shown this cluster's token. In another cluster, that would be handing it over. */
export async function witnessIn(deps: EngineDeps, cluster: string, admin: Login): Promise<Kube> {
  const [, { endpoint }] = await keylessLogin(deps, { cluster });
  requireSameCluster(cluster, endpoint, admin);
  return deps.dial(admin, deps.clock.timeout(MINUTE));
}
