import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE_BINDING } from '../../shared/model/kube.ts';
import { Random } from '../simulation/random.ts';

const RBAC = 'rbac.authorization.k8s.io';
const ROLE = { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' };

// Near misses stand beside each thing that counts.
const GROUPS = ['', '', '', '*', 'apps'];
const RESOURCES = [
  'secrets',
  'secrets',
  'serviceaccounts/token',
  '*/token',
  '*',
  'serviceaccounts',
  'serviceaccounts/*',
  'secrets/status',
  'configmaps',
];
const VERBS = ['get', 'list', 'watch', 'create', 'create', '*', 'update', 'delete'];

/**
 * Roles and bindings drawn from a seed, as `[resource, manifest]`. Every name and subject starts with `prefix` or is in
 * `namespaces`, so that nobody else in a shared cluster gains a right.
 */
export function rbacSet(seed, { prefix, namespaces, objectNames }) {
  const random = new Random(seed);
  const times = (amount, make) => Array.from({ length: amount }, (_, index) => make(index));
  const some = (choices, most) => [...new Set(times(random.between(1, most), () => random.pick(choices)))];
  const rules = () =>
    times(random.between(1, 2), () => ({
      apiGroups: some(GROUPS, 1),
      resources: some(RESOURCES, 2),
      verbs: some(VERBS, 3),
      resourceNames: random.maybe(0.45, some([...objectNames, '*', 'unrelated'], 2)),
    }));
  const part = (index) => ({ [`${prefix}.example/part-of`]: `whole-${index}` });
  const wholes = times(3, (index) => ({
    metadata: { name: `${prefix}-whole-${index}` },
    aggregationRule: { clusterRoleSelectors: [{ matchLabels: part(index) }] },
  }));
  const plain = times(24, (index) => ({
    metadata: { name: `${prefix}-${index}`, labels: index < 9 ? part(index % 3) : {} },
    rules: rules(),
  }));
  // The same names as ClusterRoles and as each other, with other rules.
  const roles = namespaces.flatMap((namespace) =>
    times(8, (index) => ({ metadata: { namespace, name: `${prefix}-${index}` }, rules: rules() })),
  );
  const clusterRoleNames = [...wholes, ...wholes, ...plain].map(({ metadata }) => metadata.name);
  const clusterRole = () => ({
    kind: 'ClusterRole',
    name: random.pick([...clusterRoleNames, 'view', 'edit', `${prefix}-missing`]),
  });
  const subject = (home) => {
    // A user and a group of one name are two subjects.
    const name = `${prefix}-${random.between(0, 29)}`;
    const namespace = home && random.chance(0.5) ? undefined : random.pick(namespaces);
    return random.pick([
      { kind: 'User', name },
      { kind: 'Group', name },
      { kind: 'ServiceAccount', namespace, name },
    ]);
  };
  const binding = (index, namespace, roleRef) => ({
    metadata: { namespace, name: `${prefix}-${index}` },
    roleRef: { apiGroup: RBAC, ...roleRef },
    subjects: times(random.between(0, 7) && random.between(1, 2), () => subject(namespace)),
  });
  const roleBindings = times(70, (index) =>
    binding(
      index,
      random.pick(namespaces),
      random.chance(0.5) ? clusterRole() : { kind: 'Role', name: `${prefix}-${random.between(0, 8)}` },
    ),
  );
  return [
    ...[...plain, ...wholes].map((manifest) => [CLUSTER_ROLE, manifest]),
    ...roles.map((manifest) => [ROLE, manifest]),
    ...times(20, (index) => [CLUSTER_ROLE_BINDING, binding(index, undefined, clusterRole())]),
    ...roleBindings.map((manifest) => [ROLE_BINDING, manifest]),
  ];
}
