import * as z from 'zod';
import { digest } from '../lib/hash.ts';
import type { Cluster, Host } from '../model/cluster.ts';
import type { DeliverySpec } from '../model/delivery.ts';
import { parseDuration } from '../model/duration.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import { parseAs } from '../model/schema.ts';
import { matcherOf, narrowed, type Matcher, type Selector } from '../model/selector.ts';
import type { Settings, Team } from '../model/settings.ts';
import { teamFor, teamOf } from '../model/teams.ts';
import type { Config, CredentialDeclaration, DeliveryDeclaration, FinderDeclaration } from '../ports/config.ts';
import type { Kinds } from '../ports/integration.ts';
import { isMinter, type Source } from '../ports/source.ts';
import { DEFAULT_RENEW_AT, DEFAULT_TTL, parseRenewAt } from './credential-schema.ts';
import {
  configSchema,
  DEFAULT_RETENTION,
  type ClusterDocument,
  type ConfigDocument,
  type CredentialDocument,
} from './schema.ts';
import { DEFAULT_SOURCES } from './teams/allowed.ts';
import type { TeamDocument } from './teams/schema.ts';

export function sourcesIn(credential: CredentialDocument, kinds: Kinds): Source[] {
  return kinds.sources.filter(({ kind }) => credential[kind] !== undefined);
}

function limitsOf({ teams }: ConfigDocument, name: string): TeamDocument | undefined {
  const team = teams && teamOf({ teams: Object.keys(teams) }, name);
  return team === undefined ? undefined : teams?.[team];
}

/** Fills in the defaults that depend on the source: a value that is only read has no lifetime of our choosing. */
export function withSourceDefaults(document: ConfigDocument, kinds: Kinds): ConfigDocument {
  const credentials = Object.entries(document.credentials).map(([name, credential]): [string, CredentialDocument] => {
    const minter = sourcesIn(credential, kinds).find(isMinter);
    const usual = minter?.defaultTtl ?? DEFAULT_TTL;
    const most = limitsOf(document, name)?.maxTtl ?? usual;
    const { ttl = parseDuration(most) < parseDuration(usual) ? most : usual, renewAt = DEFAULT_RENEW_AT } = credential;
    return [name, minter ? { ...credential, ttl, renewAt } : credential];
  });
  return { ...document, credentials: Object.fromEntries(credentials) };
}

function compileTeam(name: string, limits: TeamDocument): Team {
  const {
    namespaces,
    accounts = [],
    roles = [],
    readers = [],
    sources = DEFAULT_SOURCES,
    from = [],
    secretPrefix,
  } = limits;
  const [clusters, maxTtl] = [matcherOf(limits.clusters), optional(limits.maxTtl, parseDuration)];
  return { name, clusters, namespaces, accounts, roles, readers, sources, from, secretPrefix, maxTtl };
}

function compileSettings({ settings, teams = {} }: ConfigDocument): Settings {
  return {
    ...settings,
    rights: settings.rights ?? 'full',
    resync: parseDuration(settings.resync),
    namespaceResync: parseDuration(settings.namespaceResync),
    minInterval: parseDuration(settings.minInterval),
    settle: parseDuration(settings.settle),
    accessTtl: parseDuration(settings.accessTtl),
    removeAfter: parseDuration(settings.removeAfter),
    historyRetention: parseDuration(settings.historyRetention ?? DEFAULT_RETENTION),
    mayBeOffline: matcherOf(settings.mayBeOffline),
    proxies: settings.proxies?.map(({ clusters, url }) => ({ picks: matcherOf(clusters), url })) ?? [],
    labels: settings.labels ?? {},
    teams: Object.entries(teams).map(([name, limits]) => compileTeam(name, limits)),
  };
}

function compileCluster(name: string, entry: ClusterDocument, { connectors }: Kinds): Cluster {
  const { context, labels, publish } = entry;
  const connector = connectors.find(({ key, schema }) => schema.safeParse(entry[key]).success);
  const access = { ...(connector && { [connector.kind]: entry[connector.key] }), context };
  return { name, labels, origin: 'configured', access, publish, keyless: connector?.federation && true };
}

