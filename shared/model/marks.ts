import { groupBy } from '../lib/group.ts';
import { digest, isSameJson } from '../lib/hash.ts';
import type { KubeObject } from './kube.ts';
import type { Deployment, Labels } from './names.ts';

/** Keys of the labels, annotations and tags that say what is ours. They are stored, so they never change. */
export const MARK = {
  managedBy: 'app.kubernetes.io/managed-by',
  owner: 'tokenwheel.dev/owner',
  credential: 'tokenwheel.dev/credential',
  cluster: 'tokenwheel.dev/cluster',
  generation: 'tokenwheel.dev/generation',
  fingerprint: 'tokenwheel.dev/fingerprint',
  issuedAt: 'tokenwheel.dev/issued-at',
  expiresBy: 'tokenwheel.dev/expires-by',
  /** On a mirror: a digest of owner and cluster. A filter on the cluster's name would match longer names too. */
  home: 'tokenwheel.dev/home',
  /** On a mirror: `paused` or `revoked`. */
  paused: 'tokenwheel.dev/paused',
  /** On a mirror: a digest of the readers and replicas that it was given. */
  sharing: 'tokenwheel.dev/sharing',
  /** On a registered cluster's secret: the revision of its name that a command last wrote there. */
  revision: 'tokenwheel.dev/revision',
  /** Written with `revision`, and taken off with any label. Only a removal that has landed late leaves it off. */
  intact: 'tokenwheel.dev/intact',
  /** On a joined cluster's secret: which of its labels it chose itself. */
  chosen: 'tokenwheel.dev/chosen',
} as const;

/** Of the empty Secret that a service account's token is bound to. */
export const ANCHOR_TYPE = 'tokenwheel.dev/anchor';

/** On an object that we have let go of. It counts for one deployment, one team and one UID, so a copy is someone else's. */
export const KEPT_ANNOTATION = 'tokenwheel.dev/kept';

/** A registered cluster's labels are tags with this prefix. */
export const LABEL_TAG_PREFIX = 'label:';

export function labelTags(labels: Labels): Record<string, string> {
  return Object.fromEntries(Object.entries(labels).map(([key, value]) => [`${LABEL_TAG_PREFIX}${key}`, value]));
}

export function labelsIn(tags: Labels): Labels {
  const labelled = Object.entries(tags).filter(([key]) => key.startsWith(LABEL_TAG_PREFIX));
  return Object.fromEntries(labelled.map(([key, value]) => [key.slice(LABEL_TAG_PREFIX.length), value]));
}

export function ownerLabels({ owner }: Deployment): Labels {
  return { [MARK.managedBy]: 'tokenwheel', [MARK.owner]: owner };
}

/**
 * For an object that tokenwheel makes for its own use, so that a policy engine can admit it. There is no `instance`:
 * GitOps tools track by that label, and would prune them.
 */
export function helperLabels(deployment: Deployment, component: string, given: Labels): Labels {
  const usual = {
    'app.kubernetes.io/name': 'tokenwheel',
    'app.kubernetes.io/part-of': 'tokenwheel',
    'app.kubernetes.io/component': component,
  };
  return { ...usual, ...given, ...ownerLabels(deployment) };
}

/** Short, since one tag holds it for every label that a cluster chose. */
export function chosenMark(labelKey: string): string {
  return digest(labelKey).slice(0, 5);
}

export function chosenTags({ chosen }: { chosen?: string[] | undefined }): Labels {
  return chosen ? { [MARK.chosen]: chosen.join(' ') } : {};
}

export function ownerSelector({ owner }: Deployment): string {
  return `${MARK.owner}=${owner}`;
}

export function isOurs(object: KubeObject, { owner }: Deployment): boolean {
  return object.metadata.labels?.[MARK.owner] === owner;
}

export function homeTag(owner: string, cluster: string): Record<string, string> {
  return { [MARK.home]: digest([owner, cluster]) };
}

export function mirrorMarks(
  { owner }: Deployment,
  { credential, cluster }: { credential: string; cluster: string },
): Record<string, string> {
  return { [MARK.owner]: owner, [MARK.credential]: credential, [MARK.cluster]: cluster, ...homeTag(owner, cluster) };
}

/** The slots that these marks name under this cluster's name, and that are none of the `known` ones. `placeOf` gives a spec's keys that say where. */
export function slotsMarkedOn(
  cluster: string,
  marks: readonly KubeObject[],
  placeOf: (mark: KubeObject) => object,
  known: readonly { credential: string; spec: object }[],
): { credential: string; spec: object }[] {
  const slots = marks.flatMap((mark) => {
    const { [MARK.credential]: credential, [MARK.cluster]: marked } = mark.metadata.annotations ?? {};
    return credential !== undefined && marked === cluster ? { credential, spec: placeOf(mark) } : [];
  });
  const byCredential = groupBy(known, ({ credential }) => credential);
  return [...new Map(slots.map((slot) => [digest(slot), slot])).values()].filter(
    ({ credential, spec }) =>
      !byCredential.get(credential)?.some((other) => isSameJson(other.spec, { ...other.spec, ...spec })),
  );
}

export function revisionTags(rev: number): Record<string, string> {
  return { [MARK.revision]: String(rev), [MARK.intact]: 'true' };
}
