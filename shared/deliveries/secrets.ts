import type { DeliveryKind, Inspection, Parcel, Readiness } from '../model/delivery.ts';
import { formatDuration, parseDuration } from '../model/duration.ts';
import { digest } from '../model/hash.ts';
import { permission, refText, SECRET, SERVICE_ACCOUNT, type KubeObject } from '../model/kube.ts';
import { isOurs, MARK } from '../model/marks.ts';
import { namespaceSchema, objectNameSchema } from '../model/names.ts';
import type { Site } from '../model/site.ts';
import { render } from '../model/template.ts';
import { valid } from './checks.ts';
import { deleteSeen, KEY_ANNOTATION, letGo, ownSecrets, patchSeen } from './objects.ts';
import { restartFor, restartPermission, workloadOf } from './restart.ts';
import { checkSecret } from './secret-check.ts';
import { ACCOUNT_ANNOTATION, ACCOUNT_TOKEN_TYPE, OPAQUE, secretSchema, type SecretSpec } from './secret-schema.ts';
import { contentOf, driftOf, stateOf, wantedContent } from './secret-state.ts';
import { latestOf, restore, spareName, writeSecret, type SeenSecret } from './secret-write.ts';

/** Says that every named workload has rolled out with the value, so that later passes need not ask them. */
const RESTARTED_ANNOTATION = 'tokenwheel.dev/restarted';

/** Anchors, spares and certificates' keys carry our label too, and no delivery may take one over. */
function isInternal(site: Site, secret: KubeObject): boolean {
  const { name, annotations = {} } = secret.metadata;
  return (
    isOurs(secret, site.deployment) &&
    !stateOf(secret) &&
    (name.startsWith('tokenwheel-') || KEY_ANNOTATION in annotations)
  );
}

function refuseForeign(site: Site, { spec }: Parcel<SecretSpec>, secret: KubeObject): void {
  const owner = secret.metadata.labels?.[MARK.owner] ?? stateOf(secret)?.owner;
  const [title, { type }] = [`the Secret ${refText(secret.metadata)}`, contentOf(secret)];
  if (isInternal(site, secret)) throw new Error(`tokenwheel uses ${title} for something else. Choose another name.`);
  if (owner === site.deployment.owner) return;
  if (owner) throw new Error(`${title} belongs to another tokenwheel deployment. Choose another name.`);
  if (!spec.import) {
    throw new Error(`${title} exists and is not ours. Set import: true to take it over, or choose another name.`);
  }
  if (spec.type === OPAQUE && type !== OPAQUE) {
    throw new Error(`${title} has the type ${type}, which importing it would lose. Declare that type.`);
  }
}

function inspectionOf(site: Site, parcel: Parcel<SecretSpec>, seen: SeenSecret): Inspection<SeenSecret> {
  const { live, spare } = seen;
  const state = stateOf(latestOf(seen));
  const drift = live ? driftOf(site.deployment, parcel, live) : 'it is missing';
  return {
    holds: state?.owner === site.deployment.owner ? state.holds : undefined,
    drift: spare ? 'its replacement was interrupted' : drift,
    id: refText(parcel.place),
    seen,
  };
}

/** The token controller deletes a Secret whose account is missing, so it would be made anew without end. */
async function requireAccount(site: Site, namespace: string, name: string = ''): Promise<void> {
  if (await site.kube.get(SERVICE_ACCOUNT, { namespace, name })) return;
  throw new Error(`the service account ${namespace}/${name} does not exist. Create it, or name another.`);
}

function awaitToken(site: Site, { spec }: Parcel<SecretSpec>, secret: KubeObject): string | undefined {
  if (spec.type !== ACCOUNT_TOKEN_TYPE || !spec.waitForServiceAccountToken || contentOf(secret).data.token)
    return undefined;
  const limit = parseDuration(spec.timeouts.create);
  if (site.now() - Date.parse(secret.metadata.creationTimestamp ?? '') <= limit) {
    return 'waiting for the cluster to put a token in it';
  }
  throw new Error(
    `the cluster has put no token in it after ${formatDuration(limit)}. Check its token controller, or raise timeouts.create.`,
  );
}

