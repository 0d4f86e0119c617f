import { addressOf, isSameAddress } from '../../core/members/address.ts';
import { keylessOf } from '../../core/members/federation.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { proxyOf } from '../../core/members/proxies.ts';
import { loadState } from '../../core/members/states.ts';
import type { Pass } from '../../core/pass/pass.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { expand } from '../../core/wanted/expand.ts';
import type { WantedSlot } from '../../core/wanted/slots.ts';
import { digest, isSameJson } from '../../lib/hash.ts';
import { endpointOf, type Cluster, type Endpoint, type Login, type StoredLogin } from '../../model/cluster.ts';
import { InputError, NotTried, unlessInvalid } from '../../model/errors.ts';
import { isAllowed } from '../../model/formats/url-pattern.ts';
import { TOKEN_REVIEW } from '../../model/kube.ts';
import type { Settings } from '../../model/settings.ts';
import type { Connector, ConnectorContext } from '../../ports/connector.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { HttpRequest } from '../../ports/services/http.ts';
import type { Kube } from '../../ports/services/kube.ts';

// Anyone who may open a pull request can have a file planned, so the file decides nothing about where secrets go.

function notTried(what: string, address: string): NotTried {
  return new NotTried(
    `the current configuration does not ${what} ${address}. To try it from your own machine, add --allow-server ${address}.`,
  );
}

/** Holds the plan of a file to the places that the current configuration sends each secret to. */
export class Guard {
  private readonly deps: EngineDeps;
  private readonly current: Inventory;
  /** The URL patterns that the person who runs the plan has added. */
  private readonly allowed: readonly string[];

  constructor(deps: EngineDeps, current: Inventory, allowed: readonly string[]) {
    this.deps = deps;
    this.current = current;
    this.allowed = allowed;
  }

  /** The same world, in which no connector gives a login that would go astray. */
  get guardedDeps(): EngineDeps {
    const connectors = this.deps.kinds.connectors.map((connector): Connector => ({
      ...connector,
      login: (context, spec) => this.login(connector, context, spec),
    }));
    return { ...this.deps, kinds: { ...this.deps.kinds, connectors } };
  }

  /** Whether a pass has reached the cluster that its name stands for today. Any other is sent no token to try. */
  private trusts({ inventory, cluster, connection }: PassReader): boolean {
    if (!cluster || !connection || isAllowed(connection.endpoint.server, this.allowed)) return true;
    // A connection was made, so no two clusters hold each other's login.
    const isUnchangedAllTheWay = (one: Cluster | undefined): boolean =>
      one !== undefined &&
      this.isUnchanged(one) &&
      (!one.access.hub || isUnchangedAllTheWay(inventory.clusters.get(one.access.hub.cluster)));
    return isUnchangedAllTheWay(cluster);
  }

  /** Throws if a slot's source would send a secret where it does not today. */
  requireKnownSource(pass: PassReader, slot: WantedSlot): void {
    const sent = pass.cluster && slot.source.sends?.(slot.spec, pass.cluster);
    if (!sent || isAllowed(sent.address, this.allowed)) return;
    if (!this.sentToday(pass).some((today) => isSameJson(today, sent)))
      throw notTried('send this Secret to', sent.address);
  }

  /** Closes every other way by which a source could send a value. */
  confine(pass: Pass): void {
    const { context, connection } = pass;
    const [http, dial] = [context.http, context.dial.bind(context)];
    const isOpen = (url: string): boolean => isAllowed(url.replace(/\?.*/, ''), this.allowedServers);
    Object.assign(context, {
      http: async (request: HttpRequest) => {
        const known = this.sentToday(pass).some(({ address }) => request.url.startsWith(`${address}/`));
        if (known || isOpen(request.url)) return http(request);
        throw notTried('send secrets to', new URL(request.url).origin);
      },
      dial: async (login: Login) => {
        if (this.trusts(pass) && isOpen(login.endpoint.server)) return dial(login);
        throw notTried('send secrets to', login.endpoint.server);
      },
    });
    if (!connection || this.trusts(pass)) return;
    const { kube, endpoint } = connection;
    const refuse = (): never => {
      throw notTried(`send the values of ${pass.name} to`, endpoint.server);
    };
    const ask: Kube['ask'] = async (resource, ...rest) =>
      resource.kind === TOKEN_REVIEW.kind ? refuse() : kube.ask(resource, ...rest);
    const closed = (one: Kube): Kube => ({
      ...one,
      ask,
      as: refuse,
      portForward: refuse,
      dryRun: () => closed(one.dryRun()),
    });
    pass.connection = { ...connection, kube: closed(kube) };
  }

  private get allowedServers(): string[] {
    return [...this.current.config.settings.allowedServers, ...this.allowed];
  }

  private sentToday(pass: PassReader): { address: string; secret: unknown }[] {
    const { current, deps } = this;
    const cluster = current.clusters.get(pass.name);
    if (!cluster || !this.trusts(pass)) return [];
    return current.once(pass, () =>
      [...expand(deps, current, pass.name, pass.state.found.values()).slots.values()].flatMap(
        ({ source, spec }) => unlessInvalid(() => source.sends?.(spec, cluster)) ?? [],
      ),
    );
  }

  private isUnchanged(cluster: Cluster): boolean {
    const today = this.current.clusters.get(cluster.name);
    const wayIn = ({ access, server, caCert, origin }: Cluster): string =>
      digest([access, server, caCert, origin === 'discovered']);
    return [today, today && keylessOf(today)].some((one) => one && wayIn(one) === wayIn(cluster));
  }

  private async login(connector: Connector, context: ConnectorContext, spec: unknown): Promise<StoredLogin> {
    const { cluster, settings } = context;
    const login = await connector.login(context, spec);
    const endpoint = endpointOf(cluster, login.endpoint);
    this.requireKnownProxy(cluster, settings);
    if (isAllowed(endpoint.server, this.allowed)) return login;
    const today = this.current.config.settings;
    const { allowedServers, allowedRoles } = today;
    const refusal = notTried(`send the login of ${cluster.name} to`, endpoint.server);
    if (!isSameJson([settings.allowedServers, settings.allowedRoles], [allowedServers, allowedRoles])) {
      await connector.login({ ...context, settings: today }, spec).catch((error: unknown) => {
        throw error instanceof InputError ? refusal : error;
      });
    }
    if (this.isUnchanged(cluster)) return login;
    const { federation } = connector;
    // A keyless login has no address of its own. It may go to the cluster that its audience names.
    const staysHome = federation
      ? federation.audienceOf(spec, cluster.name) === cluster.name &&
        (await this.lastAnsweredAt(cluster.name, endpoint))
      : cluster.server === undefined && cluster.caCert === undefined;
    if (staysHome) return login;
    throw refusal;
  }

  private async lastAnsweredAt(name: string, endpoint: Endpoint): Promise<boolean> {
    return isSameAddress((await loadState(this.deps, name)).record ?? {}, addressOf(endpoint));
  }

  private requireKnownProxy(cluster: Cluster, settings: Settings): void {
    const proxy = proxyOf(settings, cluster);
    // The file's labels could choose the port.
    const labelled = this.current.clusters.get(cluster.name) ?? { ...cluster, labels: {} };
    if (proxy === undefined || proxy === unlessInvalid(() => proxyOf(this.current.config.settings, labelled))) return;
    const { protocol, host } = new URL(proxy);
    if (!isAllowed(`${protocol}//${host}`, this.allowed))
      throw notTried(`reach ${cluster.name} through`, `${protocol}//${host}`);
  }
}
