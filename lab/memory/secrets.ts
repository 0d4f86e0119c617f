import type { Clock } from '../../shared/lib/clock.ts';
import {
  CURRENT_STAGE,
  nameInArn,
  NOTE_STAGE,
  PREVIOUS_STAGE,
  VERSIONS_A_DAY,
} from '../../shared/model/aws/secrets.ts';
import { DAY } from '../../shared/model/duration.ts';
import { Refused } from '../../shared/model/errors.ts';
import type {
  NewSecret,
  Replica,
  ReplicaState,
  SecretHead,
  SecretStore,
  SecretValue,
} from '../../shared/ports/services/secrets.ts';
import { checkName, checkPolicy, checkTags, checkVersion } from './secret-limits.ts';

export interface StoredSecret {
  arn: string;
  name: string;
  tags: Record<string, string>;
  kmsKeyId?: string | undefined;
  values: Map<string, string>;
  /** From label to version. */
  stages: Map<string, string>;
  policy?: string | undefined;
  replicas: ReplicaState[];
  deleted: boolean;
}

/** The twin of the Secrets Manager adapter. */
export class MemorySecrets implements SecretStore {
  readonly secrets = new Map<string, StoredSecret>();
  /** Whether a new replica is `InProgress` until `finishReplication`, as AWS's are for a while. */
  slowReplicas = false;
  /** By version id. */
  createdAt = new Map<string, number>();
  private created = 0;
  /** By ARN: when each version of the last day was put. */
  private readonly recent = new Map<string, number[]>();
  private readonly time: Pick<Clock, 'now'> | undefined;

  /** With a clock, it keeps to the limit on versions. */
  constructor(time?: Pick<Clock, 'now'>) {
    this.time = time;
  }

  until(): SecretStore {
    return this;
  }

  async list({ prefix = '', tags = {} }: Parameters<SecretStore['list']>[0]): Promise<SecretHead[]> {
    return [...this.secrets.values()]
      .filter(
        (secret) =>
          !secret.deleted &&
          secret.name.startsWith(prefix) &&
          Object.entries(tags).every(([key, value]) => secret.tags[key] === value),
      )
      .map((secret) => ({ ...headOf(secret), replicas: undefined }));
  }

  async describe(id: string): Promise<SecretHead | undefined> {
    const secret = this.find(id);
    return secret && headOf(secret);
  }

  async read(id: string, version?: string): Promise<SecretValue | undefined> {
    const secret = this.find(id);
    const versionId = version ?? secret?.stages.get(CURRENT_STAGE) ?? '';
    const text = secret?.values.get(versionId);
    return secret && !secret.deleted && text !== undefined
      ? { arn: secret.arn, versionId, createdAt: this.createdAt.get(versionId) ?? 0, bytes: Buffer.from(text) }
      : undefined;
  }

  async create({ name, text, versionId, tags, kmsKeyId }: NewSecret): Promise<string> {
    checkName(name);
    checkTags(tags);
    const taken = this.secrets.get(name);
    if (taken && !taken.deleted && taken.values.get(versionId) === text) return taken.arn;
    if (taken) throw new Refused(400, `the secret ${name} already exists`);
    const arn = `arn:aws:secretsmanager:us-east-1:123456789012:secret:${name}-${String(this.created++).padStart(6, '0')}`;
    const secret: StoredSecret = {
      arn,
      name,
      tags: { ...tags },
      kmsKeyId,
      values: new Map(),
      stages: new Map(),
      replicas: [],
      deleted: false,
    };
    addVersion(secret, text, versionId, CURRENT_STAGE);
    this.createdAt.set(versionId, this.time?.now() ?? 0);
    this.secrets.set(name, secret);
    return arn;
  }

  async put(id: string, { text, versionId, stage }: { text: string; versionId: string; stage: string }): Promise<void> {
    const [secret, now] = [this.live(id), this.time?.now()];
    if (now !== undefined && !secret.values.has(versionId)) {
      const kept = this.recent.get(secret.arn)?.filter((at) => now - at < DAY) ?? [];
      if (kept.length >= VERSIONS_A_DAY) throw new Error('LimitExceededException: the secret has too many versions');
      this.recent.set(secret.arn, [...kept, now]);
      this.createdAt.set(versionId, now);
    }
    addVersion(secret, text, versionId, stage);
  }

