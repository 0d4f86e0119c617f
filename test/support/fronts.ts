import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer, request as httpsRequest } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { afterAll } from '@jest/globals';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { lab } from './lab.ts';

// Stand-ins for what stands between tokenwheel and an API server. All of them lead to loopback alone.

const closers = [];
afterAll(() => closers.forEach((close) => close()));

export async function listen(server) {
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => undefined)));
  closers.push(
    () => server.close(),
    () => sockets.forEach((socket) => socket.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, connections: () => sockets.length };
}

/** An HTTPS gateway to a cluster, with an authority of its own. `handle(call, forward)` gives `{status, body}`. */
export async function gateway(cluster, handle, issuer?) {
  const ca = issuer ?? (await issueCertificate(lab().bin, { name: 'gateway-ca', days: 3650 }));
  const altNames = ['IP:127.0.0.1', 'DNS:localhost', `DNS:${cluster.name}.lab.test`];
  const pair = await issueCertificate(lab().bin, { name: 'gateway', altNames }, ca);
  const forward = async ({ method, path, headers, body }) => {
    const sent = httpsRequest(`${cluster.server}${path}`, {
      method,
      headers,
      ca: cluster.caCert,
      servername: 'localhost',
    }).end(body);
    const [reply] = await once(sent, 'response');
    return { status: reply.statusCode, body: (await buffer(reply)).toString() };
  };
  const server = createHttpsServer(pair, async (request, reply) => {
    const headers = { ...request.headers, accept: 'application/json', 'accept-encoding': 'identity' };
    const call = { method: request.method, path: request.url, headers, body: await buffer(request) };
    const { status, body } = await handle(call, forward);
    reply.writeHead(status, { 'content-type': 'application/json' }).end(body);
  });
  const { port, connections } = await listen(server);
  return { server: `https://127.0.0.1:${port}`, caCert: ca.cert, ownCert: pair.cert, connections };
}

/** A stand-in for EKS's authenticator. It notes a token's key and region, and checks no signature. */
export async function eksGateway(cluster, headers = {}) {
  const signers = [];
  const front = await gateway(cluster, (call, forward) => {
    const signed = /^Bearer k8s-aws-v1\.(.*)/.exec(call.headers.authorization ?? '')?.[1];
    if (!signed) return forward(call);
    signers.push(new URL(Buffer.from(signed, 'base64url').toString()).searchParams.get('X-Amz-Credential'));
    return forward({
      ...call,
      headers: { ...call.headers, ...headers, authorization: `Bearer ${cluster.login.token}` },
    });
  });
  return { ...front, signers };
}

function splice(client, port) {
  const upstream = connect({ host: '127.0.0.1', port }).on('error', () => client.destroy());
  client
    .on('close', () => upstream.destroy())
    .pipe(upstream)
    .pipe(client);
}

/** An HTTP proxy, or with a key pair an HTTPS one. `asked` holds each target, with the password that came with it. */
export async function httpProxy(pair?) {
  const asked = [];
  const server = (pair ? createHttpsServer(pair) : createHttpServer()).on('connect', ({ url, headers }, client) => {
    asked.push({ target: url, login: atob(headers['proxy-authorization']?.slice(6) ?? '') });
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    splice(client, Number(url.split(':')[1]));
  });
  return { url: `${pair ? 'https' : 'http'}://127.0.0.1:${(await listen(server)).port}`, asked };
}

/** A SOCKS5 proxy. `asked` holds each host as it was given. */
export async function socksProxy() {
  const asked = [];
  const server = createTcpServer((client) =>
    client.once('data', () => {
      client.write(Buffer.from([5, 0]));
      client.once('data', (request) => {
        asked.push(request[3] === 3 ? request.subarray(5, -2).toString() : request.subarray(4, -2).join('.'));
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        splice(client, request.readUInt16BE(request.length - 2));
      });
    }),
  );
  return { url: `socks5://127.0.0.1:${(await listen(server)).port}`, asked };
}
