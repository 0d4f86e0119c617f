import type { MemorySecrets } from '../../lab/memory/secrets.ts';
import type { WebIdentity } from '../../shared/integrations/aws-identity/api.ts';
import type { Ecr } from '../../shared/integrations/ecr/api.ts';
import type { Eks } from '../../shared/integrations/eks/api.ts';
import type { Endpoint } from '../../shared/model/cluster.ts';
import { Refused, Unreachable } from '../../shared/model/errors.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Http, HttpRequest } from '../../shared/ports/services/http.ts';
import type { Kube } from '../../shared/ports/services/kube.ts';
import type { SecretStore } from '../../shared/ports/services/secrets.ts';
import type { Table } from '../../shared/ports/services/table.ts';
import type { Call, Worker } from './call.ts';
import { hostOf, nameOf } from './checker/roster.ts';
import { SECOND, stalenessOf } from './history.ts';
import type { Stage } from './stage.ts';

// The world as one container sees it: every call goes by way of the faults to a twin.

/** Whoever is running in a container. */
export interface Seat {
  worker: Worker;
}

type Ports = Omit<EngineDeps, 'deployment' | 'newId' | 'kinds' | 'compile'>;
type Twin = Record<string, (...args: unknown[]) => Promise<unknown>>;

export const API = 'https://api.invalid';
const READS = new Set([
  'get',
  'query',
  'due',
  'list',
  'describe',
  'read',
  'getPolicy',
  'ask',
  'token',
  'signingKeys',
  'GET',
]);
const TABLE_CALLS = ['get', 'query', 'put', 'delete', 'due'];
const KUBE_CALLS = ['get', 'list', 'create', 'apply', 'patch', 'delete', 'ask', 'signingKeys'];
const SECRETS_CALLS = [
  ...['list', 'describe', 'read', 'create', 'put', 'promote', 'tag', 'untag', 'setKmsKey', 'getPolicy', 'setPolicy'],
  ...['addReplicas', 'removeReplicas', 'remove', 'restore', 'destroy'],
];
/** A sleeper may always oversleep, and polling any faster would only make histories dear. */
const SHORTEST_POLL = 8 * SECOND;

interface Route extends Pick<Call, 'cluster' | 'host' | 'token'> {
  dryRun?: boolean;
  signal?: AbortSignal | undefined;
  perform(method: string, args: unknown[]): Promise<unknown>;
}

function port<T>({ faults }: Stage, seat: Seat, prefix: string, methods: string[], route: Route): T {
  const { cluster, host, token, signal, dryRun } = route;
  const calls: Twin = {};
  for (const method of methods) {
    calls[method] = (...args) => {
      const call = {
        worker: seat.worker,
        name: `${prefix}.${dryRun ? 'try' : method}`,
        args,
        writes: !READS.has(method) && !dryRun,
        cluster,
        host,
        token,
      };
      return faults.send(call, () => route.perform(method, args), signal);
    };
  }
  return calls as T;
}

function invoke(twin: object, method: string, args: unknown[]): Promise<unknown> {
  return ((twin as Twin)[method] as Twin[string]).apply(twin, args);
}

function tableOf(stage: Stage, seat: Seat): Table {
  return port(stage, seat, 'table', TABLE_CALLS, {
    async perform(method, args) {
      if (method !== 'due' || !stage.faults.has('staleReads')) return invoke(stage.table, method, args);
      return (await stage.table.due(args[0] as number)).filter(() => stage.random.chance(0.5));
    },
  });
}

function secretsOf(stage: Stage, seat: Seat, signal?: AbortSignal): SecretStore {
  const { faults, random, timeline, climate } = stage;
  const staleness = stalenessOf(climate);
  let lastStaleSource: unknown;
  const answering = (method: string, [id]: unknown[]): MemorySecrets => {
    // A read source's change is confirmed by reading twice, which assumes that two reads in a row are not both stale.
    const stale =
      READS.has(method) && faults.has('staleReads') && id !== lastStaleSource && random.chance(climate.stale);
    if (typeof id === 'string' && id.startsWith('shared/')) lastStaleSource = stale ? id : undefined;
    return stale
      ? timeline.asOf(stage.now() - random.pick([SECOND, staleness, staleness]), stage.secrets)
      : stage.secrets;
  };
  const perform: Route['perform'] = (method, args) => invoke(answering(method, args), method, args);
  return {
    ...port<SecretStore>(stage, seat, 'secrets', SECRETS_CALLS, { signal, perform }),
    until: (next) => secretsOf(stage, seat, next),
  };
}

function isListOfClusters(args: unknown[]): boolean {
  return /"kind":"Cluster"|argocd/.test(JSON.stringify(args));
}

/** Nothing could tell a short list from a whole one on a first look, so only later ones come up short. */
function comesUpShort({ faults, table }: Stage): boolean {
  const rows = faults.has('shortLists') ? [...(table.partitions.get('state')?.values() ?? [])] : [];
  return rows.some(({ key, body }) => key.includes('#found#') && body.includes('"discovered"'));
}

function eksOf(stage: Stage, seat: Seat): Eks {
  const names = (): string[] =>
    stage.watch.census.clusters.filter(({ access }) => access === 'eks').map(({ name }) => name);
  const twin = {
    list: async () => (comesUpShort(stage) ? [] : names()),
    describe: async ({ name }) =>
      names().includes(name)
        ? { name, status: 'ACTIVE', tags: {}, endpoint: { server: stage.clusters.get(name)?.server ?? '' } }
        : undefined,
    token: async ({ name }) => stage.clusters.get(name)?.adminToken ?? '',
  };
  const calls = port(stage, seat, 'eks', Object.keys(twin), { perform: (method, args) => invoke(twin, method, args) });
  return { ...calls, homeRegion: 'us-east-1' };
}

