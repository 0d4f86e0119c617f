import type { Endpoint, Login } from '../model/cluster.ts';
import type { Permission, Resource } from '../model/kube.ts';
import type { Deployment, Labels } from '../model/names.ts';
import type { Services } from '../model/service.ts';
import type { Settings } from '../model/settings.ts';
import type { LoginReaders } from './connector.ts';
import type { Http } from './services/http.ts';
import type { Kube } from './services/kube.ts';
import type { SecretStore } from './services/secrets.ts';

/** What a source, delivery or finder is given to work in one cluster during one pass. */
export interface ClusterContext {
  readonly deployment: Deployment;
  readonly settings: Settings;
  /** `settings.labels`, which a cluster also needs before it is in a fleet. */
  readonly labels: Labels;
  readonly cluster: { name: string; labels: Labels };
  /** These three throw under `@aws`, which has no API server. */
  readonly kube: Kube;
  readonly endpoint: Endpoint;
  /** The proxy by which we reach it, over the endpoint's own. */
  readonly via?: string | undefined;
  /** Where consumers reach the cluster. */
  readonly published: Endpoint;
  readonly secrets: Pick<SecretStore, 'read' | 'describe'>;
  readonly services: Services;
  readonly logins: LoginReaders;
  readonly http: Http;
  /** It is worth a call to look for what is seldom there. */
  readonly thorough: boolean;
  now(): number;
  /** False only where the login is confined, and this is beyond it. */
  may(permission: Permission): Promise<boolean>;
  /** Where a confined login may list a resource; an undefined item is everywhere. Undefined if it is not confined. */
  listable(resource: Resource): Promise<(string | undefined)[] | undefined>;
  /** Opens a login as it is. Whoever read it from a cluster checks it first. */
  dial(login: Login): Promise<Kube>;
  /** Repeats a write for as long as it is throttled and the pass has time. For one that must not wait for the next pass. */
  persist<T>(write: () => Promise<T>): Promise<T>;
  /** Shares one read, such as a listing, among all that ask for this key during the pass. */
  once<T>(key: string, read: () => Promise<T>): Promise<T>;
}