function optional<T, R>(value: T | undefined, convert: (value: T) => R): R | undefined {
  return value === undefined ? undefined : convert(value);
}

function compileCredential(name: string, credential: CredentialDocument, { kind }: Source): CredentialDeclaration {
  return {
    name,
    source: { kind, spec: credential[kind] },
    picks: optional(credential.clusters, matcherOf),
    ttl: optional(credential.ttl, parseDuration),
    renewAt: optional(credential.renewAt, parseRenewAt),
    window: optional(credential.window, (window) => ({ ...window, duration: parseDuration(window.duration) })),
    overlap: optional(credential.overlap, parseDuration),
    mirror: credential.mirror,
  };
}

function compileDeliveries(document: ConfigDocument, kinds: Kinds, settings: Settings): DeliveryDeclaration[] {
  return kinds.deliveries.flatMap(({ section }) =>
    Object.entries(document[section] as Record<string, DeliverySpec>).map(([name, spec]) => {
      const team = teamFor(settings, name);
      const limits = team && { team: team.name, clusters: team.clusters, namespaces: team.namespaces };
      return { section, name, spec, picks: optional(spec.clusters, matcherOf), ...(limits && { limits }) };
    }),
  );
}

/** The first to name a place has it, so the teams' entries come last. Each keeps to its team's clusters. */
function confined<T extends { name: string; picks: Matcher | undefined }>(entries: T[], settings: Settings): T[] {
  const teams = entries.flatMap((entry) => {
    const team = teamFor(settings, entry.name);
    return team ? [{ ...entry, picks: entry.picks && narrowed(entry.picks, team.clusters) }] : [];
  });
  return [...entries.filter(({ name }) => !teamFor(settings, name)), ...teams];
}

/** `@aws` has no labels, so it would pass every selector that only excludes. It must be named. */
function hostMatcher(hosts: Selector): Matcher {
  const matches = matcherOf(hosts);
  const test = (host: Host): boolean => (host.name !== AWS_CLUSTER || Array.isArray(hosts)) && matches(host);
  return Object.assign(test, { selector: hosts });
}

const entriesSchema = z.array(z.looseObject({ kind: z.string() })).default([]);

export function compileFinders(document: ConfigDocument, kinds: Kinds): (FinderDeclaration & { index: number })[] {
  return kinds.finders.flatMap((finder) =>
    entriesSchema
      .parse(document[finder.section])
      .flatMap((spec, index) =>
        spec.kind === finder.kind
          ? [{ id: digest([finder.section, spec]), finder, spec, index, picks: hostMatcher(finder.hosts(spec)) }]
          : [],
      ),
  );
}

export function compileDocument(document: ConfigDocument, kinds: Kinds): Config {
  const credentials = Object.entries(document.credentials).flatMap(([name, credential]) =>
    sourcesIn(credential, kinds).map((source) => compileCredential(name, credential, source)),
  );
  const settings = compileSettings(document);
  return {
    settings,
    clusters: Object.entries(document.clusters).map(([name, cluster]) => compileCluster(name, cluster, kinds)),
    credentials: new Map(confined(credentials, settings).map((credential) => [credential.name, credential])),
    deliveries: confined(compileDeliveries(document, kinds, settings), settings),
    finders: compileFinders(document, kinds).sort((a, b) => a.index - b.index),
    webhooks: new Map(Object.entries(document.webhooks)),
    teams: settings.teams.map(({ name }) => name),
    notify: document.notify ?? [],
  };
}

/** The engine's view of a stored configuration, or of the defaults when none has been applied. */
export function compileStored(stored: unknown, kinds: Kinds): Config {
  const document = parseAs(configSchema(kinds), stored ?? { version: 1 }, 'the stored configuration');
  return compileDocument(withSourceDefaults(document, kinds), kinds);
}
