import {
  CreateSecretCommand,
  DeleteResourcePolicyCommand,
  DeleteSecretCommand,
  DescribeSecretCommand,
  GetResourcePolicyCommand,
  GetSecretValueCommand,
  paginateListSecrets,
  PutResourcePolicyCommand,
  PutSecretValueCommand,
  RemoveRegionsFromReplicationCommand,
  ReplicateSecretToRegionsCommand,
  RestoreSecretCommand,
  SecretsManagerClient,
  TagResourceCommand,
  UntagResourceCommand,
  UpdateSecretCommand,
  UpdateSecretVersionStageCommand,
  type Filter,
  type Tag,
} from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { CURRENT_STAGE, NOTE_STAGE, PREVIOUS_STAGE } from '../../model/aws/secrets.ts';
import { parseAs } from '../../model/schema.ts';
import type { LinkedSecret, SecretHead, SecretStore } from '../../ports/services/secrets.ts';

const RECOVERY_DAYS = 30;
const stagesSchema = z.record(z.string(), z.array(z.string())).optional();
const linkStatus = z.string().default('status unknown');
const headSchema = z.object({
  ARN: z.string(),
  Name: z.string(),
  KmsKeyId: z.string().optional(),
  Tags: z.array(z.object({ Key: z.string(), Value: z.string().default('') })).default([]),
  DeletedDate: z.unknown().optional(),
  // DescribeSecret and ListSecrets each have their own name for it.
  VersionIdsToStages: stagesSchema,
  SecretVersionsToStages: stagesSchema,
  ReplicationStatus: z
    .array(
      z.object({
        Region: z.string(),
        KmsKeyId: z.string().optional(),
        Status: z.string().optional(),
        StatusMessage: z.string().optional(),
      }),
    )
    .optional(),
  CrossAccountReplicas: z.array(z.object({ ReplicaSecretARN: z.string(), ReplicationStatus: linkStatus })).default([]),
  CrossAccountPrimary: z.object({ PrimarySecretARN: z.string(), ReplicationStatus: linkStatus }).optional(),
});
const createdSchema = z.object({ ARN: z.string() });
const valueSchema = createdSchema.extend({ VersionId: z.string(), CreatedDate: z.date() });

function linksOf({
  CrossAccountReplicas: replicas,
  CrossAccountPrimary: primary,
}: z.infer<typeof headSchema>): SecretHead['inOtherAccounts'] {
  const links: LinkedSecret[] = replicas.map((replica) => ({
    arn: replica.ReplicaSecretARN,
    role: 'replica',
    status: replica.ReplicationStatus,
  }));
  if (primary) links.push({ arn: primary.PrimarySecretARN, role: 'primary', status: primary.ReplicationStatus });
  return links.length > 0 ? links : undefined;
}

function headOf(reply: unknown): SecretHead {
  const secret = parseAs(headSchema, reply, "Secrets Manager's description");
  const stages = Object.entries(secret.VersionIdsToStages ?? secret.SecretVersionsToStages ?? {});
  const holderOf = (stage: string): string | undefined => stages.find(([, labels]) => labels.includes(stage))?.[0];
  return {
    arn: secret.ARN,
    name: secret.Name,
    tags: Object.fromEntries(secret.Tags.map(({ Key, Value }) => [Key, Value])),
    kmsKeyId: secret.KmsKeyId,
    currentVersion: holderOf(CURRENT_STAGE),
    noteVersion: holderOf(NOTE_STAGE),
    previousVersion: holderOf(PREVIOUS_STAGE),
    deleted: secret.DeletedDate !== undefined,
    inOtherAccounts: linksOf(secret),
    replicas: secret.ReplicationStatus?.map(({ Region, KmsKeyId, Status, StatusMessage = 'no reason given' }) => ({
      region: Region,
      kmsKeyId: KmsKeyId,
      syncing: Status === 'InSync' || Status === 'Failed' ? undefined : true,
      failure: Status === 'Failed' ? StatusMessage : undefined,
    })),
  };
}

