import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { join } from 'node:path';
import { SECOND } from '../../../shared/model/duration.ts';
import { freePort, outputOf, startServer } from '../../servers/process.ts';
import { LOGIN_LIFETIME, passwordOf } from './memory.ts';

export interface LabRegistry {
  url: string;
  /** From now on this is the password of the user AWS. A password file holds just one for each user. */
  admit: (password: string) => Promise<void>;
  stop: () => Promise<void>;
}

/** A real registry, Debian's `docker-registry`, that asks for a password as ECR does. */
export async function startRegistry(parent: string): Promise<LabRegistry> {
  const folder = mkdtempSync(join(parent, 'registry-'));
  const [config, passwords] = [join(folder, 'config.yaml'), join(folder, 'htpasswd')];
  const address = `127.0.0.1:${await freePort()}`;
  const env = { PATH: process.env.PATH };
  const admit = async (password: string): Promise<void> => {
    // The registry takes only bcrypt, which Node lacks and the system's crypt(3) has.
    const salt = `$2b$04$${randomBytes(11).toString('hex')}`;
    const hashed = await outputOf('perl', ['-e', 'print crypt(<STDIN>, $ARGV[0])', salt], { env, input: password });
    writeFileSync(`${passwords}.next`, `AWS:${hashed}\n`);
    renameSync(`${passwords}.next`, passwords);
  };
  await admit(randomBytes(16).toString('hex'));
  const settings = {
    version: '0.1',
    storage: { inmemory: {} },
    http: { addr: address },
    auth: { htpasswd: { realm: 'lab', path: passwords } },
  };
  writeFileSync(config, JSON.stringify(settings));
  const url = `http://${address}`;
  const ready = async (): Promise<boolean> => (await fetch(`${url}/v2/`)).status === 401;
  const { stop } = await startServer('docker-registry', ['serve', config], { folder, env, ready });
  return { url, admit, stop };
}

export interface EcrStandIn {
  url: string;
  /** Oldest first, each with the access key that asked for it. */
  logins: { password: string; accessKeyId: string }[];
  stop: () => void;
}

/**
 * A stand-in for ECR's GetAuthorizationToken, since moto's logins are all alike and expired in 2015. Every other call
 * goes on to moto.
 */
export async function startEcr(moto: string, issued: (password: string) => Promise<void>): Promise<EcrStandIn> {
  const logins: EcrStandIn['logins'] = [];
  const server = createServer((request, reply) => {
    const { method, headers, url = '' } = request;
    if (!String(headers['x-amz-target']).endsWith('.GetAuthorizationToken')) {
      const forwarded = httpRequest(`${moto}${url}`, { method, headers }, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers)),
      );
      return void request.pipe(forwarded.on('error', () => reply.destroy()));
    }
    const expiresAt = Math.floor(Date.now() / SECOND) * SECOND + LOGIN_LIFETIME;
    const password = passwordOf(randomBytes(48).toString('base64'), expiresAt);
    logins.push({ password, accessKeyId: /Credential=(\w+)/.exec(headers.authorization ?? '')?.[1] ?? '' });
    const authorizationToken = Buffer.from(`AWS:${password}`).toString('base64');
    const body = JSON.stringify({ authorizationData: [{ authorizationToken, expiresAt: expiresAt / SECOND }] });
    issued(password).then(
      () => reply.writeHead(200, { 'content-type': 'application/x-amz-json-1.1' }).end(body),
      () => reply.destroy(),
    );
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${port}`, logins, stop: () => server.close().closeAllConnections() };
}
