import { withRetries } from '../../lib/retry.ts';
import type { Endpoint, Login } from '../../model/cluster.ts';
import { MINUTE, SECOND } from '../../model/duration.ts';
import { InputError, isRefused, isRejectedLogin, reasonOf, Refused } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { CLUSTER_ROLE, SERVICE_ACCOUNT } from '../../model/kube.ts';
import { helperLabels, MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, accessAccount, type Labels } from '../../model/names.ts';
import { accessRoleName, isOwnRole } from '../../model/rights.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { accessObjects, fixedPermissions } from './access-objects.ts';

// Setting up tokenwheel's own access. Nothing here reaches AWS, so `join` can use it too.

export type Enroller = Pick<EngineDeps, 'deployment' | 'clock' | 'dial' | 'kinds'>;

export interface FirstAccess {
  /** Holds tokenwheel's own identity, and nothing of the administrator's. */
  kubeconfig: string;
  expiresAt: number | undefined;
}

export interface Enrolment extends FirstAccess {
  /** The roles were applied by someone else, from `rbac`, and were left as they are. */
  external: boolean;
}

/** How long the token is to last. A fingerprint tells one that is not meant to be stored from one that is. */
export interface Terms {
  generation: string;
  ttl: number;
  fingerprint?: string;
  /** `settings.labels`. */
  labels: Labels;
  /** The address to store, if not the login's own. */
  endpoint?: Endpoint | undefined;
}

const PATIENCE = 2 * MINUTE;

/** Gives false, and changes nothing, if the role is in someone else's charge. */
async function applyObjects(
  { kube, labels: given }: ClusterContext,
  { deployment, kinds }: Enroller,
  generation: string,
  onChange: () => void,
): Promise<boolean> {
  const [role, ...owned] = accessObjects(deployment, fixedPermissions(deployment, kinds));
  const existing = await kube.get(role.resource, role.manifest.metadata);
  if (existing && !isOwnRole(existing, deployment)) return false;
  const labels = helperLabels(deployment, 'access', given);
  const { metadata } = await kube.apply(role.resource, {
    ...role.manifest,
    // A deletion that is on its way carries the role's resourceVersion, so this makes it fail.
    metadata: { ...role.manifest.metadata, labels, annotations: { [MARK.generation]: generation } },
  });
  onChange();
  const ownerReferences = [
    { apiVersion: CLUSTER_ROLE.apiVersion, kind: CLUSTER_ROLE.kind, name: metadata.name, uid: metadata.uid },
  ];
  for (const { resource, manifest } of owned) {
    const applied = await kube.apply(resource, {
      ...manifest,
      metadata: { ...manifest.metadata, labels, ownerReferences },
    });
    if (applied.metadata.deletionTimestamp) {
      throw new Refused(
        403,
        `the ${resource.kind} ${applied.metadata.name} is still being terminated. See what holds it up, then try again.`,
      );
    }
  }
  return true;
}

/** The part of a site that exists before the cluster is in a fleet. */
async function contextBeforeJoining(
  { deployment, clock, dial }: Enroller,
  name: string,
  login: Login,
  { labels, endpoint = login.endpoint }: Terms,
): Promise<ClusterContext> {
  const absent = (): never => {
    throw new Error('enrolment has no deployment to work in');
  };
  return {
    deployment,
    labels,
    cluster: { name, labels: {} },
    kube: await dial(login, clock.timeout(2 * PATIENCE)),
    endpoint,
    published: endpoint,
    now: () => clock.now(),
    once: (_key, read) => read(),
    get settings() {
      return absent();
    },
    secrets: { read: absent, describe: absent },
    services: absent,
    logins: { plugins: [], formats: [] },
    http: absent,
    dial: absent,
  };
}

