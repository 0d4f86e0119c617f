import type { Clock } from '../../../shared/lib/clock.ts';
import { SECRET, secretFields } from '../../../shared/model/kube.ts';
import type { MemoryCluster } from '../../memory/cluster.ts';

/** The twin of an API server's bootstrap token authenticator. Once made, its cluster takes such tokens. */
export class MemoryBootstrapAuth {
  /** While false, it is as if the server lacked --enable-bootstrap-token-auth. */
  enabled = true;
  /** The ids of tokens whose Secrets it never learns of. */
  readonly unseen = new Set<string>();
  private readonly cluster: MemoryCluster;
  private readonly clock: Pick<Clock, 'now'>;

  constructor(cluster: MemoryCluster, clock: Pick<Clock, 'now'>) {
    this.cluster = cluster;
    this.clock = clock;
    const others = cluster.userOf.bind(cluster);
    cluster.userOf = (token, audiences) => others(token, audiences) ?? (this.enabled ? this.userOf(token) : undefined);
  }

  private userOf(token: string): string | undefined {
    const [, id, secret] = /^([a-z0-9]{6})\.([a-z0-9]{16})$/.exec(token) ?? [];
    const object = id && this.cluster.objects.peek(SECRET, { namespace: 'kube-system', name: `bootstrap-token-${id}` });
    if (!object || object.type !== 'bootstrap.kubernetes.io/token' || object.metadata.deletionTimestamp)
      return undefined;
    const data = secretFields(object);
    const valid =
      !this.unseen.has(id) &&
      data['token-id'] === id &&
      data['token-secret'] === secret &&
      data['usage-bootstrap-authentication'] === 'true' &&
      (data.expiration === undefined || Date.parse(String(data.expiration)) > this.clock.now());
    return valid ? `system:bootstrap:${id}` : undefined;
  }
}
