import { formatDuration, MINUTE, SECOND } from '../model/duration.ts';
import { suggest } from '../model/errors.ts';
import { type Permission, SECRET } from '../model/kube.ts';
import { problemIf, type Problem } from '../model/schema.ts';
import { connectorOf, deliveryKindOf } from '../ports/integration.ts';
import { under, type CheckContext } from './check-context.ts';
import { checkCredential } from './check-credential.ts';
import { checkNames } from './check-names.ts';
import { compileDocument, compileFinders, sourcesIn } from './compile.ts';
import { checkTeams } from './teams/check.ts';

// What no single key can show: how the parts of a configuration fit together.

/** Secrets Manager keeps each version for a day, and has room for about 100. */
const SAFE_INTERVAL = 15 * MINUTE;

function checkSettings({ config: { settings } }: CheckContext): Problem[] {
  const { minInterval, settle, accessTtl } = settings;
  const leastAccess = Math.max(10 * MINUTE, 2 * minInterval);
  return [
    ...problemIf(
      minInterval <= settle,
      ['minInterval'],
      `It must be more than settle (${formatDuration(settle)}), or nothing would ever be revoked. Raise it, or lower settle.`,
    ),
    ...problemIf(
      minInterval < SAFE_INTERVAL,
      ['minInterval'],
      'Secrets Manager has room for about 100 versions of a secret in a day, and refuses more. A credential that is rotated this often would then expire. Use 15m or more.',
      true,
    ),
    ...problemIf(
      accessTtl < leastAccess,
      ['accessTtl'],
      `It must be at least 10m and twice minInterval. Use ${formatDuration(leastAccess)} or more.`,
    ),
    ...(['resync', 'namespaceResync'] as const).flatMap((key) =>
      problemIf(settings[key] < SECOND, [key], 'It is too short. Use 1s or more.'),
    ),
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
        ...problemIf(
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
    config.clusters.flatMap(({ name, access }) => (access.hub ? [[name, access.hub.cluster] as const] : [])),
  );
  return [...hubs.keys()].flatMap((name) => {
    let hub = hubs.get(name);
    for (let steps = 0; hub !== undefined && hub !== name && steps < hubs.size; steps++) hub = hubs.get(hub);
    return problemIf(
      hub === name,
      ['clusters', name, 'kubeconfigSecret', 'cluster'],
      'Its kubeconfig can only be read by way of itself. Keep it in Secrets Manager, or in another cluster.',
    );
  });
}

/** A cluster could use the tokens that it is shown at any other that takes the same audience. */
function checkAudiences({ config, kinds }: CheckContext): Problem[] {
  const holders = new Map<string, { name: string; server: string }>();
  return config.clusters.flatMap(({ name, access, keyless }) => {
    const { kind, key, federation } = keyless ? connectorOf(kinds, access) : {};
    if (!federation || !kind || !key) return [];
    const [audience, server] = [federation.audienceOf(access[kind], name), federation.serverOf(access[kind])];
    const holder = holders.get(audience) ?? { name, server };
    holders.set(audience, holder);
    return problemIf(
      holder.server !== server,
      ['clusters', name, key, 'audience'],
      `${holder.name} has the audience "${audience}" too, so each could log in to the other. Give each its own.`,
    );
  });
}

function checkReach(permissions: readonly Permission[], { config }: CheckContext): Problem[] {
  const readsAll = permissions.some(
    ({ resource, namespace, resourceNames }) => resource === SECRET.plural && namespace === undefined && !resourceNames,
  );
  return problemIf(
    readsAll && config.settings.rights === 'minimal',
    ['namespaces'],
    'It is missing, so under `rights: minimal` the login could still read every Secret. List the namespaces to look in.',
  );
}

/** Whoever reads a file takes these keys out. Passing over one would remove all that its files declare. */
function checkAllRead({ document: { include, teams = {} } }: CheckContext): Problem[] {
  const message = 'No other file can be read here. Give what `tokenwheel validate --json` prints.';
  return [
    ...problemIf(include, ['include'], message),
    ...Object.entries(teams).flatMap(([name, { files }]) => problemIf(files, ['teams', name, 'files'], message)),
  ];
}

export function checkDocument(given: Omit<CheckContext, 'config'>): Problem[] {
  const { document, kinds } = given;
  const context = { ...given, config: compileDocument(document, kinds) };
  return [
    ...under(['settings'], checkSettings(context)),
    ...checkHubs(context),
    ...checkAudiences(context),
    ...Object.entries(document.credentials).flatMap(([name, credential]) =>
      under(['credentials', name], checkCredential(name, credential, context)),
    ),
    ...checkDeliveries(context),
    ...compileFinders(document, kinds).flatMap(({ finder, spec, index }) =>
      under(
        [finder.section, index],
        [...(finder.check?.(spec) ?? []), ...checkReach(finder.permissions(spec), context)],
      ),
    ),
    ...checkWebhooks(context),
    ...checkAllRead(context),
    ...checkTeams(context),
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
