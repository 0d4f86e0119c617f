import * as z from 'zod';
import type { Clock } from '../../shared/lib/clock.ts';
import type { Endpoint } from '../../shared/model/cluster.ts';
import { SECOND, timestamp } from '../../shared/model/duration.ts';
import { LacksRight, Refused, Unreachable } from '../../shared/model/errors.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import {
  ACCESS_REVIEW,
  CLUSTER_ROLE,
  CONFIG_MAP,
  type Manifest,
  NAMESPACE,
  type ObjectRef,
  type Resource,
  ROOT_CA,
  SECRET,
  SELF_REVIEW,
  SERVICE_ACCOUNT,
  TOKEN_REVIEW,
} from '../../shared/model/kube.ts';
import type { Kube } from '../../shared/ports/services/kube.ts';
import { admit, type Write } from './admission.ts';
import { ObjectStore } from './objects.ts';
import { groupOf, isGranted, type Attributes } from './rbac.ts';

const tokenRequestSchema = z.object({
  spec: z.object({
    audiences: z.array(z.string()).default([]),
    expirationSeconds: z.number().default(3600),
    boundObjectRef: z.object({ name: z.string(), uid: z.string().optional() }).optional(),
  }),
});
const reviewSchema = z.object({ spec: z.object({ token: z.string(), audiences: z.array(z.string()).default([]) }) });

/** The ClusterRoles that every cluster is born with. */
export const BUILT_IN_ROLES: readonly string[] = ['view', 'edit', 'admin', 'cluster-admin'];

const accessReviewSchema = z.object({
  spec: z.object({
    resourceAttributes: z.object({
      verb: z.string(),
      group: z.string().default(''),
      resource: z.string(),
      subresource: z.string().optional(),
      namespace: z.string().optional(),
      name: z.string().optional(),
    }),
  }),
});

function needing(
  verb: string,
  resource: Resource,
  { namespace, name, subresource }: Pick<Attributes, 'namespace' | 'name' | 'subresource'> = {},
): () => Attributes[] {
  return () => [{ verb, group: groupOf(resource), resource: resource.plural, subresource, namespace, name }];
}

/** A real server also lets one bind a role whose every right one holds. */
function neededToCreate(resource: Resource, { metadata: { namespace }, roleRef }: Manifest): Attributes[] {
  const role = roleRef as { kind: string; name: string } | undefined;
  const bound = role?.kind === CLUSTER_ROLE.kind ? needing('bind', CLUSTER_ROLE, { namespace, name: role.name })() : [];
  return [...needing('create', resource, { namespace })(), ...bound];
}

export interface IssuedToken {
  account: ObjectRef & { uid: string };
  anchor?: { name: string; uid: string } | undefined;
  audiences: string[];
  /** Omitted: no key signs it. */
  signedBy?: string;
  expiresAt: number;
}

/** The twin of an API server, as the Kubernetes adapter shows it. */
export class MemoryCluster {
  readonly name: string;
  readonly server: string;
  readonly adminToken: string;
  readonly objects: ObjectStore;
  readonly tokens = new Map<string, IssuedToken>();
  /** The keys whose tokens it accepts, and the one that signs. */
  keys = { accepted: ['first'], signing: 'first' };
  /** PEM: the authorities that it announces, and the one behind its certificate. Omitted: a public one. */
  authorities: { announced: string; serving: string } | undefined;
  longestToken = Infinity;
  down = false;
  /** While false, whoever is known may do anything. */
  enforcesRights = false;
  private readonly clock: Clock;
  private readonly newId: () => string;

  constructor(name: string, clock: Clock, newId: () => string) {
    this.name = name;
    this.server = `https://${name}.invalid`;
    this.adminToken = `admin-${newId()}`;
    this.clock = clock;
    this.newId = newId;
    this.objects = new ObjectStore(clock, newId);
    for (const namespace of ['kube-system', 'default'])
      this.objects.create(NAMESPACE, { metadata: { name: namespace } });
    for (const role of BUILT_IN_ROLES) this.objects.create(CLUSTER_ROLE, { metadata: { name: role } });
  }

  get endpoint(): Endpoint {
    return { server: this.server, caCert: this.authorities?.announced };
  }

  trust(announced: string, serving: string): void {
    this.authorities = { announced, serving };
    this.objects.apply(CONFIG_MAP, { metadata: { ...ROOT_CA }, data: { 'ca.crt': announced } });
  }

  get kubeconfig(): string {
    return formatKubeconfig(this.name, { endpoint: this.endpoint, token: this.adminToken });
  }

  /** Who a token is, if the cluster accepts it for one of these audiences, or for its own. */
  userOf(token: string, audiences: readonly string[] = []): string | undefined {
    if (token === this.adminToken) return 'admin';
    const issued = this.tokens.get(token);
    if (
      !issued ||
      issued.expiresAt <= this.clock.now() ||
      !this.keys.accepted.includes(issued.signedBy ?? this.keys.signing)
    )
      return undefined;
    const { account, anchor } = issued;
    const meant =
      audiences.length > 0
        ? audiences.some((audience) => issued.audiences.includes(audience))
        : issued.audiences.length === 0;
    const anchored =
      !anchor ||
      this.objects.peek(SECRET, { namespace: account.namespace, name: anchor.name })?.metadata.uid === anchor.uid;
    const alive = meant && anchored && this.objects.peek(SERVICE_ACCOUNT, account)?.metadata.uid === account.uid;
    return alive ? `system:serviceaccount:${account.namespace ?? ''}:${account.name}` : undefined;
  }

  allows(user: string, asked: Attributes): boolean {
    return user === 'admin' || isGranted(this.objects, user, asked);
  }

