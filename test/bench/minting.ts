import { randomUUID } from 'node:crypto';
import http from 'node:http';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import pMap from 'p-map';
import { openDeployment, type LabDeployment } from '../../lab/servers/deployment.ts';
import type { ClusterName, LabState } from '../../lab/servers/lab.ts';
import { NAMESPACE, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { secondsTaken } from './bench.ts';

export const AT_ONCE = 16;
export const ACCOUNT = 'bench';
export const SELF_REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
export const SELF_REVIEW_BODY = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };

const agents = { http: new http.Agent({ keepAlive: true }), https: new https.Agent({ keepAlive: true }) };

/** A bare keep-alive POST of JSON. */
export async function post(url: string, headers: http.OutgoingHttpHeaders, body: object, ca?: string) {
  const [client, agent] = url.startsWith('https:') ? [https, agents.https] : [http, agents.http];
  const options = { method: 'POST', agent, ca, headers: { 'content-type': 'application/json', ...headers } };
  const reply = await new Promise<http.IncomingMessage>((resolve, reject) => {
    client.request(url, options, resolve).on('error', reject).end(JSON.stringify(body));
  });
  if (reply.statusCode === 204) return void reply.resume();
  const answer = await json(reply);
  if (reply.statusCode >= 300) throw new Error(`${url} gave ${reply.statusCode}: ${JSON.stringify(answer)}`);
  return answer;
}

export function postToHub({ clusters: { hub } }: LabDeployment, path: string, body: object, token = hub.login.token) {
  return post(`${hub.server}${path}`, { authorization: `Bearer ${token}` }, body, hub.caCert);
}

/** What every way of minting owes: the token is tried, and then kept in Secrets Manager. */
export async function verifyAndStore(wheel: LabDeployment, slot: number, token: string): Promise<void> {
  await postToHub(wheel, SELF_REVIEWS, SELF_REVIEW_BODY, token);
  const { endpoint, region, credentials } = wheel.aws;
  const headers = {
    'content-type': 'application/x-amz-json-1.1',
    'x-amz-target': 'secretsmanager.CreateSecret',
    authorization: `AWS4-HMAC-SHA256 Credential=${credentials.accessKeyId}/20300101/${region}/secretsmanager/aws4_request, SignedHeaders=host, Signature=0`,
  };
  await post(endpoint, headers, {
    Name: `${wheel.name}/${slot}`,
    SecretString: token,
    ClientRequestToken: randomUUID(),
  });
}

/** Lends a new deployment, with the account made in these clusters. What it leaves is gone before the next is timed. */
export async function withDeployment<T>(
  lab: LabState,
  clusters: readonly ClusterName[],
  use: (wheel: LabDeployment) => Promise<T>,
): Promise<T> {
  const wheel = await openDeployment(lab, { register: clusters });
  const { namespace } = wheel;
  for (const name of clusters)
    await wheel.clusters[name].kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: ACCOUNT } });
  try {
    return await use(wheel);
  } finally {
    await Promise.all(clusters.map((name) => wheel.clusters[name].kubectl(['delete', NAMESPACE.plural, namespace])));
  }
}

export function declare(wheel: LabDeployment, count: number): Promise<void> {
  const declaration = { clusters: '*', serviceAccountToken: { namespace: wheel.namespace, name: ACCOUNT } };
  const credentials = Object.fromEntries(Array.from({ length: count }, (_, slot) => [`c${slot}`, declaration]));
  return wheel.configure({ settings: { settle: '10m', minInterval: '15m' }, credentials });
}

export async function ratePerSecond(slots: number, mint: (slot: number) => Promise<unknown>, concurrency = AT_ONCE) {
  return slots / (await secondsTaken(() => pMap(Array(slots).keys(), mint, { concurrency })));
}

/** First tokens per second from `tokenwheel run`, as a process of its own. */
export function productRate(lab: LabState, slots: number): Promise<number> {
  return withDeployment(lab, ['hub'], async (wheel) => {
    await declare(wheel, slots);
    let outcome;
    const seconds = await secondsTaken(async () => (outcome = await wheel.cli(['run', '--json'])));
    const mirrors = await wheel.deps.secrets.list({ prefix: `${wheel.name}/credentials/` });
    const works = outcome.code === 0 && (await wheel.accepts((await wheel.mirror(`c${slots - 1}`, 'hub')).kubeconfig));
    if (!works || mirrors.length !== slots)
      throw new Error(
        `run exited with ${outcome.code} and made ${mirrors.length} of ${slots} mirrors: ${outcome.stderr}`,
      );
    return slots / seconds;
  });
}
