import type { Clock } from '../../lib/clock.ts';
import type { Login } from '../../model/cluster.ts';
import type { HistoryEvent } from '../../model/history.ts';
import type { Deployment } from '../../model/names.ts';
import type { Services } from '../../model/service.ts';
import type { Config } from '../config.ts';
import type { Kinds } from '../integration.ts';
import type { Http } from './http.ts';
import type { Kube } from './kube.ts';
import type { SecretStore } from './secrets.ts';
import type { Table } from './table.ts';

export interface Queue {
  /** One message for each cluster, job or inbox. A second message with the same key and `cause` may be dropped. */
  send(keys: readonly string[], cause: string): Promise<void>;
}

export interface EventBus {
  publish(events: readonly HistoryEvent[]): Promise<void>;
}

export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

export interface Log {
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
}

/** What is needed to read the fleet and to record requests. It reaches no cluster and no secret. */
export interface StoreDeps {
  deployment: Deployment;
  clock: Clock;
  /** Sixteen random hex digits. */
  newId: () => string;
  table: Table;
  /** Omitted: what is due waits for the next tick, or for `run`. */
  queue?: Queue | undefined;
  log: Log;
  kinds: Kinds;
  /** Turns a stored configuration into the engine's terms. Undefined gives the defaults. */
  compile: (document: unknown) => Config;
}

/** Everything outside the engine. */
export interface EngineDeps extends StoreDeps {
  secrets: SecretStore;
  services: Services;
  http: Http;
  events?: EventBus | undefined;
  /** For history: who started this process's passes by hand. Omitted: the schedule. */
  runBy?: string | undefined;
  /** This is the stack's function, whose AWS rights the construct sets. */
  inStack?: boolean | undefined;
  /** From a `--kubeconfig`, for a command that looks further than a confined login may: who might lead to this server. */
  administrators?: ((server: string) => Promise<Login[]>) | undefined;
  /** Opens a login whose `signer`, if it had one, has been turned into a token. */
  dial: (login: Login, signal: AbortSignal) => Promise<Kube>;
}

/** A secret's current text and its previous one. None if it is missing. */
export type SigningKeys = (secretId: string) => Promise<string[]>;
