import * as z from 'zod';
import type { Clock } from '../../../shared/lib/clock.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import { Unreachable } from '../../../shared/model/errors.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { jsonOf } from '../../../shared/model/schema.ts';
import type { Http, HttpReply } from '../../../shared/ports/services/http.ts';
import type { MemoryCluster } from '../../memory/cluster.ts';

const orderSchema = z.object({
  name: z.string().default(''),
  scope: z.array(z.string()).default(['*']),
  expiration: z.iso.datetime({ offset: true }).optional(),
  neverExpires: z.boolean().default(false),
});

export interface GarageToken {
  id: string;
  name: string;
  scope: string[];
  secretToken: string;
  expiresAt: number | undefined;
}

function reply(status: number, body: unknown): HttpReply {
  return { status, body: JSON.stringify(body) };
}

/** The twin of one Garage node's admin token API. Give `http` to the world. */
export class MemoryGarage {
  readonly url: string;
  readonly adminToken: string;
  /** By id. Expired ones stay until they are deleted. */
  readonly tokens = new Map<string, GarageToken>();
  down = false;
  private readonly clock: Clock;
  private readonly newId: () => string;

  constructor({ clock, newId }: { clock: Clock; newId: () => string }, name: string = 'garage') {
    this.url = `https://${name}.invalid:3903`;
    this.adminToken = `root-${newId()}`;
    this.clock = clock;
    this.newId = newId;
  }

  /** Puts the admin token in a cluster, and gives the settings of a `garageAdminToken` source that uses it. */
  sourceIn(cluster: MemoryCluster, scope: string[] = ['ListBuckets']): object {
    const ref = { namespace: 'default', name: 'garage-admin' };
    const data = { 'admin-token': Buffer.from(this.adminToken).toString('base64') };
    cluster.objects.apply(SECRET, { metadata: ref, data });
    return { adminUrl: this.url, adminTokenSecretRef: ref, scope };
  }

  /** Whether this bearer may call this endpoint now. Every token in force may ask about itself. */
  accepts(bearer: string, endpoint: string = 'GetCurrentAdminTokenInfo'): boolean {
    if (bearer === this.adminToken) return true;
    const token = this.tokenOf(bearer);
    if (token?.secretToken !== bearer || this.hasExpired(token)) return false;
    return endpoint === 'GetCurrentAdminTokenInfo' || token.scope.includes(endpoint) || token.scope.includes('*');
  }

  readonly http: Http = async ({ url, headers, body }) => {
    const { origin, pathname, searchParams } = new URL(url);
    if (this.down || origin !== this.url) throw new Unreachable(`${origin} refused the connection`);
    const endpoint = pathname.replace('/v2/', '');
    const bearer = headers?.authorization?.replace('Bearer ', '') ?? '';
    if (!this.accepts(bearer, endpoint)) return reply(403, { code: 'AccessDenied', message: 'Invalid bearer token' });
    if (endpoint === 'CreateAdminToken') return this.create(body);
    if (endpoint === 'ListAdminTokens') {
      const fromFile = { id: null, name: 'admin_token', expiration: null, expired: false, scope: ['*'] };
      return reply(200, [fromFile, ...[...this.tokens.values()].map((token) => this.infoOf(token))]);
    }
    if (!['GetCurrentAdminTokenInfo', 'GetAdminTokenInfo', 'DeleteAdminToken'].includes(endpoint))
      return reply(400, { code: 'InvalidRequest', message: `Unknown API endpoint: ${endpoint}` });
    const token = this.tokenOf(searchParams.get('id') ?? bearer);
    if (!token) return reply(404, { code: 'NoSuchAdminToken', message: 'Admin token not found' });
    if (endpoint !== 'DeleteAdminToken') return reply(200, this.infoOf(token));
    this.tokens.delete(token.id);
    return reply(200, null);
  };

  private tokenOf(bearerOrId: string): GarageToken | undefined {
    return this.tokens.get(bearerOrId.split('.')[0] ?? '');
  }

  private hasExpired({ expiresAt = Infinity }: GarageToken): boolean {
    return expiresAt <= this.clock.now();
  }

  private infoOf(token: GarageToken): object {
    const { id, name, scope, expiresAt } = token;
    const expiration = expiresAt === undefined ? null : timestamp(expiresAt);
    return { id, name, scope, expiration, expired: this.hasExpired(token) };
  }

  private create(body: string | undefined): HttpReply {
    const order = orderSchema.safeParse(jsonOf(body ?? '')).data;
    if (!order || (order.expiration && order.neverExpires))
      return reply(400, { code: 'InvalidRequest', message: 'Bad request' });
    const id = (this.newId() + this.newId()).slice(0, 24);
    const secretToken = `${id}.${this.newId()}${this.newId()}`;
    const expiresAt = order.expiration === undefined ? undefined : Date.parse(order.expiration);
    const token = { id, name: order.name, scope: order.scope, secretToken, expiresAt };
    this.tokens.set(id, token);
    return reply(200, { ...this.infoOf(token), secretToken });
  }
}
