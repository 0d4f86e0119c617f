import type * as z from 'zod';
import { anchorsOf, tearDownAccess, type Anchor } from '../../core/cleanup/end-access.ts';
import { poll, withRetries } from '../../lib/retry.ts';
import type { Login } from '../../model/cluster.ts';
import { HOUR, SECOND } from '../../model/duration.ts';
import { InputError, isRefused, reasonOf, Unreachable } from '../../model/errors.ts';
import { formatKubeconfig, parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { rightsIn } from '../../model/grant.ts';
import { NAMESPACE, SECRET } from '../../model/kube.ts';
import { MARK } from '../../model/marks.ts';
import type { Deployment, Labels } from '../../model/names.ts';
import { jsonAs, jsonOf, parseAs, stringMap } from '../../model/schema.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { enrol } from '../clusters/enrol.ts';
import type { Installed } from '../rights/install.ts';
import { joinGrantSchema, joinTermsSchema, joinTokenId, type JoinGrant } from './protocol.ts';

// The joining cluster's side. It has a join token and an administrator's login, and no AWS identity.

/** The offered token lasts longer than an offer may wait. It is revoked as soon as the offer is admitted. */
const OFFERED = { ttl: HOUR, fingerprint: 'offered' };
const ATTEMPTS = 5;
const TAKE_UP_WITHIN = 45 * SECOND;
const POLL = SECOND / 4;
const CLUSTER_PATIENCE = 600 * SECOND;

export type Joiner = Pick<EngineDeps, 'clock' | 'newId' | 'dial' | 'kinds' | 'http'> & { say: (line: string) => void };

export interface JoinOrder {
  /** The API's base address. */
  url: string;
  joinToken: string;
  name: string;
  labels: Labels;
  admin: Login;
  /** Where tokenwheel reaches the cluster, if not where the administrator does. */
  server?: string | undefined;
}

function routeOf(url: string): string {
  const base = URL.canParse(url) ? new URL(url) : undefined;
  const loopback = ['127.0.0.1', 'localhost', '[::1]'].includes(base?.hostname ?? '');
  if (!base || !(base.protocol === 'https:' || (base.protocol === 'http:' && loopback)))
    throw new InputError(
      "the API's address is not an https URL. Give its base, such as https://ID.execute-api.REGION.amazonaws.com.",
    );
  return `${base.origin}${base.pathname.replace(/\/+$/, '')}/v1/join`;
}

/** Sends the same body until an answer is definite. A refusal is `InputError`. */
async function post<T>({ http, clock, say }: Joiner, order: JoinOrder, body: object, answer: z.ZodType<T>): Promise<T> {
  const url = routeOf(order.url);
  const headers = { authorization: `Bearer ${order.joinToken}`, 'content-type': 'application/json' };
  const attempt = async (): Promise<T> => {
    const reply = await http({ method: 'POST', url, headers, body: JSON.stringify(body) });
    if (reply.status === 200) return parseAs(answer, jsonOf(reply.body), `the answer of ${url}`);
    const said = jsonAs(stringMap, reply.body)?.error;
    if (reply.status === 429 || reply.status >= 500) throw new Unreachable(said ?? `${url} gave ${reply.status}`);
    const cause = said ?? `${url} is no join route. Check the address, and that settings.join is true.`;
    throw new InputError(`the join was refused (${reply.status}): ${reasonOf(cause)}`);
  };
  return withRetries(clock, attempt, (error, failures) => {
    if (!(error instanceof Unreachable) || failures === ATTEMPTS) return undefined;
    say(`Trying again: ${reasonOf(error)}`);
    return 2 ** (failures - 1) * SECOND;
  });
}

async function clientIdOf(kube: Kube): Promise<string> {
  const namespace = await kube.get(NAMESPACE, { name: 'kube-system' }).catch((error: unknown) => {
    if (!isRefused(error, 401, 403)) throw error;
    throw new InputError(`this kubeconfig may not read kube-system (${error.status}). Use an administrator's.`);
  });
  if (namespace) return namespace.metadata.uid;
  throw new InputError('the kubeconfig leads to no cluster: there is no kube-system. Check its server.');
}

/** The generations that were minted to be registered under this name. An offered or renewed one has a fingerprint. */
function registeredIn(anchors: readonly Anchor[], name: string): string[] {
  return anchors
    .filter(({ cluster, metadata }) => cluster === name && !metadata.annotations?.[MARK.fingerprint])
    .map(({ generation }) => generation);
}

/** Revokes what was offered. The access objects go too, unless another join, past or present, has a token there. */
async function withdraw(kube: Kube, deployment: Deployment, name: string, generation: string): Promise<void> {
  for (const { metadata } of (await anchorsOf(kube, deployment)).filter((anchor) => anchor.generation === generation))
    await kube.delete(SECRET, metadata);
  if ((await anchorsOf(kube, deployment)).length === 0)
    await tearDownAccess(kube, deployment, { name, generations: [] }, async () => ({
      names: new Set(),
      generations: new Set(),
    }));
}

/** Sets up access in the cluster, and offers it. `replaced`: tokenwheel has been seen to put a token in its place. */
export async function join(
  joiner: Joiner,
  order: JoinOrder,
): Promise<JoinGrant & { replaced: boolean; rights: Installed }> {
  const { clock, say } = joiner;
  const { name, admin } = order;
  routeOf(order.url);
  if (joinTokenId(order.joinToken) === undefined)
    throw new InputError('standard input holds no join token. Pipe in the output of `tokenwheel join-token create`.');
  const kube = await joiner.dial(admin, clock.timeout(CLUSTER_PATIENCE));
  const applicant = { clusterName: name, clientID: await clientIdOf(kube), clusterLabels: order.labels };
  // The administrator's proxy and TLS name are not tokenwheel's.
  const endpoint = {
    ...admin.endpoint,
    server: order.server ?? admin.endpoint.server,
    proxyUrl: undefined,
    tlsServerName: undefined,
  };
  const terms = await post(joiner, order, { ...applicant, server: endpoint.server, dryRun: true }, joinTermsSchema);

  // Marks need the owner alone, and the account and region are not a joining cluster's business.
  const deployment = { ...terms.deployment, account: '', region: '' };
  say(`Setting up access for ${deployment.name}.`);
  const generation = joiner.newId();
  const { kubeconfig: minted, rights } = await enrol({ ...joiner, deployment }, name, admin, {
    ...OFFERED,
    generation,
    labels: terms.labels ?? {},
    rights: terms.rights && rightsIn(terms.rights),
    // It cannot know what its other names need, or labels that an administrator has given it.
    widenOnly: true,
  });
  const kubeconfig = formatKubeconfig(name, { ...parseKubeconfig(minted), endpoint });
  const request = { ...applicant, clientRandom: `${joiner.newId()}${joiner.newId()}`, kubeconfig };
  const earlier = registeredIn(await anchorsOf(kube, deployment), name);
  const grant = await post(joiner, order, request, joinGrantSchema).catch(async (error: unknown) => {
    // With no definite answer the offer may have been taken, so it stands until it expires.
    if (error instanceof InputError) await withdraw(kube, deployment, name, generation);
    throw error;
  });

  say('Granted. Waiting for tokenwheel to replace the offered token.');
  const replaced = await poll(clock, { every: POLL, within: TAKE_UP_WITHIN }, async () => {
    const anchors = await anchorsOf(kube, deployment);
    // That ours is gone proves nothing: where the cluster has joined before, a pass revokes it as never published.
    const isTaken = registeredIn(anchors, name).some((one) => !earlier.includes(one));
    return isTaken && !anchors.some((anchor) => anchor.generation === generation) ? true : undefined;
  });
  return { ...grant, replaced: replaced ?? false, rights };
}
