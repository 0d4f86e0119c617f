import { formatDuration, MINUTE, parseDuration } from '../model/duration.ts';
import { suggest } from '../model/errors.ts';
import { problemIf, type Problem } from '../model/schema.ts';
import { canRevoke, isMinter, type Minter } from '../ports/source.ts';
import type { CheckContext } from './check-context.ts';
import { sourcesIn } from './compile.ts';
import type { CredentialDocument } from './schema.ts';

// Whether a credential's keys suit its source, and the settings.

function checkMinted(name: string, credential: CredentialDocument, source: Minter, context: CheckContext): Problem[] {
  const { settings, credentials, deliveries } = context.config;
  const { ttl = 0, renewAt, window } = credentials.get(name) ?? {};
  const { field } = credential.mirror;
  const least = formatDuration(2 * settings.minInterval);
  const delivered = deliveries.some(({ spec }) => spec.from === name);
  return [
    ...(source.check?.(credential[source.kind], { ttl }) ?? []),
    ...problemIf(
      context.settingsKnown && ttl < 2 * settings.minInterval,
      ['ttl'],
      `It must be twice minInterval or more. Use at least ${least}, or lower settings.minInterval.`,
    ),
    ...problemIf(
      renewAt && 'after' in renewAt && renewAt.after >= ttl,
      ['renewAt'],
      'The value would expire first. Use less than ttl, or a share such as 66%.',
    ),
    ...problemIf(
      window && window.duration < MINUTE,
      ['window', 'duration'],
      'The schedule ticks once a minute. Use 1m or more.',
    ),
    ...problemIf(
      field !== undefined && !source.secretFields.includes(field),
      ['mirror', 'field'],
      `"${field}" does not hold the credential. ${suggest(field ?? '', source.secretFields)}`,
    ),
    ...problemIf(
      credential.overlap !== undefined && !canRevoke(source),
      ['overlap'],
      `A ${source.kind} value cannot be revoked, so an earlier one works until it expires. Remove this.`,
    ),
    ...problemIf(
      credential.overlap !== undefined && canRevoke(source) && !delivered && parseDuration(credential.overlap) < ttl,
      ['overlap'],
      'Nothing delivers this credential, so nothing shows that its readers have moved before the earlier value is revoked. Make sure that they re-read the mirror within this time, or omit overlap.',
      true,
    ),
  ];
}

function checkReaders({ mirror: { readers = [], kmsKeyId } }: CredentialDocument): Problem[] {
  return problemIf(
    readers.length > 0 && (kmsKeyId === undefined || kmsKeyId.endsWith('alias/aws/secretsmanager')),
    ['mirror', 'readers'],
    "A reader in another account cannot decrypt with Secrets Manager's default key. If one is, set mirror.kmsKeyId to a KMS key of your own that lets it decrypt.",
    true,
  );
}

export function checkCredential(name: string, credential: CredentialDocument, context: CheckContext): Problem[] {
  const [source, second] = sourcesIn(credential, context.kinds);
  const offered = context.kinds.sources.filter(({ foundOnly }) => !foundOnly).map(({ kind }) => kind);
  if (!source) return [{ path: [], message: `It has no source. Add one of: ${offered.join(', ')}.` }];
  if (second)
    return [{ path: [second.kind], message: `It has two sources. Keep either ${source.kind} or ${second.kind}.` }];
  const lifetimeKeys = ['ttl', 'renewAt', 'window', 'overlap'].filter((key) => credential[key] !== undefined);
  return [
    ...problemIf(
      !source.clusterless && !credential.clusters,
      ['clusters'],
      'It is missing. Add a selector, a list of cluster names, or "*".',
    ),
    ...problemIf(
      source.clusterless && credential.clusters,
      ['clusters'],
      `A ${source.kind} source is in no cluster. Remove this.`,
    ),
    ...checkReaders(credential),
    ...(isMinter(source)
      ? checkMinted(name, credential, source, context)
      : lifetimeKeys.map((key) => ({
          path: [key],
          message: `A ${source.kind} source is read, not minted. Remove this.`,
        }))),
  ];
}
