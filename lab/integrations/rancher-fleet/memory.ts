import * as z from 'zod';
import {
  REGISTRATION,
  REGISTRATION_TOKEN,
  tokenStateOf,
} from '../../../shared/integrations/rancher-fleet/resources.ts';
import type { Clock } from '../../../shared/lib/clock.ts';
import { SECRET, SELF_REVIEW, SERVICE_ACCOUNT, type KubeObject } from '../../../shared/model/kube.ts';
import type { Kube } from '../../../shared/ports/services/kube.ts';
import type { MemoryCluster } from '../../memory/cluster.ts';
import { ownedBy } from '../../stand-ins/controller.ts';
import { accountNameOf, lifeOf, valuesSecret } from './stand-in.ts';

const reviewSchema = z.object({
  spec: z.object({
    resourceAttributes: z.object({ namespace: z.string().default(''), resource: z.literal(REGISTRATION.plural) }),
  }),
});

/** The twin of Fleet's token controller. Once made, it has a turn before every read of its cluster. */
export class MemoryRancherFleet {
  /** While true it serves and deletes nothing, so a mint stays pending. */
  stalled = false;
  private readonly cluster: MemoryCluster;
  private readonly clock: Clock;

  constructor(cluster: MemoryCluster, clock: Clock) {
    this.cluster = cluster;
    this.clock = clock;
    const open = cluster.kube.bind(cluster);
    cluster.kube = (bearer, dryRun) => this.watching(open(bearer, dryRun), bearer);
  }

  /** Whether this bearer may register a cluster in this namespace now. */
  accepts(bearer: string, namespace: string = 'default'): boolean {
    this.turn();
    return this.cluster.userOf(bearer)?.startsWith(`system:serviceaccount:${namespace}:`) ?? false;
  }

  /** Serves the new tokens, and deletes the expired ones. */
  turn(): void {
    const { objects } = this.cluster;
    for (const token of this.stalled ? [] : objects.list(REGISTRATION_TOKEN)) {
      const { expires, deleteAt } = lifeOf(token);
      if (deleteAt <= this.clock.now()) {
        objects.delete(REGISTRATION_TOKEN, token.metadata);
        continue;
      }
      if (tokenStateOf(token).secretName === undefined)
        objects.apply(SECRET, valuesSecret(token, this.issue(token), {}));
      const status = { secretName: token.metadata.name, expires: expires ?? null };
      objects.patch(REGISTRATION_TOKEN, token.metadata, { status });
    }
  }

  private issue(token: KubeObject): string {
    const name = accountNameOf(token);
    const metadata = { namespace: token.metadata.namespace, name, ownerReferences: ownedBy(REGISTRATION_TOKEN, token) };
    const account = this.cluster.objects.create(SERVICE_ACCOUNT, { metadata }).metadata;
    const signedBy = this.cluster.keys.signing;
    const parts = [
      { alg: 'none', kid: signedBy },
      { 'kubernetes.io/serviceaccount/service-account.name': name },
      account.uid,
    ];
    const bearer = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    this.cluster.tokens.set(bearer, { account, audiences: [], signedBy, expiresAt: Infinity });
    return bearer;
  }

  private watching(kube: Kube, bearer: string): Kube {
    return {
      ...kube,
      get: (...request) => (this.turn(), kube.get(...request)),
      list: (...request) => (this.turn(), kube.list(...request)),
      ask: async (resource, body, on) => {
        const namespace = reviewSchema.safeParse(body).data?.spec.resourceAttributes.namespace;
        if (namespace === undefined) return kube.ask(resource, body, on);
        this.turn();
        // It fails as any call does when the cluster is down, or does not know the bearer.
        await kube.ask(SELF_REVIEW, {});

        return { status: { allowed: bearer === this.cluster.adminToken || this.accepts(bearer, namespace) } };
      },
    };
  }
}
