export interface Replica {
  region: string;
  kmsKeyId?: string | undefined;
}

/** It is in sync unless one of these says otherwise. */
export interface ReplicaState extends Replica {
  /** It is neither in sync nor failed yet, and may become either. */
  syncing?: true | undefined;
  failure?: string | undefined;
}

/** Another account's secret, which is a cross-account replica of this one, or its primary. */
export interface LinkedSecret {
  arn: string;
  role: 'replica' | 'primary';
  status: string;
}

/** All that is known of a secret without reading its value. */
export interface SecretHead {
  arn: string;
  name: string;
  tags: Readonly<Record<string, string>>;
  kmsKeyId?: string | undefined;
  /** The holder of AWSCURRENT. Undefined for an empty secret. */
  currentVersion?: string | undefined;
  /** The holder of `NOTE_STAGE`. */
  noteVersion?: string | undefined;
  /** The holder of AWSPREVIOUS. Undefined while the first version is current. */
  previousVersion?: string | undefined;
  /** Scheduled for deletion: unreadable, and its name is taken. */
  deleted: boolean;
  /** From `describe` only. */
  replicas?: readonly ReplicaState[] | undefined;
  /** From `describe` only. */
  inOtherAccounts?: readonly LinkedSecret[] | undefined;
}

export interface SecretValue {
  arn: string;
  versionId: string;
  /** When this version was made, by the service's clock. */
  createdAt: number;
  bytes: Uint8Array;
}

export interface NewSecret {
  name: string;
  text: string;
  versionId: string;
  tags: Readonly<Record<string, string>>;
  kmsKeyId?: string | undefined;
}

/** Secrets Manager. Any read may be stale for a while, and a listing for longer. `id` is a name or an ARN. */
export interface SecretStore {
  /** The same store, with every call ended by this signal. */
  until(signal: AbortSignal): SecretStore;
  /** Secrets not scheduled for deletion, with exactly these tags and this start to their name. */
  list(filter: { prefix?: string; tags?: Readonly<Record<string, string>> }): Promise<SecretHead[]>;
  describe(id: string): Promise<SecretHead | undefined>;
  /** The current version unless one is named. Undefined if the secret or that version is missing or deleted. */
  read(id: string, versionId?: string): Promise<SecretValue | undefined>;
  /** Gives the ARN. Fails if the name is taken. */
  create(secret: NewSecret): Promise<string>;
  /** Adds a version under this label. An empty secret's first version becomes current whatever the label. */
  put(id: string, version: { text: string; versionId: string; stage: string }): Promise<void>;
  /** Compare-and-swap: moves a label, by default AWSCURRENT, and fails unless `from` holds it. */
  promote(id: string, versionId: string, from: string, stage?: string): Promise<void>;
  tag(id: string, tags: Readonly<Record<string, string>>): Promise<void>;
  untag(id: string, keys: readonly string[]): Promise<void>;
  setKmsKey(id: string, kmsKeyId: string): Promise<void>;
  getPolicy(id: string): Promise<string | undefined>;
  /** Replaces the whole resource policy; undefined deletes it. */
  setPolicy(id: string, policy: string | undefined): Promise<void>;
  addReplicas(id: string, replicas: readonly Replica[]): Promise<void>;
  removeReplicas(id: string, regions: readonly string[]): Promise<void>;
  /** Schedules deletion, with a recovery window. Fails while there are replicas. */
  remove(id: string): Promise<void>;
  restore(id: string): Promise<void>;
  /** Deletes with no recovery window. Safe to repeat. */
  destroy(id: string): Promise<void>;
}
