import type { V1PolicyRule, V1Role, V1RoleBinding } from '@kubernetes/client-node';
// The objects that give tokenwheel its way into a cluster, and that confine it there.
import { groupBy } from '../../lib/group.ts';
import {
  accessRoleName,
  holderOf,
  homeNamespace,
  placeRoleName,
  RBAC_GROUP,
  type Subject,
} from '../../model/access.ts';
import { type Grant, placesIn, POLICY, POLICY_BINDING } from '../../model/grant.ts';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  CONFIG_MAP,
  type Manifest,
  NAMESPACE,
  type ObjectRef,
  permission,
  type Resource,
  ROLE,
  ROLE_BINDING,
  ROOT_CA,
  SERVICE_ACCOUNT,
  SIGNING_KEYS_PATH,
  type Written,
} from '../../model/kube.ts';
import type { Deployment } from '../../model/names.ts';
import { IDENTIFY_CLUSTER, inRbacTerms, type Right, rightsOf } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { accountText, policySpec } from './policy.ts';

type Maker = Pick<EngineDeps, 'deployment' | 'kinds'>;

export interface AccessObject {
  resource: Resource;
  manifest: Manifest & { metadata: ObjectRef };
}

export interface AccessObjects {
  /** It holds the cluster-wide rights. Deleting it takes all the rest along. */
  role: AccessObject;
  /** These grant nothing yet: the home namespace, the account, and a role for each other namespace or glob. */
  inert: AccessObject[];
  /** Only under `minimal`. */
  guard?: { policy: AccessObject; binding: AccessObject; edition: string };
  bindings: AccessObject[];
}

/** What it takes to know its cluster and read its own grant, and for an account, to leave. */
function selfRights(deployment: Deployment, subject: Subject): Right[] {
  const resourceNames = [accessRoleName(deployment, holderOf(subject))];
  return rightsOf([
    IDENTIFY_CLUSTER,
    permission(CONFIG_MAP, ['get'], { resourceNames: [ROOT_CA.name] }),
    permission(POLICY, ['get'], { resourceNames }),
    ...(holderOf(subject) === 'account' ? [permission(CLUSTER_ROLE, ['get', 'delete'], { resourceNames })] : []),
  ]);
}

/** The rights that go with any grant: the above, and binding itself to each place's role in just that place. */
export function ownRights(deployment: Deployment, grant: Grant): Right[] {
  const { subject } = grant;
  const holder = holderOf(subject);
  const takingUp = placesIn(deployment, grant).flatMap((place) => {
    const name = placeRoleName(deployment, holder, place);
    const only = { namespace: [place], role: [`${CLUSTER_ROLE.kind}/${name}`], account: [accountText(subject)] };
    return [
      permission(CLUSTER_ROLE, ['get', 'bind'], { resourceNames: [name] }),
      permission(ROLE_BINDING, ['create'], { resourceNames: [name], only }),
    ];
  });
  const binding = permission(POLICY_BINDING, ['get'], { resourceNames: [accessRoleName(deployment, holder)] });
  return [...selfRights(deployment, subject), ...rightsOf([binding, ...takingUp])];
}

/** One rule for each resource and set of verbs. */
function rulesOf(rights: readonly Right[]): Written<V1PolicyRule>[] {
  const byObject = groupBy(inRbacTerms(rights), ({ apiGroup, resource, name }) => [apiGroup, resource, name].join());
  const alike = groupBy([...byObject.values()], (some) =>
    JSON.stringify(some.map(({ name, ...right }) => [right, name === undefined])),
  );
  return [...alike.values()].map((objects) => {
    const [[{ apiGroup, resource, name }], verbs] = [objects[0], objects[0].map(({ verb }) => verb)];
    const names = name !== undefined && { resourceNames: objects.flatMap(([right]) => right.name ?? []) };
    return { apiGroups: [apiGroup], resources: [resource], ...names, verbs };
  });
}

/** With no `rights`: all that any configuration can need, so that a new one needs no administrator. */
export function accessObjects({ deployment, kinds }: Maker, subject: Subject, rights?: Right[]): AccessObjects {
  const holder = holderOf(subject);
  const [name, home] = [accessRoleName(deployment, holder), homeNamespace(deployment, holder)];
  const object = (resource: Resource, metadata: ObjectRef, rest: object = {}): AccessObject => ({
    resource,
    manifest: { metadata: { ...metadata }, ...rest },
  });
  const bindingTo = ({ kind }: Resource): Written<V1RoleBinding> => ({
    roleRef: { apiGroup: RBAC_GROUP, kind, name },
    subjects: [subject],
  });
  const grant = rights && { subject, rights };
  const own = grant ? ownRights(deployment, grant) : selfRights(deployment, subject);
  const byPlace = groupBy([...(rights ?? rightsOf(kinds.rights)), ...own], ({ namespace = '' }) => namespace);
  const rulesIn = (place: string): Written<V1Role> => ({ rules: rulesOf(byPlace.get(place) ?? []) });
  // Every service account may read that already.
  const signingKeys = holder === 'account' ? [] : [{ nonResourceURLs: [SIGNING_KEYS_PATH], verbs: ['get'] }];
  const role = object(CLUSTER_ROLE, { name }, { rules: [...rulesOf(byPlace.get('') ?? []), ...signingKeys] });
  const binding = object(CLUSTER_ROLE_BINDING, { name }, bindingTo(CLUSTER_ROLE));
  const account = { namespace: home, name: subject.name };
  const inert = [
    ...(grant || holder === 'account' ? [object(NAMESPACE, { name: home })] : []),
    ...(holder === 'account' ? [object(SERVICE_ACCOUNT, account, { automountServiceAccountToken: false })] : []),
  ];
  if (!grant) return { role, inert, bindings: [binding] };
  const places = placesIn(deployment, grant).map((place) =>
    object(CLUSTER_ROLE, { name: placeRoleName(deployment, holder, place) }, rulesIn(place)),
  );
  const { spec, edition } = policySpec(deployment, grant, own, rightsOf(kinds.rights));
  return {
    role,
    inert: [...inert, object(ROLE, { namespace: home, name }, rulesIn(home)), ...places],
    guard: {
      policy: object(POLICY, { name }, { spec }),
      binding: object(POLICY_BINDING, { name }, { spec: { policyName: name, validationActions: ['Deny'] } }),
      edition,
    },
    bindings: [binding, object(ROLE_BINDING, { namespace: home, name }, bindingTo(ROLE))],
  };
}