  async promote(id: string, versionId: string, from: string, stage: string = CURRENT_STAGE): Promise<void> {
    const secret = this.live(id);
    if (secret.stages.get(stage) !== from) throw new Error(`${stage} is not on version ${from}`);
    if (!secret.values.has(versionId)) throw new Error(`there is no version ${versionId}`);
    label(secret, stage, versionId);
  }

  async tag(id: string, tags: Readonly<Record<string, string>>): Promise<void> {
    const secret = this.live(id);
    checkTags({ ...secret.tags, ...tags });
    Object.assign(secret.tags, tags);
  }

  async untag(id: string, keys: readonly string[]): Promise<void> {
    for (const key of keys) Reflect.deleteProperty(this.live(id).tags, key);
  }

  async setKmsKey(id: string, kmsKeyId: string): Promise<void> {
    this.live(id).kmsKeyId = kmsKeyId;
  }

  async getPolicy(id: string): Promise<string | undefined> {
    return this.live(id).policy;
  }

  async setPolicy(id: string, policy: string | undefined): Promise<void> {
    if (policy !== undefined) checkPolicy(policy);
    this.live(id).policy = policy;
  }

  async addReplicas(id: string, replicas: readonly Replica[]): Promise<void> {
    const state = this.slowReplicas ? { syncing: true as const } : {};
    this.live(id).replicas.push(...replicas.map((replica) => ({ ...replica, ...state })));
  }

  /** Every replica that is `InProgress` becomes `InSync` or, given a reason, `Failed`. */
  finishReplication(failure?: string): void {
    for (const secret of this.secrets.values())
      secret.replicas = secret.replicas.map(({ syncing, ...replica }) => (syncing ? { ...replica, failure } : replica));
  }

  async removeReplicas(id: string, regions: readonly string[]): Promise<void> {
    const secret = this.live(id);
    secret.replicas = secret.replicas.filter(({ region }) => !regions.includes(region));
  }

  async remove(id: string): Promise<void> {
    const secret = this.live(id);
    if (secret.replicas.length > 0) throw new Error(`the secret ${id} still has replicas`);
    secret.deleted = true;
  }

  async destroy(id: string): Promise<void> {
    const secret = this.find(id);
    if (secret?.replicas.length) throw new Error(`the secret ${id} still has replicas`);
    if (secret) this.secrets.delete(secret.name);
  }

  async restore(id: string): Promise<void> {
    const secret = this.find(id);
    if (!secret) throw new Error(`there is no secret ${id}`);
    secret.deleted = false;
  }

  private find(id: string): StoredSecret | undefined {
    if (!id.startsWith('arn:')) return this.secrets.get(id);
    const secret = this.secrets.get(nameInArn(id));
    return secret?.arn === id ? secret : undefined;
  }

  private live(id: string): StoredSecret {
    const secret = this.find(id);
    if (!secret || secret.deleted) throw new Error(`the secret ${id} is missing or marked for deletion`);
    return secret;
  }
}

function label(secret: StoredSecret, stage: string, versionId: string): void {
  const holder = secret.stages.get(stage);
  if (stage === CURRENT_STAGE && holder !== undefined && holder !== versionId)
    secret.stages.set(PREVIOUS_STAGE, holder);
  secret.stages.set(stage, versionId);
}

function addVersion(secret: StoredSecret, text: string, versionId: string, stage: string): void {
  checkVersion(versionId, text);
  if ((secret.values.get(versionId) ?? text) !== text)
    throw new Error(`version ${versionId} already holds another value`);
  if (secret.values.has(versionId)) return;
  secret.values.set(versionId, text);
  label(secret, stage, versionId);
  if (!secret.stages.has(CURRENT_STAGE)) label(secret, CURRENT_STAGE, versionId);
}

function headOf({ arn, name, tags, kmsKeyId, stages, deleted, replicas }: StoredSecret): SecretHead {
  return {
    arn,
    name,
    tags: { ...tags },
    kmsKeyId,
    currentVersion: stages.get(CURRENT_STAGE),
    noteVersion: stages.get(NOTE_STAGE),
    previousVersion: stages.get(PREVIOUS_STAGE),
    deleted,
    replicas: [...replicas],
  };
}
