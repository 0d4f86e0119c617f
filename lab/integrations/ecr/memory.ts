import type { Ecr } from '../../../shared/integrations/ecr/api.ts';
import type { Clock } from '../../../shared/lib/clock.ts';
import { HOUR, SECOND } from '../../../shared/model/duration.ts';
import type { Http } from '../../../shared/ports/services/http.ts';

export const LOGIN_LIFETIME = 12 * HOUR;

/** A password in ECR's shape. */
export function passwordOf(payload: string, expiresAt: number): string {
  const content = { payload, datakey: 'stand-in', version: '2', type: 'DATA_KEY', expiration: expiresAt / SECOND };
  return Buffer.from(JSON.stringify(content)).toString('base64');
}

/** A stand-in for ECR: its API, and the login of every registry. */
export class MemoryEcr implements Ecr {
  /** By password, oldest first. */
  readonly logins = new Map<string, { region: string; roleArn: string | undefined; expiresAt: number }>();
  /** By host: a status that it gives to every login. */
  readonly answers = new Map<string, number>();
  private readonly clock: Pick<Clock, 'now'>;
  private readonly newId: () => string;

  constructor({ clock, newId }: { clock: Pick<Clock, 'now'>; newId: () => string }) {
    this.clock = clock;
    this.newId = newId;
  }

  readonly login: Ecr['login'] = async ({ region, roleArn }) => {
    const expiresAt = Math.floor(this.clock.now() / SECOND) * SECOND + LOGIN_LIFETIME;
    const password = passwordOf(this.newId(), expiresAt);
    this.logins.set(password, { region, roleArn, expiresAt });
    return { password, expiresAt };
  };

  readonly hostOf: Ecr['hostOf'] = (account, region) => `${account}.dkr.ecr.${region}.invalid`;

  accepts(password: string): boolean {
    return (this.logins.get(password)?.expiresAt ?? 0) > this.clock.now();
  }

  readonly http: Http = async ({ url, headers }) => {
    const { host, pathname } = new URL(url);
    const given = Buffer.from(headers?.authorization?.replace(/^Basic /, '') ?? '', 'base64').toString();
    const password = /^AWS:(.*)$/.exec(given)?.[1] ?? '';
    const login = this.logins.get(password);
    const status = this.answers.get(host) ?? (pathname === '/v2/' ? undefined : 404);
    if (status !== undefined) return { status, body: '' };
    if (!login) return { status: 401, body: 'Not Authorized' };
    if (host.split('.')[3] !== login.region) return { status: 400, body: '' };
    if (this.accepts(password)) return { status: 200, body: '' };
    return { status: 403, body: JSON.stringify({ errors: [{ code: 'DENIED', message: 'The token has expired.' }] }) };
  };
}
