import { hash } from 'node:crypto';
import * as z from 'zod';
import { SECOND } from '../../model/duration.ts';
import { textField, type Fields } from '../../model/fields.ts';
import { chainOf } from '../../model/formats/certificate.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { permission, refText, SECRET, secretFields } from '../../model/kube.ts';
import { slotsMarkedOn } from '../../model/marks.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { whoIs } from '../../ports/services/kube.ts';
import type { Minted, MintOrder, RevocableMinter, SlotRef, Verdict } from '../../ports/source.ts';
import { BOOTSTRAP_TOKEN_TYPE } from '../kubernetes/secrets/schema.ts';
import { NO_TOKEN, rejectionIn } from '../kubernetes/tokens/bearer.ts';
import { whyUndiscoverable } from './discovery.ts';
import {
  createTokenSecret,
  listTokenSecrets,
  markOf,
  ourTokenSecrets,
  refOf,
  TOKEN_NAMESPACE,
} from './token-secret.ts';
import { identifyToken, idOf, tokenIn } from './token.ts';

/** The group that `kubeadm init` allows to join nodes. */
const KUBEADM_GROUP = 'system:bootstrappers:kubeadm:default-node-token';
/** An API server learns of a new Secret through a watch. One that has not by now never will. */
const LONGEST_LAG = 20 * SECOND;

const groupSchema = z.string().regex(/^system:bootstrappers:[a-z\d:-]{0,255}[a-z\d]$/, {
  error: (issue) =>
    `"${String(issue.input)}" is no group for a bootstrap token. Write system:bootstrappers:NAME, in lower-case letters, digits, ":" or "-".`,
});

const schema = z
  .strictObject({
    groups: z
      .array(groupSchema)
      .max(32)
      .optional()
      .describe(`Its groups besides \`system:bootstrappers\`. Omitted: \`${KUBEADM_GROUP}\`, as kubeadm has it.`),
  })
  .describe('Mints bootstrap tokens, with which nodes join the cluster. Each can be revoked alone.');
type Spec = z.infer<typeof schema>;

/** As `kubeadm join --discovery-token-ca-cert-hash` takes it: a hash of each authority's public key. */
function caCertHashOf(caCert: string): string {
  return chainOf(caCert)
    .map(({ publicKey }) => `sha256:${hash('sha256', publicKey.export({ type: 'spki', format: 'der' }))}`)
    .join(',');
}

async function verify(context: ClusterContext, fields: Fields): Promise<Verdict> {
  const found = tokenIn(textField(fields, 'token') ?? Object.values(fields).join('\n'));
  if (!found) return NO_TOKEN;
  try {
    const user = await whoIs(context.kube.as(found.token));
    if (user === `system:bootstrap:${found.id}`) return { accepted: true, jti: found.id };
    return { accepted: false, reason: 'the cluster takes it for someone else, so a proxy may be replacing it' };
  } catch (error) {
    return rejectionIn(error);
  }
}

async function mint(
  context: ClusterContext,
  { credential, spec: { groups = [KUBEADM_GROUP] } }: SlotRef<Spec>,
  order: MintOrder,
): Promise<Minted | { pending: string }> {
  const id = idOf(order.generation);
  const secret =
    (await context.kube.get(SECRET, refOf(id))) ??
    (await createTokenSecret(context, { credential, id, groups }, order));
  const mark = markOf(context, credential, secret);
  if (mark?.generation !== order.generation)
    throw new Error(`the Secret ${refText(refOf(id))} is another token's. The next try takes another id.`);

  const token = `${id}.${textField(secretFields(secret), 'token-secret') ?? ''}`;
  const verdict = await verify(context, { token });
  if (!verdict.accepted) {
    if (context.now() < mark.issuedAt + LONGEST_LAG) return { pending: 'waiting for the API server to take the token' };
    throw new Error(
      `the new bootstrap token does not work: ${verdict.reason}. The API server needs --enable-bootstrap-token-auth, which managed clusters may not offer.`,
    );
  }
  const endpoint = context.published;
  const { server, caCert = '' } = endpoint;
  const kubeconfig = formatKubeconfig(context.cluster.name, { endpoint, token });
  const fields = { token, server, caCert, caCertHash: caCertHashOf(caCert), kubeconfig };
  return { fields, expiresAt: mark.expiresBy, jti: id };
}

export const bootstrapToken: RevocableMinter<Spec> = {
  kind: 'bootstrapToken',
  schema,
  fields: ['token', 'server', 'caCert', 'caCertHash', 'kubeconfig'],
  secretFields: ['token', 'kubeconfig'],

  permissions({ groups = [KUBEADM_GROUP] }) {
    const ours = { namespace: TOKEN_NAMESPACE, resourceNames: [refOf('*').name] };
    const secretKind = [`bootstrap:${Buffer.from(groups.join()).toString('base64')}`];
    return [
      permission(SECRET, ['get', 'list', 'delete'], ours),
      permission(SECRET, ['create'], { ...ours, only: { secretKind } }),
    ];
  },

  list: (context, { credential }) => listTokenSecrets(context, credential),

  async find(context, { credential }, { generation }) {
    const secret = await context.kube.get(SECRET, refOf(idOf(generation)));
    const mark = secret && markOf(context, credential, secret);
    return mark?.generation === generation ? mark : undefined;
  },

  async rehearse(context, { credential, spec: { groups = [KUBEADM_GROUP] } }, order) {
    // The real id will be another.
    await createTokenSecret(context, { credential, id: 'xxxxxx', groups }, order);
  },

  mint,
  verify: (context, _slot, fields) => verify(context, fields),
  revoke: (context, _slot, { handle }) => context.kube.delete(SECRET, { ...refOf(handle.id), uid: handle.uid ?? '' }),
  identify: identifyToken,
  caveat: (context, _slot, id) => whyUndiscoverable(context, id),
  marked: {
    everywhere: [permission(SECRET, ['list'], { namespace: TOKEN_NAMESPACE })],
    every: {
      resource: SECRET,
      fieldSelector: `type=${BOOTSTRAP_TOKEN_TYPE}`,
      nameOf: (generation) => refOf(idOf(generation)).name,
    },
    list: async (context, known, confined) =>
      slotsMarkedOn(context.cluster.name, confined ? [] : await ourTokenSecrets(context), () => ({}), known),
  },
};