async function mintIn(
  { kinds: { access } }: Enroller,
  context: ClusterContext,
  { generation, ttl, fingerprint = '' }: Terms,
): Promise<FirstAccess> {
  const slot = { credential: ACCESS_CREDENTIAL, spec: {} };

  const minted = await access.mint(context, slot, { generation, fingerprint, ttl });
  if ('pending' in minted) throw new Error(minted.pending);
  const verdict = await access
    .verify(context, slot, minted.fields)
    .catch((error: unknown) => ({ accepted: false as const, reason: reasonOf(error) }));
  if (!verdict.accepted) {
    for (const mark of await access.list(context, slot))
      if (mark.generation === generation) await access.revoke(context, slot, mark);
    throw new Error(
      `${context.endpoint.server} does not take tokenwheel's new token: ${verdict.reason}. If that is a proxy, such as Rancher's, use a context that leads to the API server itself, or --as-is.`,
    );
  }
  const kubeconfig = textField(minted.fields, 'kubeconfig') ?? '';
  return { kubeconfig, expiresAt: minted.expiresAt };
}

/** Mints a token that is seen to work, where the access objects exist. The login may be that access itself. */
export async function mintAccess(enroller: Enroller, name: string, login: Login, terms: Terms): Promise<FirstAccess> {
  return mintIn(enroller, await contextBeforeJoining(enroller, name, login, terms), terms);
}

async function setUp(
  enroller: Enroller,
  context: ClusterContext,
  terms: Terms,
  onChange: () => void,
): Promise<Enrolment> {
  const external = !(await applyObjects(context, enroller, terms.generation, onChange));
  if (external && !(await context.kube.get(SERVICE_ACCOUNT, accessAccount(context.deployment)))) {
    throw new InputError(
      `the ClusterRole ${accessRoleName(context.deployment)} was applied by someone else, and its account is missing. Apply the output of \`tokenwheel rbac ${context.cluster.name}\` again, or delete that role.`,
    );
  }
  onChange();
  return { ...(await mintIn(enroller, context, terms)), external };
}

/** The garbage collector is still taking down the objects of a role that was deleted. */
function isBeingCollected(error: unknown): boolean {
  return (
    isRefused(error, 403, 404) &&
    /being terminated|(namespaces|serviceaccounts|secrets) "tokenwheel\S*" not found/.test(error.message)
  );
}

/** Uses an administrator's login to make or mend the access objects, and to mint a first token that is seen to work. */
export async function enrol(enroller: Enroller, name: string, admin: Login, terms: Terms): Promise<Enrolment> {
  const { clock } = enroller;
  const deadline = clock.now() + PATIENCE;
  const context = await contextBeforeJoining(enroller, name, admin, terms);
  let changed = false as boolean;
  return withRetries(
    clock,
    () => setUp(enroller, context, terms, () => (changed = true)),
    (error) => (isBeingCollected(error) && clock.now() < deadline ? SECOND : undefined),
  ).catch((error: unknown) => {
    throw isBeingCollected(error) ? error : explained(error, changed && accessRoleName(context.deployment));
  });
}

export function rejectedKubeconfig(error: unknown): InputError {
  const status = isRefused(error, 401) ? 401 : 403;
  return new InputError(`the cluster rejects this kubeconfig (${status}). Renew it, and try it with kubectl.`);
}

function refusalOf(error: unknown): unknown {
  if (isRejectedLogin(error)) return rejectedKubeconfig(error);
  if (!isRefused(error, 403)) return error;
  // Admission's refusals come with their own next step.
  if (/denied (the )?request|ResourceQuota/.test(error.message)) return new InputError(reasonOf(error));
  return new InputError(
    `this kubeconfig may not set up access. Use an administrator's, or add --as-is to store its own identity. The cluster said: ${reasonOf(error).replace(/\. `tokenwheel rbac`.*/, '')}`,
  );
}

/** `role`: given once something has been made. It is then no mere bad input, after which nothing has changed. */
function explained(error: unknown, role: string | false): unknown {
  const refusal = refusalOf(error);
  if (role === false || !(refusal instanceof InputError)) return refusal;
  return new Error(
    `${refusal.message}. What was made so far stays, with the ClusterRole ${role}; running this again completes it.`,
  );
}
