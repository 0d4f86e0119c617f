import type { Cluster } from './cluster.ts';
import type { DeliveryKind, DeliverySpec } from './delivery.ts';
import type { Finder } from './finder.ts';
import type { Matcher } from './selector.ts';
import type { SlotDeclaration } from './slot.ts';
import type { Source } from './source.ts';
import type { Webhook } from './webhook.ts';

/** Times are milliseconds. */
export interface Settings {
  resync: number;
  minInterval: number;
  settle: number;
  accessTtl: number;
  removeAfter: number;
  maxRemovals: number;
  allowedServers: readonly string[];
  allowedRoles: readonly string[];
  join: boolean;
  mayBeOffline: Matcher;
}

export interface CredentialDeclaration extends SlotDeclaration {
  /** Undefined for a source that lives in no cluster. */
  picks: Matcher | undefined;
}

export interface DeliveryDeclaration {
  section: string;
  name: string;
  spec: DeliverySpec;
  /** Undefined: each slot's own cluster. */
  picks: Matcher | undefined;
}

export interface FinderDeclaration {
  /** Steady while the entry is unchanged, wherever it stands in its list. */
  id: string;
  finder: Finder;
  spec: unknown;
  picks: Matcher;
}

/** The configuration in the engine's terms. */
export interface Config {
  settings: Settings;
  clusters: readonly Cluster[];
  credentials: ReadonlyMap<string, CredentialDeclaration>;
  deliveries: readonly DeliveryDeclaration[];
  finders: readonly FinderDeclaration[];
  webhooks: ReadonlyMap<string, Webhook>;
}

/** Every kind that a deployment knows. The engine knows none by name. */
export interface Kinds {
  sources: readonly Source[];
  deliveries: readonly DeliveryKind[];
  finders: readonly Finder[];
  /** The source of tokenwheel's own access to a cluster. It must have a `kubeconfig` field. */
  access: Source;
}

export function sourceOf(kinds: Kinds, kind: string): Source {
  const source = [...kinds.sources, kinds.access].find((candidate) => candidate.kind === kind);
  if (source) return source;
  throw new Error(`this version of tokenwheel has no source "${kind}". Upgrade it.`);
}

export function deliveryKindOf(kinds: Kinds, section: string): DeliveryKind {
  const kind = kinds.deliveries.find((candidate) => candidate.section === section);
  if (kind) return kind;
  throw new Error(`this version of tokenwheel has no "${section}" deliveries. Upgrade it.`);
}
