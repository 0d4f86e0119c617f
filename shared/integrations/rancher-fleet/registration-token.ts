import * as z from 'zod';
import { SECOND, timestamp } from '../../model/duration.ts';
import { InputError, isRefused } from '../../model/errors.ts';
import type { Fields } from '../../model/fields.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { ACCESS_REVIEW, permission, SECRET, type KubeObject } from '../../model/kube.ts';
import { MARK, ownerLabels, ownerSelector, slotsMarkedOn } from '../../model/marks.ts';
import { namespaceSchema } from '../../model/names.ts';
import { jsonAs, parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Identity, Mark, MintOrder, RevocableMinter, SlotRef, Verdict } from '../../ports/source.ts';
import { NO_TOKEN, rejectionIn, tokenIn, tokenOf } from '../kubernetes/tokens/bearer.ts';
import { REGISTRATION, REGISTRATION_TOKEN, tokenStateOf } from './resources.ts';
import { readValues } from './token-values.ts';

// Each generation is one ClusterRegistrationToken. Fleet makes an account for it, and deletes that along with it.

export const NAME_PREFIX = 'tokenwheel-';
const OUR_NAME = /^tokenwheel-([\da-f]{16})(?:-|$)/;
/** The ttl that we asked for, in seconds. */
const ASKED_TTL = 'tokenwheel.dev/ttl';

const schema = z
  .strictObject({ namespace: namespaceSchema.describe('The Fleet workspace that clusters register in.') })
  .describe("Mints Fleet's cluster registration tokens.");
type Spec = z.infer<typeof schema>;

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });
const claimsSchema = z.object({ 'kubernetes.io/serviceaccount/service-account.name': z.string() });

function ourTokens(context: ClusterContext, { namespace }: { namespace: string | undefined }): Promise<KubeObject[]> {
  return context.once(`fleet tokens ${namespace ?? ''}`, () =>
    context.kube
      .list(REGISTRATION_TOKEN, { namespace, labelSelector: ownerSelector(context.deployment) })
      .catch((error: unknown) => {
        // Without the CRD there are none. Minting says what is missing.
        if (isRefused(error, 404)) return [];
        throw error;
      }),
  );
}

function markOf(object: KubeObject, generation: string): Mark {
  const { name, uid, annotations = {}, deletionTimestamp } = object.metadata;
  const { ttl, expiresAt } = tokenStateOf(object);
  const edited = ttl === Number(annotations[ASKED_TTL]) * SECOND ? undefined : 'its ttl was edited';
  return {
    generation,
    issuedAt: Date.parse(annotations[MARK.issuedAt] ?? '') || 0,
    expiresBy: expiresAt,
    fingerprint: annotations[MARK.fingerprint]?.slice(0, 16),
    dead: deletionTimestamp ? 'it is being deleted' : edited,
    handle: { id: name, uid },
  };
}

async function tokenFor(
  context: ClusterContext,
  { credential, spec }: SlotRef<Spec>,
  order: MintOrder,
): Promise<KubeObject> {
  const ref = { namespace: spec.namespace, name: `${NAME_PREFIX}${order.generation}` };
  const begun = await context.kube.get(REGISTRATION_TOKEN, ref);
  if (begun) return begun;
  const seconds = Math.ceil((order.ttl ?? 0) / SECOND);
  const annotations = {
    [MARK.credential]: credential,
    [MARK.cluster]: context.cluster.name,
    [MARK.generation]: order.generation,
    [MARK.fingerprint]: order.fingerprint,
    [MARK.issuedAt]: timestamp(context.now()),
    [ASKED_TTL]: String(seconds),
  };
  const metadata = { ...ref, labels: ownerLabels(context.deployment), annotations };
  try {
    // In seconds, since Fleet knows no days.
    return await context.kube.create(REGISTRATION_TOKEN, { metadata, spec: { ttl: `${seconds}s` } });
  } catch (error) {
    if (!isRefused(error, 404)) throw error;
    throw new InputError(
      `this cluster has no ClusterRegistrationToken CRD, or no namespace ${spec.namespace}. Choose the cluster that runs Fleet, and one of its workspaces.`,
    );
  }
}