function ecrOf(stage: Stage, seat: Seat): Ecr {
  const { ecr, faults } = stage;
  async function perform(_method: string, [who]: unknown[]): Promise<unknown> {
    const login = await ecr.login(who as Parameters<Ecr['login']>[0]);
    if (faults.has('issuingDuds', 'hub')) ecr.logins.delete(login.password);
    return login;
  }
  return { ...port<Ecr>(stage, seat, 'ecr', ['login'], { perform }), hostOf: ecr.hostOf };
}

/** STS, whose token each twin takes for its administrator's. */
function webIdentityOf(stage: Stage, seat: Seat): WebIdentity {
  const perform = async (_method: string, [audience]: unknown[]): Promise<unknown> =>
    stage.hosts.get(String(audience))?.adminToken;
  return port(stage, seat, 'sts', ['token'], { perform });
}

/** As with clusters, only a list that has an earlier one on record to be held against. */
function losesNamespaces({ faults, table }: Stage, cluster: string, [resource]: unknown[]): boolean {
  if (!faults.has('shortLists') || (resource as { kind: string }).kind !== 'Namespace') return false;
  const rows = [...(table.partitions.get('state')?.values() ?? [])];
  return rows.some(({ key, body }) => key.startsWith(`${cluster}#found#`) && body.includes('"listing"'));
}

function httpOf(stage: Stage, seat: Seat): Http {
  return (request) => {
    const { url, method, signal } = request;
    const outside = url.includes('.dkr.ecr.') ? ['registry', stage.ecr.http] : ['garage', stage.garage.http];
    const [prefix, serve] = url.startsWith(API) ? ['api', stage.serveJoin] : outside;
    const route = { signal, perform: () => serve(request) };
    return port<Record<HttpRequest['method'], Http>>(stage, seat, prefix, [method], route)[method](request);
  };
}

function kubeOf(
  stage: Stage,
  seat: Seat,
  endpoint: Endpoint,
  token: string,
  signal: AbortSignal,
  dryRun = false,
): Kube {
  const cluster = hostOf(endpoint.server);
  async function perform(method: string, args: unknown[]): Promise<unknown> {
    const twin = stage.hosts.get(cluster);
    if (!twin) throw new Unreachable(`${cluster} is not known`);
    if (!(endpoint.caCert ?? '').includes(twin.authorities?.serving ?? '')) throw new Error(`TLS to ${cluster} failed`);
    if (!READS.has(method) && stage.faults.has('readOnly', cluster))
      throw new Refused(500, 'an admission webhook is down');
    const fleet = stage.fleets.get(cluster);
    if (fleet) fleet.stalled = stage.faults.has('fleetStalled', cluster);
    if (method === 'list' && isListOfClusters(args) && comesUpShort(stage)) return [];
    if (method === 'list' && losesNamespaces(stage, cluster, args)) return [];
    const reply = await invoke(twin.kube(token, dryRun), method, args);
    const issued = (reply as { status?: { token?: string } } | undefined)?.status?.token;
    if (issued && stage.faults.has('issuingDuds', cluster)) twin.tokens.delete(issued);
    const id = method === 'create' && (reply as { data?: Record<string, string> }).data?.['token-id'];
    if (id && stage.faults.has('issuingDuds', cluster)) stage.authenticators.get(cluster)?.unseen.add(atob(id));
    return reply;
  }
  return {
    ...port<Kube>(stage, seat, 'kube', KUBE_CALLS, {
      cluster: nameOf(cluster),
      host: cluster,
      token,
      signal,
      dryRun,
      perform,
    }),
    as: (other) => kubeOf(stage, seat, endpoint, other, signal, dryRun),
    dryRun: () => kubeOf(stage, seat, endpoint, token, signal, true),
  };
}

export function portsOf(stage: Stage, seat: Seat): Ports {
  const { faults, watch } = stage;

  const emit = (...entry: unknown[]): void =>
    stage.judge(() => watch.requireNoValue(JSON.stringify(entry), 'a log or an event'));
  return {
    clock: {
      now: () => stage.now() + seat.worker.skew,
      sleep: (time) => new Promise((wake) => faults.timer(seat.worker, time < 200 ? time + 1 : SHORTEST_POLL, wake)),
      timeout(time) {
        const controller = new AbortController();
        faults.timer(seat.worker, time, () => controller.abort());
        return controller.signal;
      },
    },
    table: tableOf(stage, seat),
    secrets: secretsOf(stage, seat),
    queue: port(stage, seat, 'queue', ['send'], {
      perform: async (_method, [clusters]) => (clusters as string[]).forEach((cluster) => stage.enqueue(cluster)),
    }),
    events: { publish: async (events) => emit(events) },
    log: {
      info: emit,
      warn(message, fields) {
        stage.note?.(`${seat.worker.name}: ${message}: ${fields?.reason}`);
        emit(message, fields);
      },
    },
    services: async ({ name }) => ({ eks: eksOf, ecr: ecrOf, webIdentity: webIdentityOf })[name](stage, seat),
    http: httpOf(stage, seat),
    dial: async ({ endpoint, token = '' }, signal) => kubeOf(stage, seat, endpoint, token, signal),
  };
}
