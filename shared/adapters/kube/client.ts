import { setMaxListeners } from 'node:events';
import * as z from 'zod';
import type { Login } from '../../model/cluster.ts';
import { isRefused } from '../../model/errors.ts';
import {
  type KubeObject,
  kubeObjectSchema,
  type ObjectRef,
  type Resource,
  SIGNING_KEYS_PATH,
} from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { Share } from '../http/share.ts';
import { absence } from './absence.ts';
import { errorOf, replyOf, statusAbout, statusOf, stranger } from './errors.ts';
import { call, FIELD_MANAGER, type Answer, type Call, type Line } from './line.ts';
import { list } from './list.ts';
import { pathOf } from './paths.ts';
import { portForward } from './port-forward.ts';
import { agentFor } from './transport.ts';

const WRITE = `?fieldManager=${FIELD_MANAGER}&fieldValidation=Strict`;

/** What a dry run would have created has no version. */
const unstoredSchema = kubeObjectSchema.extend({
  metadata: kubeObjectSchema.shape.metadata.extend({ resourceVersion: z.string().default('') }),
});

const keySetSchema = z.object({ keys: z.array(z.object({ kid: z.string().max(128) })).max(100) });

function objectIn(line: Line, answer: Answer, { kind }: Resource, name: string | undefined): KubeObject {
  const schema = line.dryRun ? unstoredSchema : kubeObjectSchema;
  const object = parseAs(schema, replyOf(answer, kind), `the ${kind} that the cluster sent`);
  if (name !== undefined && object.metadata.name !== name) throw stranger(answer);
  return object;
}

/** A call about an object that should exist. Undefined if it does not. */
async function callOn(line: Line, resource: Resource, name: string, request: Call): Promise<Answer | undefined> {
  const answer = await call(line, request);
  if (answer.status !== 404) return answer;
  const error = await absence(line, answer, resource, name);
  if (isRefused(error, 404)) return undefined;
  throw error;
}

/** A call that makes something. Its 404 may be about another object, such as the namespace. */
async function callToMake(line: Line, resource: Resource, request: Call): Promise<Answer> {
  const answer = await call(line, request);
  if (answer.status === 404 && !statusOf(answer)) throw await absence(line, answer, resource);
  return answer;
}

async function get(line: Line, resource: Resource, ref: ObjectRef): Promise<KubeObject | undefined> {
  const answer = await callOn(line, resource, ref.name, { method: 'GET', path: pathOf(resource, ref) });
  return answer && objectIn(line, answer, resource, ref.name);
}

async function remove(
  line: Line,
  resource: Resource,
  ref: ObjectRef & { uid: string },
  resourceVersion: string | undefined,
): Promise<void> {
  const body = {
    preconditions: { uid: ref.uid, resourceVersion },
    propagationPolicy: 'Background',
    dryRun: line.dryRun ? ['All'] : undefined,
  };
  const answer = await callOn(line, resource, ref.name, { method: 'DELETE', path: pathOf(resource, ref), body });
  if (!answer) return;
  const said = statusAbout(answer, resource, ref.name);
  if (answer.ok) {
    // Some kinds answer with a Status, and others with the object.
    const uid =
      said?.status === 'Success'
        ? (said.details?.uid ?? ref.uid)
        : objectIn(line, answer, resource, ref.name).metadata.uid;
    if (uid !== ref.uid) throw stranger(answer);
    return;
  }
  // A conflict is either precondition. It is "done" only if the incarnation that we meant is gone.
  const gone =
    said?.reason === 'Conflict' &&
    (resourceVersion === undefined || (await get(line, resource, ref))?.metadata.uid !== ref.uid);
  if (!gone) throw errorOf(answer);
}

function kubeOn(line: Line): Kube {
  const write = line.dryRun ? `${WRITE}&dryRun=All` : WRITE;
  const typed = ({ apiVersion, kind }: Resource, body: object): { apiVersion: string; kind: string } => ({
    apiVersion,
    kind,
    ...body,
  });
  return {
    get: (resource, ref) => get(line, resource, ref),

    list: (resource, options = {}) => list(line, resource, options),

    async create(resource, manifest) {
      const { namespace, name } = manifest.metadata;
      const path = `${pathOf(resource, { namespace })}${write}`;
      const answer = await callToMake(line, resource, { method: 'POST', path, body: typed(resource, manifest) });
      return objectIn(line, answer, resource, name);
    },

    async apply(resource, manifest) {
      const answer = await callToMake(line, resource, {
        method: 'PATCH',
        path: `${pathOf(resource, manifest.metadata)}${write}&force=true`,
        body: typed(resource, manifest),
        type: 'application/apply-patch+yaml',
      });
      return objectIn(line, answer, resource, manifest.metadata.name);
    },

    async patch(resource, ref, body, subresource) {
      const path = `${pathOf(resource, ref, subresource)}${write}`;
      const answer = await call(line, { method: 'PATCH', path, body, type: 'application/merge-patch+json' });
      if (answer.status === 404) throw await absence(line, answer, resource, ref.name);
      return objectIn(line, answer, resource, ref.name);
    },

    delete: (resource, ref, resourceVersion) => remove(line, resource, ref, resourceVersion),

    async ask(resource, question, on) {
      const body = typed(resource, question);
      const path = pathOf(resource, on ?? {}, on?.subresource);
      return replyOf(await callToMake(line, resource, { method: 'POST', path, body, review: !on }), body.kind);
    },

    async signingKeys() {
      const answer = await call(line, { method: 'GET', path: SIGNING_KEYS_PATH, accept: 'application/jwk-set+json' });
      if (!answer.ok) throw errorOf(answer);
      return parseAs(keySetSchema, answer.json, 'its list of signing keys').keys.map(({ kid }) => kid);
    },

    as: (token) => kubeOn({ ...line, agent: line.plainAgent, token, impersonate: undefined }),

    dryRun: () => kubeOn({ ...line, dryRun: true }),

    portForward: (pod, port) => portForward(line, pod, port),
  };
}

/** The `Kube` port. Connections are reused until the signal ends them; none outlives a pass to go stale in a frozen function. */
export function dial(login: Login, signal: AbortSignal): Promise<Kube> {
  const { endpoint, token, via, impersonate } = login;
  // Every call in flight listens to it.
  setMaxListeners(0, signal);
  return new Promise((resolve) => {
    const plainAgent = agentFor({ endpoint, via });
    const agent = login.clientCert ? agentFor(login) : plainAgent;
    const server = endpoint.server.replace(/\/+$/, '');
    resolve(kubeOn({ server, agent, plainAgent, token, impersonate, signal, listed: new Map(), share: new Share() }));
  });
}
