import { keylessOf } from '../../core/members/federation.ts';
import { accountSubject, groupSubject, type Subject, userSubject } from '../../model/access.ts';
import type { Cluster } from '../../model/cluster.ts';
import { connectorOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { KeylessIdentity } from '../check/trust.ts';

/** Who a keyless cluster is to let in. */
export interface Identifier {
  identify(cluster: string): Promise<KeylessIdentity>;
  /** It answers for the functions, and not for whoever asks. */
  remote: boolean;
}

/** To whom a cluster's roles are bound. `confined`, now or before: a cluster that EKS lets us into is then bound by its group. */
export async function subjectFor(
  { deployment, kinds }: EngineDeps,
  cluster: Cluster | undefined,
  confined: boolean,
  identifier: Identifier,
): Promise<{ subject: Subject; warning?: string | undefined }> {
  if (cluster && keylessOf(cluster)) {
    const { userPrefix, subject, shared } = await identifier.identify(cluster.name);
    const warning = `this binds your own identity, ${subject}. Deployed functions have a role of their own: add --remote to bind that, or set roleArn so that all share one.`;
    return { subject: userSubject(userPrefix + subject), warning: shared || identifier.remote ? undefined : warning };
  }
  if (!cluster || !connectorOf(kinds, cluster.access).byGroup || !confined)
    return { subject: accountSubject(deployment) };
  const subject = groupSubject(deployment);
  const warning = `the access entry of tokenwheel's role in ${cluster.name} needs the Kubernetes group ${subject.name}, and no access policy.`;
  return { subject, warning };
}
