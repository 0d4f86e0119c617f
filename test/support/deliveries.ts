import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { submitRequests } from '../../shared/core/store/requests.ts';
import { Unreachable } from '../../shared/model/errors.ts';
import { SECRET, secretFields } from '../../shared/model/kube.ts';

const WRITES = ['create', 'apply', 'patch', 'delete'];

/** Settings under which a source that changes again and again is not held back. */
export const BRISK = { settle: '1ms', minInterval: '2ms' };

/** Exactly one resync of each cluster, in this order. Unlike `run`, it waits for nothing. */
export async function resync(deps, ...clusters) {
  for (const cluster of clusters) {
    const request = { id: 'resync', at: deps.clock.now(), actor: 'test', reason: 'test', action: 'sync' };
    await submitRequests(deps, new Map([[cluster, request]]));
    await reconcile(deps, cluster, deps.clock.now() + 55_000);
  }
  return loadStatus(deps);
}

/** The same world, with every call to a cluster made through `around(call, verb, resource)`. */
function intercepted(deps, around) {
  const dial = async (login, signal) => {
    const kube = await deps.dial(login, signal);
    const verbs = ['get', 'list', ...WRITES].map((verb) => [
      verb,
      (resource, ...rest) => around(() => kube[verb](resource, ...rest), verb, resource),
    ]);
    return { ...kube, ...Object.fromEntries(verbs) };
  };
  return { ...deps, dial };
}

/** A world that notes its calls to clusters, as `VERB PLURAL`. */
export function recording(deps) {
  const calls = [];
  const around = (call, verb, { plural }) => (calls.push(`${verb} ${plural}`), call());
  return { calls, deps: intercepted(deps, around) };
}

/** A world in which this many writes land, and the reply to the last is lost with the connection. */
export function dyingAfter(deps, writes, afterEach = async () => undefined) {
  let left = writes;
  return intercepted(deps, async (call, verb) => {
    if (!WRITES.includes(verb)) return call();
    if (left-- <= 0) throw new Unreachable('the connection was cut');
    const result = await call();
    await afterEach();
    if (left <= 0) throw new Unreachable('the connection was cut');
    return result;
  });
}

export function encoded(data) {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]));
}

/** A namespace's Secrets as their other users see them. `get` adds `fields`, the decoded data. */
export function secretsIn(kube, namespace) {
  const get = async (name) => {
    const secret = await kube.get(SECRET, { namespace, name });
    return secret && { ...secret, fields: secretFields(secret) };
  };
  return {
    get,
    names: async () => (await kube.list(SECRET, { namespace })).map(({ metadata }) => metadata.name).sort(),
    create: (name, data, { metadata = {}, ...rest } = {}) =>
      kube.create(SECRET, { metadata: { namespace, name, ...metadata }, data: encoded(data), ...rest }),
    edit: (name, data, metadata = {}) => kube.patch(SECRET, { namespace, name }, { data: encoded(data), metadata }),
    delete: async (name) => kube.delete(SECRET, (await get(name)).metadata),
  };
}

export function deliveryIn(status, name) {
  return status.deliveries.find((delivery) => delivery.name === name);
}
