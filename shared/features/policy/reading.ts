import { InputError, suggest } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { defaultMirrorName, nameSchema } from '../../model/names.ts';
import type { Config } from '../../ports/config.ts';
import type { FormatArn, IamStatement } from '../../ports/integration.ts';
import { checkValid } from '../commands/valid.ts';

/** A deployment, as far as a policy for it must know. Under the construct, an ARN may hold CDK tokens. */
export interface PolicyScope {
  name: string;
  config: Config;
  arn: FormatArn;
  /** The ARN of the key for mirrors that name none. */
  defaultKey?: string | undefined;
  /** What else to try for a credential that `config` does not have. */
  ifUnknown?: string | undefined;
}

export interface Reading {
  credential: string;
  /** Omitted: every cluster, with those that are added later. */
  cluster?: string | undefined;
}

/** A mirror's name template as an IAM pattern. */
export function mirrorPattern(template: string, known: Readonly<Record<string, string | undefined>>): string {
  return template.replace(/\{\{([^{}]*)\}\}/g, (_match, variable: string) => known[variable.trim()] ?? '*');
}

/** Holds the use of a key to Secrets Manager, and to these secrets. */
export function forSecrets(secrets: string[]): NonNullable<IamStatement['conditions']> {
  return {
    StringLike: { 'kms:ViaService': 'secretsmanager.*.amazonaws.com', 'kms:EncryptionContext:SecretARN': secrets },
  };
}

function decrypting(secret: string, key: string, conditions: IamStatement['conditions'] = {}): IamStatement {
  return { actions: ['kms:Decrypt'], resources: [key], conditions: { ...conditions, ...forSecrets([secret]) } };
}

/** A key is written as an id, an alias or the ARN of either, and IAM knows an alias only by a condition. */
function decryptingWith(arn: FormatArn, secret: string, key: string, region?: string): IamStatement {
  const [, place = arn({ service: 'kms', region, resource: '' }), name = key] = /^(arn:.*:)([^:]+)$/.exec(key) ?? [];
  return name.startsWith('alias/')
    ? decrypting(secret, `${place}key/*`, { 'ForAnyValue:StringEquals': { 'kms:ResourceAliases': name } })
    : decrypting(secret, `${place}key/${name.replace(/^key\//, '')}`);
}

/** Reading one credential's mirrors and their replicas. */
export function readingStatements(scope: PolicyScope, { credential, cluster }: Reading): IamStatement[] {
  const { name, config, arn, defaultKey, ifUnknown = '' } = scope;
  const declaration = config.credentials.get(credential);
  if (!declaration)
    throw new InputError(
      `there is no credential "${credential}". ${suggest(credential, [...config.credentials.keys()])} ${ifUnknown}`.trimEnd(),
    );
  if (cluster !== undefined) checkValid(nameSchema, cluster);

  const { mirror = {} } = declaration;
  const template = mirror.name ?? defaultMirrorName(name, credential, '{{cluster}}');
  const resource = `secret:${mirrorPattern(template, { credential, cluster })}-??????`;
  // A name of one's own choosing, such as `ci/{{cluster}}`, can match other secrets too. The marks cannot.
  const marks = {
    [`secretsmanager:ResourceTag/${MARK.credential}`]: credential,
    ...(cluster !== undefined && { [`secretsmanager:ResourceTag/${MARK.cluster}`]: cluster }),
  };
  const copies: { region?: string; kmsKeyId?: string | undefined }[] = [mirror, ...(mirror.replicas ?? [])];
  return copies.flatMap(({ region, kmsKeyId }) => {
    const secret = arn({ service: 'secretsmanager', resource, region });
    const reading: IamStatement = {
      actions: ['secretsmanager:GetSecretValue', 'secretsmanager:DescribeSecret'],
      resources: [secret],
      ...(mirror.name !== undefined && { conditions: { StringEquals: marks } }),
    };
    if (kmsKeyId !== undefined) return [reading, decryptingWith(arn, secret, kmsKeyId, region)];
    return defaultKey && !region ? [reading, decrypting(secret, defaultKey)] : [reading];
  });
}
