import * as z from 'zod';
import { InputError, reasonOf } from '../../model/errors.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { readKubeconfig } from '../../model/formats/kubeconfig.ts';
import { SECRET, secretFields, type KubeObject } from '../../model/kube.ts';
import { namespaceSchema } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Kinds } from '../../ports/integration.ts';
import type { Kube } from '../../ports/services/kube.ts';

// Secrets by which one cluster's tools reach another. They are only read: no token is tried, and no address is called.

export interface ClusterSecret {
  /** The cluster that holds the Secret. */
  cluster: string;
  namespace: string;
  name: string;
  /** A tool's name, or `kubeconfig`, which is what Flux reads. */
  format: string;
  /** Where the kubeconfig is. */
  key?: string | undefined;
  server: string | undefined;
  /** `NAMESPACE/NAME`, by the token's own word. */
  account: string | undefined;
  /** `unknown` for a token that is no JWT, such as Rancher's or a static one. */
  expires: 'never' | 'unknown';
  /** The command that would have it rotated, where there is one. */
  migrate?: string | undefined;
}

type Held = Pick<ClusterSecret, 'format' | 'key' | 'server'> & { token: string | undefined };

const userSchema = z.object({ token: z.string().trim() });
const serverSchema = z.object({ server: z.string() });

/** `NAMESPACE/NAME`, if this user is a service account. */
export function accountOf(user: string | undefined): string | undefined {
  return /^system:serviceaccount:([a-z\d-]{1,63}):([a-z\d.-]{1,253})$/
    .exec(user ?? '')
    ?.slice(1)
    .join('/');
}

/** An address from a Secret, fit to show: it may hold a password, or a terminal's codes. */
export function shownServer(server: string): string {
  return reasonOf(server.replace(/[?#][^]*/, '').replace(/\/\/.*@/, '//'));
}

/** Leaves out Helm's releases and TLS pairs, which are most of a cluster's Secrets by size. */
function possibleLogins(kube: Kube): Promise<KubeObject[]> {
  return kube.list(SECRET, { fieldSelector: 'type!=helm.sh/release.v1,type!=kubernetes.io/tls' });
}

/** What only looks like a login is no finding. */
function unlessMalformed(read: () => Held[]): Held[] {
  try {
    return read();
  } catch (error) {
    if (error instanceof InputError) return [];
    throw error;
  }
}

/** Every user counts, whether or not a context names it. */
function inKubeconfig(key: string, text: string): Held[] {
  const { users, contexts, clusters } = readKubeconfig(text);
  const clusterOf = new Map(contexts?.map(({ context }) => [context?.user, context?.cluster]));
  const serverOf = new Map(clusters?.map(({ name, cluster }) => [name, serverSchema.safeParse(cluster).data?.server]));
  return (users ?? []).map(({ name, user }) => ({
    format: 'kubeconfig',
    key,
    server: serverOf.get(clusterOf.get(name)),
    token: userSchema.safeParse(user).data?.token,
  }));
}

function heldIn({ keepers }: Kinds, secret: KubeObject): Held[] {
  const keeper = keepers.find(({ label }) => secret.metadata.labels?.[label.key] === label.value);
  if (keeper) return unlessMalformed(() => [{ ...keeper.read(secret), format: keeper.name }]);
  // Flux reads `value` and `value.yaml`, or any key that a Kustomization or a HelmRelease names.
  return Object.entries(secretFields(secret)).flatMap(([key, text]) =>
    typeof text === 'string' && ['users', 'clusters', 'token'].every((word) => text.includes(word))
      ? unlessMalformed(() => inKubeconfig(key, text))
      : [],
  );
}

export async function clusterSecretsIn(kinds: Kinds, { kube, cluster }: ClusterContext): Promise<ClusterSecret[]> {
  return (await possibleLogins(kube)).flatMap((secret) =>
    heldIn(kinds, secret).flatMap(({ format, key, server, token }): ClusterSecret[] => {
      const { expiresAt, subject } = claimsOf(token ?? '');
      if (!token || expiresAt !== undefined) return [];
      const { namespace = '', name } = secret.metadata;
      const account = accountOf(subject);
      // The namespace comes from a cluster, and this line is there to be pasted into a shell.
      const migrates = key === undefined && account !== undefined && namespaceSchema.safeParse(namespace).success;
      return [
        {
          cluster: cluster.name,
          namespace,
          name,
          format,
          key,
          server: server && shownServer(server),
          account,
          expires: subject === undefined ? 'unknown' : 'never',
          migrate: migrates
            ? `tokenwheel migrate ${format} --cluster ${cluster.name} --namespace ${namespace}`
            : undefined,
        },
      ];
    }),
  );
}