function tagsOf(tags: Readonly<Record<string, string>>): Tag[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

function storeOn(clientFor: (id: string) => SecretsManagerClient, abortSignal?: AbortSignal): SecretStore {
  const options = { abortSignal };
  /** `absent` names the errors that mean "there is no such thing". */
  const call = <T>(
    name: string,
    id: string,
    send: (client: SecretsManagerClient) => Promise<T>,
    about: { absent?: string[]; secret?: string } = {},
  ): Promise<T | undefined> =>
    send(clientFor(id)).catch((error: unknown) => {
      if (isAwsError(error, ...(about.absent ?? []))) return undefined;
      throw awsError(error, `${name} on ${id}`, about.secret);
    });

  return {
    until: (signal) => storeOn(clientFor, signal),

    async list({ prefix = '', tags = {} }) {
      // Filters match prefixes, and a tag's key apart from its value, so they only narrow the search.
      const Filters: Filter[] = Object.values(tags).map((value) => ({ Key: 'tag-value', Values: [value] }));
      if (prefix) Filters.push({ Key: 'name', Values: [prefix] });
      const heads: SecretHead[] = [];
      await call('ListSecrets', prefix || 'our mirrors', async (client) => {
        for await (const page of paginateListSecrets(
          { client, pageSize: 100 },
          { Filters: Filters.length > 0 ? Filters : undefined },
          options,
        )) {
          heads.push(...(page.SecretList ?? []).map(headOf));
        }
      });
      return heads.filter(
        (head) =>
          !head.deleted &&
          head.name.startsWith(prefix) &&
          Object.entries(tags).every(([key, value]) => head.tags[key] === value),
      );
    },

    async describe(SecretId) {
      const absent = ['ResourceNotFoundException'];
      const reply = await call(
        'DescribeSecret',
        SecretId,
        (client) => client.send(new DescribeSecretCommand({ SecretId }), options),
        { absent },
      );
      return reply && headOf(reply);
    },

    async read(SecretId, VersionId) {
      // A secret that is scheduled for deletion gives InvalidRequestException.
      const absent = ['ResourceNotFoundException', 'InvalidRequestException'];
      const reply = await call(
        'GetSecretValue',
        SecretId,
        (client) => client.send(new GetSecretValueCommand({ SecretId, VersionId }), options),
        { absent },
      );
      if (!reply) return undefined;
      const { ARN: arn, VersionId: versionId, CreatedDate } = parseAs(valueSchema, reply, "Secrets Manager's reply");
      return {
        arn,
        versionId,
        createdAt: CreatedDate.getTime(),
        bytes: reply.SecretBinary ?? Buffer.from(reply.SecretString ?? ''),
      };
    },

    async create({ name, text, versionId, tags, kmsKeyId }) {
      const Tags = Object.keys(tags).length > 0 ? tagsOf(tags) : undefined;
      const command = new CreateSecretCommand({
        Name: name,
        SecretString: text,
        ClientRequestToken: versionId,
        Tags,
        KmsKeyId: kmsKeyId,
      });
      const reply = await call('CreateSecret', name, (client) => client.send(command, options), { secret: text });
      return parseAs(createdSchema, reply, "Secrets Manager's reply").ARN;
    },

    async put(SecretId, { text, versionId, stage }) {
      const command = new PutSecretValueCommand({
        SecretId,
        SecretString: text,
        ClientRequestToken: versionId,
        VersionStages: [stage],
      });
      await call('PutSecretValue', SecretId, (client) => client.send(command, options), { secret: text });
    },

    async promote(SecretId, MoveToVersionId, RemoveFromVersionId, VersionStage = CURRENT_STAGE) {
      const command = new UpdateSecretVersionStageCommand({
        SecretId,
        VersionStage,
        MoveToVersionId,
        RemoveFromVersionId,
      });
      await call('UpdateSecretVersionStage', SecretId, (client) => client.send(command, options));
    },

    async tag(SecretId, tags) {
      await call('TagResource', SecretId, (client) =>
        client.send(new TagResourceCommand({ SecretId, Tags: tagsOf(tags) }), options),
      );
    },

    async untag(SecretId, keys) {
      await call('UntagResource', SecretId, (client) =>
        client.send(new UntagResourceCommand({ SecretId, TagKeys: [...keys] }), options),
      );
    },

    async setKmsKey(SecretId, KmsKeyId) {
      await call('UpdateSecret', SecretId, (client) =>
        client.send(new UpdateSecretCommand({ SecretId, KmsKeyId }), options),
      );
    },

    async getPolicy(SecretId) {
      const reply = await call('GetResourcePolicy', SecretId, (client) =>
        client.send(new GetResourcePolicyCommand({ SecretId }), options),
      );
      return reply?.ResourcePolicy;
    },

    async setPolicy(SecretId, ResourcePolicy) {
      if (ResourcePolicy === undefined) {
        await call('DeleteResourcePolicy', SecretId, (client) =>
          client.send(new DeleteResourcePolicyCommand({ SecretId }), options),
        );
        return;
      }
      const command = new PutResourcePolicyCommand({ SecretId, ResourcePolicy, BlockPublicPolicy: true });
      await call('PutResourcePolicy', SecretId, (client) => client.send(command, options));
    },

    async addReplicas(SecretId, replicas) {
      const AddReplicaRegions = replicas.map(({ region, kmsKeyId }) => ({ Region: region, KmsKeyId: kmsKeyId }));
      await call('ReplicateSecretToRegions', SecretId, (client) =>
        client.send(new ReplicateSecretToRegionsCommand({ SecretId, AddReplicaRegions }), options),
      );
    },

    async removeReplicas(SecretId, regions) {
      const command = new RemoveRegionsFromReplicationCommand({ SecretId, RemoveReplicaRegions: [...regions] });
      await call('RemoveRegionsFromReplication', SecretId, (client) => client.send(command, options));
    },

    async remove(SecretId) {
      await call('DeleteSecret', SecretId, (client) =>
        client.send(new DeleteSecretCommand({ SecretId, RecoveryWindowInDays: RECOVERY_DAYS }), options),
      );
    },

    async destroy(SecretId) {
      const command = new DeleteSecretCommand({ SecretId, ForceDeleteWithoutRecovery: true });
      await call('DeleteSecret', SecretId, (client) => client.send(command, options), {
        absent: ['ResourceNotFoundException'],
      });
    },

    async restore(SecretId) {
      await call('RestoreSecret', SecretId, (client) => client.send(new RestoreSecretCommand({ SecretId }), options));
    },
  };
}

/** The `SecretStore` port. A secret named by ARN is asked for in that ARN's region. */
export function secretsManager(home: string | undefined, aws?: AwsOptions): SecretStore {
  const clients = new Map<string | undefined, SecretsManagerClient>();
  return storeOn((id) => {
    const region = /^arn:[^:]*:secretsmanager:([^:]+):/.exec(id)?.[1] ?? home;
    const client = clients.get(region) ?? new SecretsManagerClient({ ...clientConfig(aws), region });
    clients.set(region, client);
    return client;
  });
}
