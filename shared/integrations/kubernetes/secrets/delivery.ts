import { Occupied } from '../../../model/delivery.ts';
import { formatDuration, parseDuration } from '../../../model/duration.ts';
import { permission, refText, SECRET, SERVICE_ACCOUNT, type KubeObject } from '../../../model/kube.ts';
import { isOurs, MARK } from '../../../model/marks.ts';
import { namespaceSchema, objectNameSchema } from '../../../model/names.ts';
import { render } from '../../../model/template.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { DeliveryKind, Inspection, Memo, Parcel, Readiness } from '../../../ports/delivery.ts';
import { valid } from '../objects/checks.ts';
import { KEY_ANNOTATION, letGo, lingering, survivorOf, wasKept } from '../objects/own-objects.ts';
import { isOfSameTeam, refuseOthersPlace } from '../teams/secrets.ts';
import { alterationMemo, alterationOf, alterationWarning } from './altered.ts';
import { checkSecret } from './check.ts';
import { lookAhead, lookAt, lookAtAll, lookToRemove, type Seen } from './look.ts';
import { markedSecrets } from './marked.ts';
import { packMemo } from './memo.ts';
import { deliveryPermissions, nameOf, removalPermissions, teamPermissions } from './permissions.ts';
import { accountsMemo, linkAccounts, unlinkAccounts } from './pull-accounts.ts';
import { restartAll, restartsOf } from './restarts.ts';
import { ACCOUNT_ANNOTATION, ACCOUNT_TOKEN_TYPE, OPAQUE, secretSchema, type SecretSpec } from './schema.ts';
import { contentOf, dataKeysOf, driftOf, memoFor, stateOf, wantedContent } from './state.ts';
import { lostType, typeOf } from './type.ts';
import { latestOf, restore, writeSecret } from './write.ts';

/** Anchors, spares and certificates' keys carry our label too, and no delivery may take one over. */
function isInternal(context: ClusterContext, secret: KubeObject, memo: Memo | undefined): boolean {
  const { name, annotations = {} } = secret.metadata;
  return (
    isOurs(secret, context.deployment) &&
    !stateOf(secret) &&
    !memoFor({ memo }, secret) &&
    (name.startsWith('tokenwheel-') || KEY_ANNOTATION in annotations)
  );
}

/** `kubectl replace` takes every mark off a Secret, but it keeps the UID. */
function ownerOf(context: ClusterContext, secret: KubeObject, memo: Memo | undefined): string | undefined {
  const marked = secret.metadata.labels?.[MARK.owner] ?? stateOf(secret)?.owner;
  return marked ?? (memoFor({ memo }, secret) && context.deployment.owner);
}

function refuseForeign(
  context: ClusterContext,
  { spec, memo, place, readBy }: Parcel<SecretSpec>,
  secret: KubeObject,
): void {
  const owner = ownerOf(context, secret, memo);
  const [title, { type }] = [`the Secret ${refText(secret.metadata)}`, contentOf(secret)];
  if (isInternal(context, secret, memo))
    throw new Occupied(`tokenwheel uses ${title} for something else. Choose another name.`);
  if (owner === context.deployment.owner) return;
  if (owner) throw new Occupied(`${title} belongs to another tokenwheel deployment. Choose another name.`);
  const { name, ownerReferences = [] } = secret.metadata;
  const plane = ownerReferences.find(({ apiVersion }) => apiVersion.startsWith('controlplane.cluster.x-k8s.io/'));
  if (plane && name.endsWith('-kubeconfig')) {
    throw new Occupied(
      `${title} belongs to the ${plane.kind} ${plane.name}, which renews the certificate in it and stalls if it finds a token. Choose another name.`,
    );
  }
  const reader = readBy?.();
  if (reader !== undefined)
    throw new Occupied(`${title} is read by the credential ${reader}, and is never taken over. Choose another name.`);
  if (!spec.import && !wasKept(context, place, secret)) {
    throw new Occupied(`${title} exists and is not ours. Set import: true to take it over, or choose another name.`);
  }
  if (type !== OPAQUE && typeOf({ ...spec, import: true }, [], type) === OPAQUE) {
    throw new Occupied(`${title} has the type ${type}, which importing it would lose. Declare that type.`);
  }
}

function inspectionOf(context: ClusterContext, parcel: Parcel<SecretSpec>, seen: Seen): Inspection<Seen> {
  const { live } = seen;
  const state = stateOf(latestOf(seen));
  const own = state?.owner === context.deployment.owner ? state : undefined;
  return {
    holds: (own ?? memoFor(parcel, live))?.holds,
    id: refText(parcel.place),
    writtenAs: own?.entry?.cluster,
    memo:
      live && own
        ? {
            ...packMemo({ uid: live.metadata.uid, holds: own.holds, recipe: own.recipe, ...restartsOf(parcel, live) }),
            ...accountsMemo(context, parcel, seen.accounts),
            ...(alterationOf(parcel, live) && { altered: parcel.memo?.altered ?? '' }),
          }
        : parcel.memo,
    seen,
  };
}

function judge(context: ClusterContext, parcel: Parcel<SecretSpec>, seen: Seen): Inspection<Seen> {
  const latest = latestOf(seen);
  refuseOthersPlace(parcel.place, latest && wasKept(context, parcel.place, latest) ? undefined : latest, parcel.memo);
  // Safeguard: a Secret without our owner is left alone.
  if (seen.live) refuseForeign(context, parcel, seen.live);
  const isAsStored = alterationOf(parcel, seen.live) !== undefined;
  const drift = seen.live ? (isAsStored ? undefined : driftOf(context.deployment, parcel, seen.live)) : 'it is missing';
  return { ...inspectionOf(context, parcel, seen), drift: seen.spare ? 'its replacement was interrupted' : drift };
}