  kube(token: string, dryRun: boolean = false): Kube {
    const call = async <T>(needs: () => Attributes[], answer: (user: string) => T): Promise<T> => {
      if (this.down) throw new Unreachable(`${this.server} refused the connection`);
      const user = this.userOf(token);
      if (user === undefined) throw new Refused(401, 'Unauthorized');
      const lacked = this.enforcesRights ? needs().find((asked) => !this.allows(user, asked)) : undefined;
      if (lacked)
        throw new LacksRight(`${lacked.resource} is forbidden: User "${user}" cannot ${lacked.verb} that resource`);
      return answer(user);
    };
    const { objects } = this;
    const write = <T>(user: string, on: Omit<Write, 'ref'>, change: (store: ObjectStore) => T): T =>
      (dryRun ? objects.fork() : objects).admitting((object, oldObject) => {
        const ref = (object ?? oldObject)?.metadata ?? { name: '' };
        admit(objects, user, dryRun, { ...on, ref, object, oldObject });
      }, change);
    return {
      get: (resource, ref) => call(needing('get', resource, ref), () => objects.get(resource, ref)),
      list: (resource, options) => {
        const name = /^metadata\.name=([^,]+)$/.exec(options?.fieldSelector ?? '')?.[1];
        return call(needing('list', resource, { ...options, name }), () => objects.list(resource, options));
      },
      create: (resource, manifest) =>
        call(
          () => neededToCreate(resource, manifest),
          (user) => {
            const made = write(user, { resource }, (store) => store.create(resource, manifest));
            return dryRun ? { ...made, metadata: { ...made.metadata, resourceVersion: '' } } : made;
          },
        ),
      apply: (resource, manifest) =>
        call(
          () => [
            ...needing('patch', resource, manifest.metadata)(),
            ...(objects.peek(resource, manifest.metadata) ? [] : neededToCreate(resource, manifest)),
          ],
          (user) => write(user, { resource }, (store) => store.apply(resource, manifest)),
        ),
      patch: (resource, ref, patch, subresource) =>
        call(needing('patch', resource, { ...ref, subresource }), (user) =>
          write(user, { resource, subresource }, (store) => store.patch(resource, ref, patch)),
        ),
      delete: (resource, ref, resourceVersion) =>
        call(needing('delete', resource, ref), (user) =>
          write(user, { resource }, (store) => store.delete(resource, { ...ref, resourceVersion })),
        ),
      ask: (resource, body, on) =>
        call(resource.kind.startsWith('SelfSubject') ? () => [] : needing('create', resource, on), (username) => {
          if (on?.subresource === 'token') return this.issue(username, on, body);
          if (resource.plural === SELF_REVIEW.plural) return { status: { userInfo: { username } } };
          if (resource.plural === ACCESS_REVIEW.plural && this.enforcesRights)
            return {
              status: { allowed: this.allows(username, accessReviewSchema.parse(body).spec.resourceAttributes) },
            };
          if (resource.plural !== TOKEN_REVIEW.plural) throw new Refused(404, `${resource.plural} is not served`);
          return { status: this.review(body) };
        }),
      signingKeys: () =>
        call(
          () => [],
          () => [...this.keys.accepted],
        ),
      as: (other) => this.kube(other, dryRun),
      dryRun: () => this.kube(token, true),
      portForward: (pod) => () => Promise.reject(new Unreachable(`nothing listens in ${pod.name}`)),
    };
  }

  private review(body: object): object {
    const { token, audiences } = reviewSchema.parse(body).spec;
    const username = this.userOf(token, audiences);
    if (username === undefined) return { user: {}, error: 'invalid bearer token' };
    const granted = this.tokens.get(token)?.audiences ?? [];
    return { authenticated: true, user: { username }, audiences: audiences.filter((each) => granted.includes(each)) };
  }

  private issue(user: string, ref: ObjectRef, body: object): object {
    const { audiences, expirationSeconds, boundObjectRef: anchor } = tokenRequestSchema.parse(body).spec;
    const account = this.objects.peek(SERVICE_ACCOUNT, ref)?.metadata;
    const bound = anchor && this.objects.peek(SECRET, { namespace: ref.namespace, name: anchor.name });
    if (!account || (anchor && !bound)) throw new Refused(404, 'the account or the bound Secret was not found');
    const object = { spec: { ...(body as { spec: object }).spec, expirationSeconds }, metadata: {} };
    admit(this.objects, user, false, {
      resource: SERVICE_ACCOUNT,
      subresource: 'token',
      ref,
      object: JSON.parse(JSON.stringify(object)) as object,
    });
    if (bound && bound.metadata.uid !== (anchor.uid ?? bound.metadata.uid))
      throw new Refused(409, 'the bound Secret has another UID');
    if (expirationSeconds < 600) throw new Refused(422, 'may not specify a duration less than 10 minutes');
    const exp = Math.floor(this.clock.now() / SECOND) + Math.min(expirationSeconds, this.longestToken / SECOND);
    const parts = [
      { alg: 'none', typ: 'JWT', kid: this.keys.signing },
      {
        aud: audiences.length > 0 ? audiences : ['https://kubernetes.default.svc'],
        exp,
        sub: `system:serviceaccount:${ref.namespace ?? ''}:${ref.name}`,
        jti: this.newId(),
        'kubernetes.io': { secret: anchor },
      },
      this.newId(),
    ];
    const token = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    this.tokens.set(token, {
      account,
      anchor: bound?.metadata,
      audiences,
      signedBy: this.keys.signing,
      expiresAt: exp * SECOND,
    });
    return { status: { token, expirationTimestamp: timestamp(exp * SECOND) } };
  }
}
