import { digest } from '../../lib/hash.ts';
import { InputError, NoWayIn } from '../../model/errors.ts';
import { parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { requireAllowed } from '../../model/formats/url-pattern.ts';
import { permission, refText, SECRET } from '../../model/kube.ts';
import { objectNameSchema } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Kube } from '../../ports/services/kube.ts';
import type { RevocableMinter } from '../../ports/source.ts';
import { requireAllowedName } from '../kubernetes/hub/secret-login.ts';
import { openGarage, type Garage, type GarageAccess } from './api.ts';
import { accessTo, garageMinter, readSecretKey } from './minter.ts';
import { forwardPermissions } from './port-forward.ts';
import {
  adminUrlIn,
  checkAdminUrl,
  controllingPermissions,
  DEFAULT_ADMIN_PORT,
  DEFAULT_TOKEN_KEY,
  GARAGE_CLUSTER,
  garageClusterIn,
  letGo,
  MANAGED_TOKEN,
  managedTokenSchema,
  missingClusterReason,
  type ManagedToken,
} from './resources.ts';
import { serviceUrl } from './service-route.ts';

// Tokens for a managed GarageAdminToken. Its GarageCluster and kubeconfig come from a cluster, so neither is trusted.

class ClusterMissing extends NoWayIn {}

async function kubeOf(context: ClusterContext, { object, kubeconfig }: ManagedToken): Promise<Kube> {
  if (!kubeconfig) return context.kube;
  const login = parseKubeconfig(await readSecretKey(context.kube, { namespace: object.namespace, ...kubeconfig }));
  if (login.endpoint.proxyUrl !== undefined) {
    throw new InputError('the kubeconfig has a proxy-url, which one from a cluster may not. Take it out.');
  }
  requireAllowed(login.endpoint.server, context.settings.allowedServers);
  requireAllowedName(login.endpoint, context.settings);
  return context.dial(login);
}

async function accessOf(context: ClusterContext, token: ManagedToken): Promise<GarageAccess> {
  const kube = await kubeOf(context, token);
  const cluster = await garageClusterIn(kube, token.cluster);
  if (!cluster) throw new ClusterMissing(missingClusterReason(token.cluster));
  const { spec, status } = cluster;
  const own = spec.admin?.adminTokenSecretRef;
  const external = own ? undefined : spec.connectTo?.adminApiEndpoint;
  const secret = external ? spec.connectTo?.adminTokenSecretRef : own;
  const name = objectNameSchema.safeParse(secret?.name).data;
  if (!name) {
    throw new InputError(
      `the GarageCluster ${refText(token.cluster)} names no admin token to mint with. Set its spec.admin.adminTokenSecretRef.`,
    );
  }
  const tokenRef = { namespace: token.cluster.namespace, name, key: secret?.key || DEFAULT_TOKEN_KEY };
  if (token.adminUrl !== undefined)
    return accessTo(context, kube, adminUrlIn(token.adminUrl, context.cluster), tokenRef);
  if (external) {
    const url = checkAdminUrl(external);
    requireAllowed(url, context.settings.allowedServers);
    return accessTo(context, kube, url, tokenRef);
  }
  const port = Number(/:(\d+)$/.exec(spec.admin?.bindAddress ?? '')?.[1]) || spec.admin?.bindPort || DEFAULT_ADMIN_PORT;
  const access = await accessTo(context, kube, { ...token.cluster, port }, tokenRef);
  // Only the operator knows the cluster's DNS domain. It is taken from there, but no other host is.
  const stated = status?.endpoints?.admin ?? '';
  const plain = stated.startsWith(`${token.cluster.name}.${token.cluster.namespace}.svc`) && /^[\w.:-]+$/.test(stated);
  return plain ? { ...access, endpoint: `http://${stated}` } : access;
}

function open(context: ClusterContext, token: ManagedToken): Promise<Garage> {
  const { object, cluster, kubeconfig, adminUrl } = token;
  const key = digest([cluster, adminUrl, kubeconfig && [object.namespace, kubeconfig]]);
  return context.once(`garage cluster ${key}`, async () => openGarage(await accessOf(context, token)));
}

const minter = garageMinter(open);

export const garageClusterToken: RevocableMinter<ManagedToken> = {
  ...minter,
  kind: MANAGED_TOKEN,
  foundOnly: true,
  schema: managedTokenSchema,
  sends: ({ object, cluster, kubeconfig, adminUrl }, host) => ({
    address: adminUrl === undefined ? serviceUrl({ ...cluster, port: DEFAULT_ADMIN_PORT }) : adminUrlIn(adminUrl, host),
    secret: [cluster, kubeconfig && [object.namespace, kubeconfig]],
  }),
  // The `adopt` entry has them too, for as long as it stands.
  permissions: ({ object, cluster: { namespace }, kubeconfig, adminUrl }) => [
    ...controllingPermissions({ namespaces: [object.namespace] }),
    permission(SECRET, ['get'], { namespace: kubeconfig ? object.namespace : namespace }),
    ...(kubeconfig ? [] : [permission(GARAGE_CLUSTER, ['get'], { namespace })]),
    ...(kubeconfig || adminUrl !== undefined ? [] : forwardPermissions(namespace)),
  ],

  // A Garage that has been deleted holds no tokens, and must not keep its GarageAdminTokens from being deleted too.
  list: (context, slot) =>
    minter.list(context, slot).catch((error: unknown) => {
      if (error instanceof ClusterMissing) return [];
      throw error;
    }),

  support: {
    drift: async () => undefined,
    repair: async () => undefined,
    /** An object that is no longer adopted must not be left with our finalizer. */
    async release(context, { spec }, kept) {
      if (!kept.some((other) => other.spec.object.uid === spec.object.uid))
        await letGo(context.kube, context.deployment, spec.object);
      return [];
    },
  },
};