/** Asks, as the token's bearer, whether it may register a cluster. Really doing so would make Fleet create one. */
async function verify(
  context: ClusterContext,
  { spec: { namespace } }: SlotRef<Spec>,
  fields: Fields,
): Promise<Verdict> {
  const token = tokenOf(fields);
  if (!token) return NO_TOKEN;
  const { apiGroup: group, resource } = permission(REGISTRATION, []);
  const review = { spec: { resourceAttributes: { namespace, verb: 'create', group, resource } } };
  try {
    const reply = await context.kube.as(token).ask(ACCESS_REVIEW, review);
    const { allowed } = parseAs(reviewSchema, reply, 'the reply to a SelfSubjectAccessReview').status;
    return allowed
      ? { accepted: true, signedBy: claimsOf(token).signedBy }
      : { accepted: false, reason: 'it may not create ClusterRegistrations', logsIn: true };
  } catch (error) {
    return rejectionIn(error);
  }
}

/** Fleet names the account after the token, and the bearer names its account. */
function identify(text: string): Identity | undefined {
  const token = tokenIn(text);
  const claims = jsonAs(claimsSchema, Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString());
  if (!token || !claims) return undefined;
  const generation = OUR_NAME.exec(claims['kubernetes.io/serviceaccount/service-account.name'])?.[1];
  return generation === undefined ? undefined : { fields: { token }, generation };
}

export const fleetRegistrationToken: RevocableMinter<Spec> = {
  kind: 'fleetRegistrationToken',
  schema,
  fields: ['values', 'token', 'server', 'caCert'],
  secretFields: ['values', 'token'],

  permissions: ({ namespace }) => [
    permission(REGISTRATION_TOKEN, ['get', 'list', 'create', 'delete'], { namespace }),
    permission(SECRET, ['get'], { namespace }),
  ],

  async list(context, { credential, spec }) {
    return (await ourTokens(context, spec)).flatMap((object) => {
      const { name, annotations = {} } = object.metadata;
      const generation = OUR_NAME.exec(name)?.[1];
      const ours = annotations[MARK.credential] === credential && annotations[MARK.cluster] === context.cluster.name;
      return ours && generation ? [markOf(object, generation)] : [];
    });
  },

  async find(context, { spec: { namespace } }, { generation }) {
    const object = await context.kube.get(REGISTRATION_TOKEN, { namespace, name: `${NAME_PREFIX}${generation}` });
    return object && markOf(object, generation);
  },

  async rehearse(context, slot, order) {
    await tokenFor(context, slot, order);
  },

  async mint(context, slot, order) {
    const { namespace } = slot.spec;
    const { secretName, expiresAt } = tokenStateOf(await tokenFor(context, slot, order));
    const values = secretName === undefined ? undefined : await readValues(context, { namespace, name: secretName });
    if (!values) return { pending: "waiting for Fleet's controller to write the token's Secret" };
    // Its role may land after its Secret.
    const verdict = await verify(context, slot, values.fields);
    return verdict.accepted
      ? { fields: values.fields, expiresAt, signedBy: verdict.signedBy }
      : { pending: `waiting for the token to work: ${verdict.reason}` };
  },

  revoke: (context, { spec: { namespace } }, { handle }) =>
    context.kube.delete(REGISTRATION_TOKEN, { namespace, name: handle.id, uid: handle.uid ?? '' }),
  verify,
  identify,
  marked: {
    everywhere: [permission(REGISTRATION_TOKEN, ['list'])],
    every: { resource: REGISTRATION_TOKEN, nameOf: (generation) => NAME_PREFIX + generation },
    async list(context, known, confined) {
      const namespaces = confined
        ? ((await context.listable(REGISTRATION_TOKEN)) ?? known.map(({ spec }) => spec.namespace))
        : [undefined];
      const lists = await Promise.all(namespaces.map((namespace) => ourTokens(context, { namespace })));
      return slotsMarkedOn(context.cluster.name, lists.flat(), ({ metadata: { namespace } }) => ({ namespace }), known);
    },
  },
};
