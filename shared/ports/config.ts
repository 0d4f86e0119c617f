import type { Cluster } from '../model/cluster.ts';
import type { DeliverySpec } from '../model/delivery.ts';
import type { Matcher } from '../model/selector.ts';
import type { Settings } from '../model/settings.ts';
import type { SlotDeclaration } from '../model/slot.ts';
import type { Webhook } from '../model/webhook.ts';
import type { Finder } from './finder.ts';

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
  /** For a team's: it lands in no other cluster, and in no namespace but these names and globs. */
  limits?: { team: string; clusters: Matcher; namespaces: readonly string[] } | undefined;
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
  /** Their names. What a team declares is among the credentials and deliveries. */
  teams: readonly string[];
  notify: readonly { secret: string; team?: string | undefined; format?: 'slack' | 'teams' | undefined }[];
}