async function restartAll(site: Site, parcel: Parcel<SecretSpec>, secret: KubeObject): Promise<Readiness> {
  const { spec, variables } = parcel;
  const workloads = spec.restart.map((entry) => workloadOf(entry, variables));
  const value = stateOf(secret)?.value ?? '';
  const done = digest([value, workloads]);
  if (workloads.length === 0 || secret.metadata.annotations?.[RESTARTED_ANNOTATION] === done) return {};
  const limit = parseDuration(spec.timeouts.rollout);
  // One that is missing or stuck must not keep the others on the earlier value.
  const outcomes = await Promise.allSettled(
    workloads.map((workload) => restartFor(site, secret.metadata, workload, { value, limit })),
  );
  let waiting: string | undefined;
  for (const outcome of outcomes) {
    if (outcome.status === 'rejected') throw outcome.reason;
    waiting ??= outcome.value;
  }
  if (!waiting) await patchSeen(site, SECRET, secret, { metadata: { annotations: { [RESTARTED_ANNOTATION]: done } } });
  return { waiting };
}

export const secrets: DeliveryKind<SecretSpec, SeenSecret> = {
  section: 'secrets',
  schema: secretSchema,
  check: checkSecret,

  permissions: ({ spec, place: { namespace, name }, variables }) => [
    permission(SECRET, ['list', 'create'], { namespace }),
    permission(SECRET, ['get', 'patch', 'delete'], { namespace, resourceNames: [name, spareName(name)] }),
    ...(spec.type === ACCOUNT_TOKEN_TYPE ? [permission(SERVICE_ACCOUNT, ['get'], { namespace })] : []),
    ...spec.restart.map((entry) => restartPermission(namespace, workloadOf(entry, variables))),
  ],

  removalPermissions: ({ namespace, name }) => [
    // One that is kept may first have to be made anew from its spare.
    permission(SECRET, ['create'], { namespace }),
    permission(SECRET, ['get', 'patch', 'delete'], { namespace, resourceNames: [name, spareName(name)] }),
  ],

  locate(declaration, { metadata, onRemove }, variables) {
    const namespace = valid(namespaceSchema, render(metadata.namespace, variables));
    // A random suffix would leave a second Secret behind whenever the reply to its creation was lost.
    const suffix = metadata.name === undefined ? digest([declaration, variables.sourceCluster]).slice(0, 10) : '';
    const name = valid(objectNameSchema, render(metadata.name ?? metadata.generateName ?? '', variables) + suffix);
    return { key: `${namespace}/${name}`, namespace, name, keep: onRemove === 'keep' };
  },

  async inspect(site, parcel) {
    const { namespace, name } = parcel.place;
    const listed = await ownSecrets(site, namespace);
    const live = listed.get(name) ?? (await site.kube.get(SECRET, { namespace, name }));
    if (live) refuseForeign(site, parcel, live);
    return inspectionOf(site, parcel, { live, spare: listed.get(spareName(name)) });
  },

  async write(site, parcel, seen, content) {
    const wanted = wantedContent(site.deployment, parcel, content, latestOf(seen));
    if (wanted.type === ACCOUNT_TOKEN_TYPE) {
      await requireAccount(site, parcel.place.namespace, wanted.annotations[ACCOUNT_ANNOTATION]);
    }
    return inspectionOf(site, parcel, { live: await writeSecret(site, parcel.place, seen, wanted), spare: undefined });
  },

  async settle(site, parcel, { live }) {
    if (!live) return { waiting: 'it is missing' };
    const waiting = awaitToken(site, parcel, live);
    return waiting ? { waiting } : restartAll(site, parcel, live);
  },

  async remove(site, { namespace, name, keep }) {
    const [live, spare] = await Promise.all(
      [name, spareName(name)].map((each) => site.kube.get(SECRET, { namespace, name: each })),
    );
    const ownSpare = spare && isOurs(spare, site.deployment) ? spare : undefined;
    const saved = keep && !live ? latestOf({ live, spare: ownSpare }) : undefined;
    const secret = saved ? await restore(site, saved) : live;
    if (secret && isOurs(secret, site.deployment) && !isInternal(site, secret)) {
      await (keep ? letGo : deleteSeen)(site, SECRET, secret);
    }
    if (ownSpare) await deleteSeen(site, SECRET, ownSpare);
  },
};
