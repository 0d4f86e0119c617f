import { rbac } from '../../shared/features/check/rbac.ts';
import { ACCESS_REVIEW, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { eventually } from './lab.ts';

/** Leaves the deployment with no right in this cluster but those that `rbac --minimal` prints for its configuration. */
export async function confine(wheel, cluster) {
  const { kube, login } = wheel.clusters[cluster];
  const { manifests } = await rbac(wheel.deps, { cluster, minimal: true });
  for (const { apiVersion, kind, ...manifest } of manifests)
    await kube.apply({ apiVersion, kind, plural: `${kind.toLowerCase()}s` }, manifest);
  const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} };
  const account = { ...accessAccount(wheel.deps.deployment), subresource: 'token' };
  const { token } = (await kube.ask(SERVICE_ACCOUNT, request, account)).status;

  // The authorizer hears of a role a moment after it is written.
  for (const { metadata, rules } of manifests.filter(({ rules }) => rules)) {
    const [{ apiGroups, resources, verbs, resourceNames = [] }] = rules;
    const resourceAttributes = {
      namespace: metadata.namespace,
      group: apiGroups[0],
      resource: resources[0].split('/')[0],
      subresource: resources[0].split('/')[1],
      verb: verbs[0],
      name: resourceNames[0],
    };
    await eventually(
      async () => (await kube.as(token).ask(ACCESS_REVIEW, { spec: { resourceAttributes } })).status.allowed,
    );
  }
  await wheel.register(cluster, { login: { endpoint: login.endpoint, token } });
}
