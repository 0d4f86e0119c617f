import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

/** How every service-account token starts: as it is, and in base64 at each of the three alignments. */
const TOKEN_START = new RegExp(
  ['eyJhbGciOi', ...['', '.', '..'].map((pad) => btoa(`${pad}eyJhbGciOiJSUzI1Ni`).slice(4, 20))].join('|'),
);

export function holdsToken(content: string): boolean {
  return TOKEN_START.test(content);
}

export interface Tap {
  url: string;
  /** Every token that was ever sent to a mirror, published or only staged, with its server. */
  tokens: Map<string, string>;
  /** By service: the requests seen, and those of them that held a token. */
  services: Map<string, { requests: number; withToken: number }>;
  close(): void;
}

/** Passes on all that the workers send to AWS, and looks through it: so it also sees rows and messages that are soon gone. */
export async function startTap(aws: string): Promise<Tap> {
  const tokens: Tap['tokens'] = new Map();
  const services: Tap['services'] = new Map();

  function inspect(service: string, body: string): void {
    const { requests, withToken } = services.get(service) ?? { requests: 0, withToken: 0 };
    const found = holdsToken(body);
    services.set(service, { requests: requests + 1, withToken: withToken + Number(found) });
    if (!found || service !== 'secretsmanager') return;
    const { Name, SecretId = Name, SecretString } = JSON.parse(body);
    if (!SecretId.includes('/credentials/')) return;
    const { token, server } = JSON.parse(SecretString);
    tokens.set(token, server);
  }

  const server = createServer(async (incoming, reply) => {
    const { method, headers, url = '/' } = incoming;
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined) return;
    inspect(/\/(\w+)\/aws4_request/.exec(headers.authorization ?? '')?.[1] ?? 'unsigned', body);
    request(aws, { path: url, method, headers }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers)),
    )
      .on('error', () => reply.destroy())
      .end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, tokens, services, close: () => server.close().closeAllConnections() };
}
