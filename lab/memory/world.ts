import { compileStored } from '../../shared/config/compile.ts';
import { digest } from '../../shared/lib/hash.ts';
import { Unreachable } from '../../shared/model/errors.ts';
import { deploymentOf } from '../../shared/model/names.ts';
import type { Services } from '../../shared/model/service.ts';
import type { Kinds } from '../../shared/ports/integration.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Http } from '../../shared/ports/services/http.ts';
import { kinds as allKinds } from '../../shared/wire/kinds.ts';
import { VirtualClock } from './clock.ts';
import { MemoryCluster } from './cluster.ts';
import { MemorySecrets } from './secrets.ts';
import { MemoryTable } from './table.ts';

const unreachable = (): Promise<never> => Promise.reject(new Unreachable('the in-memory world has no such service'));

/** A whole deployment in memory, the same for the same seed. */
export class MemoryWorld implements EngineDeps {
  readonly deployment = deploymentOf('tokenwheel', '123456789012', 'us-east-1');
  readonly clock: VirtualClock;
  readonly secrets: MemorySecrets;
  readonly log = { info: (): void => undefined, warn: (): void => undefined };
  /** By server. */
  readonly clusters = new Map<string, MemoryCluster>();
  readonly kinds: Kinds;
  readonly newId: () => string;
  table = new MemoryTable();
  services: Services = unreachable;
  http: Http = unreachable;

  constructor({ seed = 0, kinds = allKinds, start }: { seed?: number; kinds?: Kinds; start?: number } = {}) {
    let drawn = 0;
    this.clock = new VirtualClock(start);
    this.secrets = new MemorySecrets(this.clock);
    this.kinds = kinds;
    this.newId = () => digest([seed, drawn++]);
  }

  readonly compile: EngineDeps['compile'] = (document) => compileStored(document, this.kinds);

  readonly dial: EngineDeps['dial'] = async ({ endpoint, token = '' }) => {
    const cluster = this.clusters.get(endpoint.server);
    if (!cluster) throw new Unreachable(`${endpoint.server} is not known`);
    return cluster.kube(token);
  };

  /** Makes a cluster, or rebuilds one. Registering it is up to the caller. */
  addCluster(name: string): MemoryCluster {
    const cluster = new MemoryCluster(name, this.clock, this.newId);
    this.clusters.set(cluster.server, cluster);
    return cluster;
  }
}
