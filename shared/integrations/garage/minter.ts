import { InputError } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { refText, SECRET, secretFields } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Kube } from '../../ports/services/kube.ts';
import type { RevocableMinter } from '../../ports/source.ts';
import type { Garage, GarageAccess } from './api.ts';
import { routesTo, serviceUrl, type ServicePort } from './service-route.ts';
import { createToken, deleteToken, findToken, identifyGarageToken, listTokens, verifyGarageToken } from './tokens.ts';

// What the two Garage sources share. They differ only in how they find their Garage.

export interface SecretKeyRef {
  namespace: string;
  name: string;
  key: string;
}

export async function readSecretKey(kube: Kube, { key, ...ref }: SecretKeyRef): Promise<string> {
  const secret = await kube.get(SECRET, ref);
  const text = secret && textField(secretFields(secret), key)?.trim();
  if (text) return text;
  throw new InputError(
    `the Secret ${refText(ref)} ${secret ? `has no text under "${key}"` : 'does not exist'}. Add it.`,
  );
}

async function wayTo(
  context: ClusterContext,
  kube: Kube,
  place: string | ServicePort,
): Promise<Pick<GarageAccess, 'routes' | 'url' | 'endpoint'>> {
  if (typeof place === 'string') return { routes: [context.http], url: place, endpoint: place };
  const url = serviceUrl(place);
  return { routes: await routesTo(kube, place), url, endpoint: url };
}

/** `place` is an address, or a Service in the cluster behind `kube`. */
export async function accessTo(
  context: ClusterContext,
  kube: Kube,
  place: string | ServicePort,
  tokenRef: SecretKeyRef,
): Promise<GarageAccess> {
  const adminToken = await readSecretKey(kube, tokenRef);
  const adminTokenPlace = `"${tokenRef.key}" in the Secret ${refText(tokenRef)}`;
  // An HTTP client would refuse it too, but might quote it.
  if (!/^[ -~]{1,4096}$/.test(adminToken))
    throw new InputError(`${adminTokenPlace} is not a token. Put Garage's admin token there, on one line.`);
  return { ...(await wayTo(context, kube, place)), adminToken, adminTokenPlace };
}

export function garageMinter<Spec extends { scope: string[]; label?: string }>(
  open: (context: ClusterContext, spec: Spec) => Promise<Garage>,
): Omit<RevocableMinter<Spec>, 'kind' | 'schema' | 'permissions'> {
  return {
    fields: ['token', 'tokenId', 'endpoint'],
    secretFields: ['token'],
    list: async (context, { credential, spec }) => listTokens(context, await open(context, spec), credential),
    find: async (context, { spec }, { generation, jti }) =>
      jti === undefined ? undefined : findToken(await open(context, spec), generation, jti),
    async mint(context, { credential, spec }, order) {
      // The ttl runs from now, however long Garage takes to reach.
      const now = context.now();
      return createToken(context, await open(context, spec), { ...spec, credential }, order, now);
    },
    verify: async (context, { spec }, fields) => verifyGarageToken(context, await open(context, spec), fields),
    revoke: async (context, { spec }, mark) => deleteToken(await open(context, spec), mark),
    identify: identifyGarageToken,
  };
}
