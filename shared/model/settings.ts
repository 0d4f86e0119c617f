import type { Mode } from './access.ts';
import type { Labels } from './names.ts';
import type { Matcher } from './selector.ts';

/** A team's limits. Its files are held to them when they are read, and what it was given earlier in each pass. */
export interface Team {
  name: string;
  clusters: Matcher;
  /** Existing accounts that it may mint for, as `namespace/name`. */
  accounts: readonly string[];
  /** Names and globs. */
  namespaces: readonly string[];
  roles: readonly string[];
  /** ARNs and globs. */
  readers: readonly string[];
  sources: readonly string[];
  /** Others' credentials that it may deliver. */
  from: readonly string[];
  secretPrefix?: string | undefined;
  maxTtl?: number | undefined;
}

/** Times are milliseconds. */
export interface Settings {
  rights: Mode;
  resync: number;
  namespaceResync: number;
  minInterval: number;
  settle: number;
  accessTtl: number;
  removeAfter: number;
  maxRemovals: number;
  historyRetention: number;
  allowedServers: readonly string[];
  allowedRoles: readonly string[];
  join: boolean;
  mayBeOffline: Matcher;
  /** The first whose `picks` matches counts. Its `url` is a template. */
  proxies: readonly { picks: Matcher; url: string }[];
  labels: Labels;
  teams: readonly Team[];
}

/** In `settings.allowedRoles`: tokenwheel's own AWS identity. */
export const OWN_ROLE = 'self';
