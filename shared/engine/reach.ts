import { X509Certificate } from 'node:crypto';
import type { Cluster, Connection, Login } from '../model/cluster.ts';
import { InputError } from '../model/errors.ts';
import { claimsOf } from '../model/jwt.ts';
import { parseKubeconfig } from '../model/kubeconfig.ts';
import { decodeText } from '../model/text.ts';
import type { World } from '../model/world.ts';
import type { Fleet } from './fleet.ts';

/** There is no login for the cluster any more, so waiting will not bring it within reach. */
export class LoginMissing extends InputError {}

function expiryOf({ token, clientCert }: Login): number | undefined {
  if (!clientCert) return claimsOf(token ?? '').expiresAt;
  try {
    return Date.parse(new X509Certificate(clientCert).validTo);
  } catch {
    throw new InputError("the kubeconfig's client certificate cannot be read. Give it as base64 of PEM.");
  }
}

export async function connectWith(world: World, login: Login, signal: AbortSignal): Promise<Connection> {
  const expiresAt = expiryOf(login);
  return { kube: await world.dial(login, signal), endpoint: login.endpoint, expiresAt };
}

/** Finds a cluster's login and opens it. No call is made to the cluster itself yet. */
export async function reach(world: World, _fleet: Fleet, cluster: Cluster, signal: AbortSignal): Promise<Connection> {
  const { access } = cluster;
  if (!('secret' in access)) throw new InputError(`${cluster.name} has no kubeconfig secret in Secrets Manager.`);
  const value = await world.secrets.read(access.secret);
  if (!value) {
    throw new LoginMissing(
      `the kubeconfig secret ${access.secret} is missing, empty or deleted. Create it in Secrets Manager, or correct its name.`,
    );
  }
  return connectWith(world, parseKubeconfig(decodeText(value.bytes), access.context), signal);
}