/** The token controller deletes a Secret whose account is missing, so it would be made anew without end. */
async function requireAccount(context: ClusterContext, namespace: string, name: string = ''): Promise<void> {
  if (await context.kube.get(SERVICE_ACCOUNT, { namespace, name })) return;
  throw new Error(`the service account ${namespace}/${name} does not exist. Create it, or name another.`);
}

function awaitToken(context: ClusterContext, { spec }: Parcel<SecretSpec>, secret: KubeObject): string | undefined {
  if (spec.type !== ACCOUNT_TOKEN_TYPE || !spec.waitForServiceAccountToken || contentOf(secret).data.token)
    return undefined;
  const limit = parseDuration(spec.timeouts.create);
  if (context.now() - Date.parse(secret.metadata.creationTimestamp ?? '') <= limit) {
    return 'waiting for the cluster to put a token in it';
  }
  throw new Error(
    `the cluster has put no token in it after ${formatDuration(limit)}. Check its token controller, or raise timeouts.create.`,
  );
}

async function readinessOf(
  context: ClusterContext,
  parcel: Parcel<SecretSpec>,
  { live: secret, accounts }: Seen,
): Promise<Readiness> {
  if (!secret) return { waiting: 'it is missing' };
  const { create } = parcel.spec.timeouts;
  const altered = alterationWarning(parcel, secret);
  const token = awaitToken(context, parcel, secret);
  if (token) return { waiting: token, limit: parseDuration(create) };
  // Before any restart, since a pod takes its account's pull secrets when it is made.
  const linked = await linkAccounts(context, parcel, contentOf(secret).type, accounts);
  if (linked.waiting) return { ...linked, limit: parseDuration(create) };
  const restarted = await restartAll(context, parcel, secret);
  // Safeguard: a receipt waits for the restart.
  return { ...restarted, links: linked.links, warning: altered ?? linked.warning };
}

export const secrets: DeliveryKind<SecretSpec, Seen> = {
  section: 'secrets',
  resource: SECRET,
  schema: secretSchema,
  check: checkSecret,
  lossFrom: lostType,

  permissions: deliveryPermissions,
  teamPermissions,
  removalPermissions,

  locate(declaration, spec, variables) {
    const template = spec.namespaces === undefined ? spec.metadata.namespace : '{{namespace}}';
    const namespace = valid(namespaceSchema, render(template, variables));
    const name = valid(objectNameSchema, nameOf(declaration, spec, variables));
    return { key: `${namespace}/${name}`, namespace, name, keep: spec.onRemove === 'keep' };
  },

  inspect: async (context, parcel) => judge(context, parcel, await lookAt(context, parcel)),

  readAhead: lookAhead,
  fanOut: {
    of: ({ namespaces, exceptNamespaces }) =>
      namespaces === undefined ? undefined : { namespaces, except: exceptNamespaces },
    survey(context, parcels) {
      const look = lookAtAll(context, parcels);
      return { inspect: async (parcel) => judge(context, parcel, await look(parcel)) };
    },
  },

  async write(context, parcel, seen, content) {
    const wanted = wantedContent(context.deployment, parcel, content, latestOf(seen));
    if (wanted.type === ACCOUNT_TOKEN_TYPE) {
      await requireAccount(context, parcel.place.namespace, wanted.annotations[ACCOUNT_ANNOTATION]);
    }
    const live = await writeSecret(context, parcel.place, seen, wanted, parseDuration(parcel.spec.timeouts.create));
    const written = inspectionOf(context, parcel, { ...seen, live, spare: undefined });
    return { ...written, memo: { ...written.memo, ...alterationMemo(context.deployment, parcel, wanted, live) } };
  },

  moveConsumers: readinessOf,

  marked: { everywhere: permission(SECRET, ['list']), list: markedSecrets },

  links: { resource: SERVICE_ACCOUNT, field: 'imagePullSecrets', named: ({ serviceAccounts = [] }) => serviceAccounts },

  async remove(context, place, memo, many = false) {
    const { name, keep } = place;
    const {
      live,
      spare: ownSpare,
      accounts,
    } = await lookToRemove(context, place, { accounts: memo?.accounts !== undefined, many });
    const latest = latestOf({ live, spare: ownSpare });
    // It has passed to someone else, or never was this team's.
    if (latest && !isOfSameTeam(place, latest, memo)) return wasKept(context, place, latest) ? 'kept' : 'foreign';
    await unlinkAccounts(context, accounts, name, keep);
    // The spare is all that will be left of one that is to be kept.
    if (keep && ownSpare && live?.metadata.deletionTimestamp) throw lingering(live);
    const saved = keep && !live ? latest : undefined;
    const secret = saved ? await restore(context, saved) : live;
    // One that was let go is someone else's, even if the worker died before it could drop the record.
    const ours =
      secret &&
      !wasKept(context, place, secret) &&
      ownerOf(context, secret, memo) === context.deployment.owner &&
      !isInternal(context, secret, memo);
    if (ours && keep) await letGo(context, place, SECRET, secret, dataKeysOf(stateOf(secret)));
    const held = ours && !keep ? await survivorOf(context, SECRET, secret, many) : undefined;
    const heldSpare = ownSpare && (await survivorOf(context, SECRET, ownSpare));
    const survivor = held ?? heldSpare;
    if (survivor) throw lingering(survivor);
    if (!secret) return ownSpare ? 'deleted' : 'absent';
    if (ours) return keep ? 'kept' : 'deleted';
    return wasKept(context, place, secret) ? 'kept' : 'foreign';
  },
};
