import {
  MINUTE,
  type Census,
  type Credential,
  type Delivery,
  type Document,
  type Member,
  type Selector,
} from '../history.ts';
import { ADOPTED, TEAM_LABEL } from '../scenery.ts';
import { asTyped } from '../typos.ts';
import { twinOf } from './roster.ts';

// What a configuration asks for, worked out apart from the engine.

export const ACCESS = '@access';
export const AWS = '@aws';

export interface SlotWish {
  /** `cluster/credential`. */
  id: string;
  cluster: string;
  credential: string;
  mirror: string;
  minted: boolean;
  overlap: number | undefined;
  declaration: Credential;
}

export interface ObjectWish {
  /** `cluster/namespace/name`. */
  id: string;
  cluster: string;
  namespace: string;
  name: string;
  slot: SlotWish;
  restart: string[];
  imports: boolean;
  /** The declaration, if that is a fan-out. */
  fannedBy: string | undefined;
  /** The names of its cluster under which it is wanted, each with the slot that would fill it. */
  claims: { name: string; slot: SlotWish }[];
}

export interface Wishes {
  slots: Map<string, SlotWish>;
  objects: Map<string, ObjectWish>;
  /** By cluster: the slot that its certificate comes from. */
  certificates: Map<string, SlotWish>;
  /** `SLOT CLUSTER`: where each slot is delivered, even by a fan-out that picks no namespace there. */
  routes: Set<string>;
  maxRemovals: number;
}

function slotWish(credential: string, declaration: Credential, cluster: string): SlotWish {
  const { mirror, overlap, kubernetesSecret, secretsManager } = declaration;
  return {
    id: `${cluster}/${credential}`,
    cluster,
    credential,
    mirror: (mirror?.name ?? `tokenwheel/credentials/${credential}/{{cluster}}`).replace('{{cluster}}', cluster),
    minted: !kubernetesSecret && !secretsManager,
    overlap: overlap === undefined ? undefined : Number.parseInt(overlap) * MINUTE,
    declaration,
  };
}

/** An adopted object stands for a credential in the hub, and a Garage token for a Secret too. */
function withAdopted(document: Document, { adopted }: Census): Document {
  const [credentials, secrets] = [{ ...document.credentials }, { ...document.secrets }];
  for (const name of adopted) {
    const minted = name.startsWith('Garage');
    credentials[name] = { clusters: ['hub'], ...(minted ? { overlap: '0m' } : { kubernetesSecret: ADOPTED[name] }) };
    if (minted) secrets[name] = { from: name, metadata: ADOPTED[name] };
  }
  return { ...document, credentials, secrets };
}

function picks(selector: Selector, { name, labels, leaving }: Member): boolean {
  if (leaving) return false;
  return Array.isArray(selector) ? selector.includes(name) : selector === '*' || selector === `env=${labels?.env}`;
}

function namespacesOf({ namespaces, metadata }: Delivery, { teams = {} }: Census): string[] {
  if (!namespaces) return [metadata.namespace ?? ''];
  return Object.keys(teams).filter((name) => Array.isArray(namespaces) || (namespaces === TEAM_LABEL && teams[name]));
}

export function wishesOf(declared: Document, census: Census): Wishes {
  const [document, members] = [withAdopted(asTyped(declared), census), census.clusters];
  const isAllowed = (entry: string, member: Member): boolean =>
    !entry.startsWith('crew-') || picks(document.crew ?? '*', member);
  const picked = (selector: Selector | undefined, otherwise: string, entry: string = ''): string[] => {
    if (!selector && !entry.startsWith('crew-')) return census.closing ? [] : [otherwise];
    return members
      .filter((member) => picks(selector ?? [otherwise], member) && isAllowed(entry, member))
      .map(({ name }) => name);
  };
  const access = members
    .filter((member) => member.access === 'own')
    .map(({ name }) => slotWish(ACCESS, { overlap: '0m', mirror: { name: 'the login of {{cluster}}' } }, name));
  const slots = Object.entries(document.credentials).flatMap(([credential, declaration]) =>
    picked(declaration.clusters, AWS, credential).map((cluster) => slotWish(credential, declaration, cluster)),
  );
  const objects = Object.entries(document.secrets).flatMap(([key, delivery]) => {
    const { from, clusters, metadata, restart = [], import: imports = false } = delivery;
    const fannedBy = delivery.namespaces && key;
    return slots
      .filter(({ credential }) => credential === from)
      .flatMap((slot) =>
        picked(clusters, slot.cluster, key).flatMap((target) =>
          namespacesOf(delivery, census).map((namespace) => {
            const [cluster, name] = [twinOf(target), metadata.name.replace('{{sourceCluster}}', slot.cluster)];
            return {
              id: `${cluster}/${namespace}/${name}`,
              cluster,
              namespace,
              name,
              slot,
              restart,
              imports,
              fannedBy,
              claims: [{ name: target, slot }],
            };
          }),
        ),
      );
  });
  const byPlace = new Map<string, ObjectWish>();
  for (const object of objects) {
    const rivals = byPlace.get(object.id)?.claims.filter(({ name }) => name !== object.claims[0]?.name) ?? [];
    byPlace.set(object.id, { ...object, claims: [...rivals, ...object.claims] });
  }
  return {
    slots: new Map([...access, ...slots].map((slot) => [slot.id, slot])),
    objects: byPlace,
    certificates: new Map(
      slots
        .filter(({ credential }) => credential === 'tls')
        .flatMap((slot) => picked([document.certificateIn ?? ''], '').map((cluster) => [cluster, slot] as const)),
    ),
    routes: new Set(
      Object.values(document.secrets).flatMap(({ from, clusters }) =>
        slots
          .filter(({ credential }) => credential === from)
          .flatMap((slot) => picked(clusters, slot.cluster).map((cluster) => `${slot.id} ${cluster}`)),
      ),
    ),
    maxRemovals: document.maxRemovals,
  };
}

/** Whether this is the id of an object in a team's namespace, which only a fan-out fills. */
export function isFanned(id: string): boolean {
  return id.includes('/team-');
}

/** Whether this slot alone fills the object. Under two names, either's may. */
export function isFilledBy(object: ObjectWish | undefined, slot: string): boolean {
  return object?.claims.length === 1 && object.slot.id === slot;
}
