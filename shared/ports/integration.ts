import type { Access } from '../model/cluster.ts';
import type { LoginPlugin } from '../model/formats/kubeconfig.ts';
import type { Permission } from '../model/kube.ts';
import type { Config } from './config.ts';
import type { Connector, LoginFormat, LoginReaders } from './connector.ts';
import type { DeliveryKind } from './delivery.ts';
import type { Exposer } from './exposure.ts';
import type { Finder } from './finder.ts';
import type { LoginKeeper } from './login-keeper.ts';
import type { RevocableMinter, Source } from './source.ts';

export interface IamStatement {
  actions: string[];
  resources: string[];
  conditions?: Record<string, Record<string, string | string[]>>;
}

/** An ARN in the deployment's partition. The region and the account default to the deployment's. */
export type FormatArn = (parts: { service: string; resource: string; region?: string; account?: string }) => string;

/** All that tokenwheel knows of one outside system. Every part is optional. */
export interface Integration {
  sources?: readonly Source[];
  deliveries?: readonly DeliveryKind[];
  finders?: readonly Finder[];
  connectors?: readonly Connector[];
  loginPlugins?: readonly LoginPlugin[];
  loginFormats?: readonly LoginFormat[];
  loginKeepers?: readonly LoginKeeper[];
  /** One for each of its sources and deliveries that live in a cluster. `access` says so if a kind has none. */
  exposers?: readonly Exposer[];
  /** The source of tokenwheel's own access to a cluster. Just one integration has it. It has a `kubeconfig` field. */
  ownAccess?: RevocableMinter;
  /** Verbs by API group and resource, for the role of `clusters add`: all that any configuration can need. */
  rights?: Readonly<Record<string, Readonly<Record<string, readonly string[]>>>>;
  /** What a pass must be allowed in AWS under this configuration. */
  iam?(config: Config, arn: FormatArn): IamStatement[];
}

/** What a deployment's integrations bring, taken together. The core knows none of it by name. */
export interface Kinds {
  sources: readonly Source[];
  deliveries: readonly DeliveryKind[];
  finders: readonly Finder[];
  connectors: readonly Connector[];
  exposers: readonly Exposer[];
  logins: LoginReaders;
  keepers: readonly LoginKeeper[];
  access: RevocableMinter;
  rights: readonly Permission[];
  iam(config: Config, arn: FormatArn): IamStatement[];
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

export function connectorOf(kinds: Kinds, access: Access): Connector {
  const connector = kinds.connectors.find(({ kind }) => access[kind] !== undefined);
  if (connector) return connector;
  throw new Error(
    `this version of tokenwheel cannot reach a cluster by ${Object.keys(access).join(', ')}. Upgrade it.`,
  );
}

/** By role name, not by account, so that the policy does not grow with the fleet. */
export function assumeRoles(roleArns: readonly (string | undefined)[]): IamStatement[] {
  const roles = new Set(roleArns.flatMap((roleArn) => roleArn?.replace(/:\d{12}:/, ':*:') ?? []));
  return roles.size > 0 ? [{ actions: ['sts:AssumeRole'], resources: [...roles] }] : [];
}
