import { withRetries } from '../../lib/retry.ts';
import type { Endpoint, Login } from '../../model/cluster.ts';
import { MINUTE, SECOND } from '../../model/duration.ts';
import { InputError, isRefused, isRejectedLogin, reasonOf } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { SERVICE_ACCOUNT } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, accessAccount, type Labels } from '../../model/names.ts';
import { accessRoleName, accountSubject, type Holder, holderOf } from '../../model/access.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { install, type Installed, type Order } from '../rights/install.ts';

// Setting up tokenwheel's own access. Nothing here reaches AWS, so `join` can use it too.

export type Enroller = Pick<EngineDeps, 'deployment' | 'clock' | 'dial' | 'kinds'>;

export interface FirstAccess {
  /** Holds tokenwheel's own identity, and nothing of the administrator's. */
  kubeconfig: string;
  expiresAt: number | undefined;
}

export interface Enrolment extends FirstAccess {
  rights: Installed;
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
    thorough: false,
    now: () => clock.now(),
    may: async () => true,
    listable: async () => undefined,
    persist: (write) => write(),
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
    const { server } = context.endpoint;
    const fix = new URL(server).hostname.endsWith('.gke.goog')
      ? "GKE's DNS endpoint takes service-account tokens only after `gcloud container clusters update NAME --enable-k8s-tokens-via-dns`."
      : "If that is a proxy, such as Rancher's, use a context that leads to the API server itself, or --as-is.";
    throw new Error(`${server} does not take tokenwheel's new token: ${verdict.reason}. ${fix}`);
  }
  const kubeconfig = textField(minted.fields, 'kubeconfig') ?? '';
  return { kubeconfig, expiresAt: minted.expiresAt };
}

/** Mints a token that is seen to work, where the access objects exist. The login may be that access itself. */
export async function mintAccess(enroller: Enroller, name: string, login: Login, terms: Terms): Promise<FirstAccess> {
  return mintIn(enroller, await contextBeforeJoining(enroller, name, login, terms), terms);
}

/** The garbage collector is still taking down the objects of a role that was deleted. */
function isBeingCollected(error: unknown): boolean {
  return (
    isRefused(error, 403, 404) &&
    /being terminated|(namespaces|serviceaccounts|secrets) "tokenwheel\S*" not found/.test(error.message)
  );
}

/** Repeats `work` while what an earlier role left is being collected or another command writes, and says what a refusal means. */
async function patiently<T>(
  { clock, deployment }: Enroller,
  holder: Holder,
  work: (onChange: () => void) => Promise<T>,
): Promise<T> {
  const deadline = clock.now() + PATIENCE;
  let changed = false as boolean;
  return withRetries(
    clock,
    () => work(() => (changed = true)),
    (error) => ((isBeingCollected(error) || isRefused(error, 409)) && clock.now() < deadline ? SECOND : undefined),
  ).catch((error: unknown) => {
    throw isBeingCollected(error) ? error : explained(error, changed && accessRoleName(deployment, holder));
  });
}

export async function installPatiently(enroller: Enroller, admin: Login, order: Order): Promise<Installed> {
  const kube = await enroller.dial(admin, enroller.clock.timeout(2 * PATIENCE));
  return patiently(enroller, holderOf(order.subject), (onChange) => install(kube, enroller, order, onChange));
}

/** Uses an administrator's login to make or mend the access objects, and to mint a first token that is seen to work. */
export async function enrol(
  enroller: Enroller,
  name: string,
  admin: Login,
  terms: Terms & Pick<Order, 'rights' | 'widenOnly'>,
): Promise<Enrolment> {
  const { deployment } = enroller;
  const context = await contextBeforeJoining(enroller, name, admin, terms);
  return patiently(enroller, 'account', async (onChange) => {
    const rights = await install(context.kube, enroller, { ...terms, subject: accountSubject(deployment) }, onChange);
    if (rights.external && !(await context.kube.get(SERVICE_ACCOUNT, accessAccount(deployment)))) {
      throw new InputError(
        `the ClusterRole ${accessRoleName(deployment)} was applied by someone else, and its account is missing. Apply the output of \`tokenwheel rbac ${name}\` again, or delete that role.`,
      );
    }
    onChange();
    return { ...(await mintIn(enroller, context, terms)), rights };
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
    `this kubeconfig may not set up access. Use an administrator's, or add --as-is to store its own identity. The cluster said: ${reasonOf(error)}`,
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
