import * as z from 'zod';
import type { Cluster } from '../../model/cluster.ts';
import { TOKEN_REVIEW } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import { connectorOf, type Kinds } from '../../ports/integration.ts';
import type { Kube } from '../../ports/services/kube.ts';
import type { ClusterRecord } from '../store/records.ts';

const reviewSchema = z.object({ status: z.object({ error: z.string().default('') }) });

/** The cluster as its keyless way in has it, if it has one, whether or not that has taken over yet. */
export function keylessOf(cluster: Cluster): Cluster | undefined {
  if (cluster.keyless) return cluster;
  const { name, labels, publish, successor: access } = cluster;
  return access && { name, labels, publish, access, origin: 'configured', keyless: true };
}

export function audienceOf(kinds: Kinds, { name, access }: Pick<Cluster, 'name' | 'access'>): string | undefined {
  const { kind, federation } = connectorOf(kinds, access);
  return federation?.audienceOf(access[kind], name);
}

/** The API server's own reason for rejecting a token. It tells only someone who is logged in. */
export async function reviewedBy(witness: Kube, token: string): Promise<string> {
  const reply = await witness.ask(TOKEN_REVIEW, { spec: { token } });
  return parseAs(reviewSchema, reply, 'the reply to a TokenReview').status.error;
}

/** A 401 is the same for an issuer that is not trusted and for a wrong audience, so other evidence has to tell. */
export function whyRejected(
  kinds: Kinds,
  cluster: Cluster,
  record: ClusterRecord | undefined,
  review?: string,
): string {
  const { name } = cluster;
  const audience = audienceOf(kinds, cluster) ?? '';
  const accepted = record?.login && audienceOf(kinds, { name, access: record.login.access });
  const trust = `what \`tokenwheel trust ${name}\` prints`;
  if (review === undefined && accepted !== undefined && accepted !== audience)
    return `the cluster does not take the audience "${audience}" (401), though it took "${accepted}". Change it back, or give the API server ${trust}.`;
  if (review === undefined)
    return `the cluster rejects the token (401): it does not trust its issuer, or its audience "${audience}". Give the API server ${trust}. \`tokenwheel check --cluster ${name} --kubeconfig ADMIN\` tells which.`;
  if (/expected audience/.test(review))
    return `the cluster trusts the token's issuer, but not its audience "${audience}". Correct \`audience\`, or give the API server ${trust}.`;
  if (/not initialized/.test(review))
    return "the cluster knows the token's issuer, but has not been able to fetch its keys. Let the API server reach the issuer's address.";
  const said = /oidc: [^\]]*/.exec(review)?.[0];
  if (said)
    return `the cluster trusts the token's issuer, and rejects the token (${said}). Check its clock, and ${trust}.`;
  return `the cluster does not trust the token's issuer. Give the API server ${trust}, with --authentication-config.`;
}
