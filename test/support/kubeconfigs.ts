import { SECRET } from '../../shared/model/kube.ts';
import { secretManifest } from './objects.ts';

export const base64 = (text) => Buffer.from(text).toString('base64');

/** A kubeconfig with this cluster and user, as JSON. */
export function kubeconfigOf(cluster, user) {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'it',
    contexts: [{ name: 'it', context: { cluster: 'it', user: 'it' } }],
    clusters: [{ name: 'it', cluster }],
    users: [{ name: 'it', user }],
  });
}

export const clusterAt = ({ server, caCert }) => ({ server, 'certificate-authority-data': base64(caCert) });

export function putSecret(kube, namespace, name, fields, labels = {}) {
  return kube.apply(SECRET, secretManifest(namespace, name, fields, { metadata: { labels } }));
}

/** A context whose clock can be put forward, while the servers' clocks stay. */
export function withMovableClock(context) {
  const { clock } = context.deps;
  let offset = 0;
  const moved = {
    now: () => clock.now() + offset,
    sleep: (time) => clock.sleep(time),
    timeout: (time) => clock.timeout(time),
  };
  return { ...context, deps: { ...context.deps, clock: moved }, skip: (time) => void (offset += time) };
}

export const statesOf = (list) => Object.fromEntries(list.map(({ name, state }) => [name, state]));
