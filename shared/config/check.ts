import { deliveryKindOf, type Config, type Kinds } from '../model/config.ts';
import { formatDuration, MINUTE, parseDuration, SECOND } from '../model/duration.ts';
import { suggest } from '../model/errors.ts';
import type { Problem } from '../model/schema.ts';
import { isMinter, type Minter } from '../model/source.ts';
import { compileDocument, compileFinders, sourcesIn } from './compile.ts';
import { checkNames } from './check-names.ts';
import type { ConfigDocument, CredentialDocument } from './schema.ts';

// What no single key can show: how the parts of a configuration fit together.

export interface CheckContext {
  document: ConfigDocument;
  config: Config;
  kinds: Kinds;
  /** Every credential that the file names, also those that could not be read. */
  credentialNames: readonly string[];
  /** False if the settings could not be read, and the defaults stand in for them. */
  settingsKnown: boolean;
}

function under(path: PropertyKey[], problems: readonly Problem[] = []): Problem[] {
  return problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
}

function when(condition: unknown, path: PropertyKey[], message: string, warning?: true): Problem[] {
  return condition ? [{ path, message, warning }] : [];
}

function checkSettings({ config: { settings } }: CheckContext): Problem[] {
  const { minInterval, settle, accessTtl, resync } = settings;
  const leastAccess = Math.max(10 * MINUTE, 2 * minInterval);
  return [
    ...when(
      minInterval <= settle,
      ['minInterval'],
      `It must be more than settle (${formatDuration(settle)}), or nothing would ever be revoked. Raise it, or lower settle.`,
    ),
    ...when(
      accessTtl < leastAccess,
      ['accessTtl'],
      `It must be at least 10m and twice minInterval. Use ${formatDuration(leastAccess)} or more.`,
    ),
    ...when(resync < SECOND, ['resync'], 'It is too short. Use 1s or more.'),
  ];
}

function checkMinted(name: string, credential: CredentialDocument, source: Minter, context: CheckContext): Problem[] {
  const { settings, credentials, deliveries } = context.config;
  const { ttl = 0, renewAt, window } = credentials.get(name) ?? {};
  const { field } = credential.mirror;
  const least = formatDuration(2 * settings.minInterval);
  const delivered = deliveries.some(({ spec }) => spec.from === name);
  return [
    ...(source.check?.(credential[source.kind], { ttl }) ?? []),
    ...when(
      context.settingsKnown && ttl < 2 * settings.minInterval,
      ['ttl'],
      `It must be twice minInterval or more. Use at least ${least}, or lower settings.minInterval.`,
    ),
    ...when(
      renewAt && 'after' in renewAt && renewAt.after >= ttl,
      ['renewAt'],
      'The value would expire first. Use less than ttl, or a share such as 66%.',
    ),
    ...when(
      window && window.duration < MINUTE,
      ['window', 'duration'],
      'The schedule ticks once a minute. Use 1m or more.',
    ),
    ...when(
      field !== undefined && !source.secretFields.includes(field),
      ['mirror', 'field'],
      `"${field}" does not hold the credential. ${suggest(field ?? '', source.secretFields)}`,
    ),
    ...when(
      credential.overlap !== undefined && !delivered && parseDuration(credential.overlap) < ttl,
      ['overlap'],
      'Nothing delivers this credential, so nothing shows that its readers have moved before the earlier value is revoked. Make sure that they re-read the mirror within this time, or omit overlap.',
      true,
    ),
  ];
}

function checkReaders({ mirror: { readers = [], kmsKeyId } }: CredentialDocument): Problem[] {
  return when(
    readers.length > 0 && (kmsKeyId === undefined || kmsKeyId.endsWith('alias/aws/secretsmanager')),
    ['mirror', 'readers'],
    "A reader in another account cannot decrypt with Secrets Manager's default key. If one is, set mirror.kmsKeyId to a KMS key of your own that lets it decrypt.",
    true,
  );
}

