import { loggedReason } from '../../model/bugs.ts';
import { timestamp } from '../../model/duration.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { refText, type KubeObject } from '../../model/kube.ts';
import { MARK } from '../../model/marks.ts';
import { objectNameSchema } from '../../model/names.ts';
import type { KeptLogin } from '../../ports/login-keeper.ts';
import { checkValid } from '../commands/valid.ts';
import { accountOf, shownServer } from '../leaks/audit-logins.ts';
import { identitiesIn } from '../leaks/trace-search.ts';
import { stepAfterRotation } from './after-rotation.ts';
import { stepBeforeRotation } from './before-rotation.ts';
import type { Standing, Step } from './step.ts';
import { withoutAdministrator } from '../commands/visit.ts';
import type { Survey } from './survey.ts';

export interface Observed {
  secret: KubeObject;
  step: Step;
  standing: Standing;
}

/** The labels and annotations by which Argo CD, Flux and Helm know what they apply. */
const APPLIED_BY = [
  'argocd.argoproj.io/tracking-id',
  'app.kubernetes.io/instance',
  'kustomize.toolkit.fluxcd.io/name',
  'meta.helm.sh/release-name',
  MARK.managedBy,
];

function appliedWarnings({ metadata }: KubeObject): string[] {
  const marks = { ...metadata.annotations, ...metadata.labels };
  const key = APPLIED_BY.find((each) => marks[each] !== undefined && marks[each] !== 'tokenwheel');
  return key
    ? [`it has ${key}, so another tool may put the legacy token back. Have that tool leave it alone, and not prune it.`]
    : [];
}

function requireNoOwner({ metadata }: KubeObject): void {
  const [owner] = metadata.ownerReferences ?? [];
  if (!owner) return;
  throw new Error(
    `the ${owner.kind} ${owner.name} owns it, and would put the legacy token back. Delete that with --cascade=orphan first.`,
  );
}

async function stepFor(survey: Survey, secret: KubeObject, kept: KeptLogin): Promise<Step> {
  const { token } = kept;
  if (secret.metadata.deletionTimestamp) return { next: 'skip', reason: 'it is being deleted' };
  if (token === undefined) return { next: 'skip', reason: 'it does not log in with a token' };
  const delivery = survey.status.deliveries.find(
    ({ cluster, id, state }) => cluster === survey.hub && id === refText(secret.metadata) && state !== 'removing',
  );
  const { expiresAt, subject } = claimsOf(token);
  if (expiresAt === undefined) {
    if (!accountOf(subject)) return { next: 'skip', reason: "its token is not a service account's" };
    // This name is about to become configuration.
    checkValid(objectNameSchema, secret.metadata.name);
    requireNoOwner(secret);
    return stepBeforeRotation(survey, secret, { ...kept, token }, delivery);
  }
  const [{ generation } = {}] = identitiesIn(survey.deps.kinds, token);
  const sourceCluster = delivery?.sourceCluster;
  if (!delivery || sourceCluster === undefined || generation === undefined)
    return { next: 'skip', reason: `its token expires at ${timestamp(expiresAt)}, and is not minted here` };
  const step = await stepAfterRotation(survey, secret, { token, generation, delivery: { ...delivery, sourceCluster } });
  if (step.next === 'revoke' && !step.source.metadata.deletionTimestamp) requireNoOwner(secret);
  return step;
}

/** Why a Secret's migration cannot go on, in words that say what to do. */
export function obstacleOf({ deps }: Pick<Survey, 'deps'>, error: unknown): string {
  return loggedReason(deps.log, withoutAdministrator('that cluster', error));
}

/** Reads only. One Secret's trouble is its own. */
export async function observe(survey: Survey, secret: KubeObject): Promise<Observed> {
  let server: string | undefined;
  let step: Step;
  try {
    const kept = survey.keeper.read(secret);
    server = shownServer(kept.server);
    step = await stepFor(survey, secret, kept);
  } catch (error) {
    step = { next: 'blocked', reason: obstacleOf(survey, error) };
  }
  const { cluster, account, source, next, reason } = step;
  const warnings = [...(step.warnings ?? []), ...(source ? appliedWarnings(secret) : [])];
  const tokenSecret = source && refText(source.metadata);
  return {
    secret,
    step,
    standing: { secret: refText(secret.metadata), server, cluster, account, tokenSecret, next, reason, warnings },
  };
}