function checkCredential(name: string, credential: CredentialDocument, context: CheckContext): Problem[] {
  const [source, second] = sourcesIn(credential, context.kinds);
  const offered = context.kinds.sources.filter(({ foundOnly }) => !foundOnly).map(({ kind }) => kind);
  if (!source) return [{ path: [], message: `It has no source. Add one of: ${offered.join(', ')}.` }];
  if (second)
    return [{ path: [second.kind], message: `It has two sources. Keep either ${source.kind} or ${second.kind}.` }];
  const lifetimeKeys = ['ttl', 'renewAt', 'window', 'overlap'].filter((key) => credential[key] !== undefined);
  return [
    ...when(
      !source.clusterless && !credential.clusters,
      ['clusters'],
      'It is missing. Add a selector, a list of cluster names, or "*".',
    ),
    ...when(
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

function unknownCredential(
  name: string | undefined,
  path: PropertyKey[],
  { credentialNames }: CheckContext,
): Problem[] {
  if (name === undefined || credentialNames.includes(name)) return [];
  return [{ path, message: `There is no credential "${name}". ${suggest(name, credentialNames)}` }];
}

function checkDeliveries(context: CheckContext): Problem[] {
  const { config, kinds, document } = context;
  return config.deliveries.flatMap(({ section, name, spec }) => {
    const credential =
      spec.from !== undefined && Object.hasOwn(document.credentials, spec.from)
        ? document.credentials[spec.from]
        : undefined;
    const [source] = credential ? sourcesIn(credential, kinds) : [];
    const homeless = spec.clusters === undefined && (spec.from === undefined || source?.clusterless);
    return under(
      [section, name],
      [
        ...unknownCredential(spec.from, ['from'], context),
        ...when(
          homeless,
          ['clusters'],
          'It is missing, and there is no slot in a cluster to go by. Add a selector, a list of names, or "*".',
        ),
        ...(spec.from !== undefined && !source ? [] : (deliveryKindOf(kinds, section).check?.(spec, source) ?? [])),
      ],
    );
  });
}

function checkWebhooks(context: CheckContext): Problem[] {
  return [...context.config.webhooks].flatMap(([name, hook]) =>
    under(
      ['webhooks', name],
      [
        ...(hook.credentials ?? []).flatMap((credential, index) =>
          unknownCredential(credential, ['credentials', index], context),
        ),
        ...unknownCredential(hook.do?.credential, ['do', 'credential'], context),
      ],
    ),
  );
}

function checkHubs({ config }: CheckContext): Problem[] {
  const hubs = new Map(
    config.clusters.flatMap(({ name, access }) => ('hub' in access ? [[name, access.hub.cluster] as const] : [])),
  );
  return [...hubs.keys()].flatMap((name) => {
    let hub = hubs.get(name);
    for (let steps = 0; hub !== undefined && hub !== name && steps < hubs.size; steps++) hub = hubs.get(hub);
    return when(
      hub === name,
      ['clusters', name, 'kubeconfigSecret', 'cluster'],
      'Its kubeconfig can only be read by way of itself. Keep it in Secrets Manager, or in another cluster.',
    );
  });
}

export function checkDocument(given: Omit<CheckContext, 'config'>): Problem[] {
  const { document, kinds } = given;
  const context = { ...given, config: compileDocument(document, kinds) };
  return [
    ...under(['settings'], checkSettings(context)),
    ...checkHubs(context),
    ...Object.entries(document.credentials).flatMap(([name, credential]) =>
      under(['credentials', name], checkCredential(name, credential, context)),
    ),
    ...checkDeliveries(context),
    ...compileFinders(document, kinds).flatMap(({ finder, spec, index }) =>
      under([finder.section, index], finder.check?.(spec)),
    ),
    ...checkWebhooks(context),
    ...checkNames(context.config, kinds, namedClusters(context)),
  ];
}

/** The clusters that are known without asking anyone: those declared, and those that a list names. */
function namedClusters({ config, document }: CheckContext): { name: string; labels: Record<string, string> }[] {
  const selectors = [...Object.values(document.credentials), ...config.deliveries.map(({ spec }) => spec)].map(
    ({ clusters }) => clusters,
  );
  const listed = selectors
    .flatMap((selector) => (Array.isArray(selector) ? selector : []))
    .map((name) => ({ name, labels: {} }));
  return [...new Map([...listed, ...config.clusters].map((cluster) => [cluster.name, cluster])).values()];
}
