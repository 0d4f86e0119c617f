import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIPv6, type Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import socks from 'socks';
import { messageOf } from '../../model/errors.ts';
import { CALL_TIMEOUT } from './send.ts';

export interface Destination {
  host: string;
  port: number;
}

const SOCKS_PORT = 1080;

/** The proxy resolves the name, as it does for kubectl. */
async function throughSocks(proxy: URL, destination: Destination): Promise<Socket> {
  const { socket } = await socks.SocksClient.createConnection({
    command: 'connect',
    destination,
    timeout: CALL_TIMEOUT,
    proxy: {
      type: 5,
      host: urlToHttpOptions(proxy).hostname ?? '',
      port: Number(proxy.port || SOCKS_PORT),
      userId: decodeURIComponent(proxy.username),
      password: decodeURIComponent(proxy.password),
    },
  });
  return socket;
}

async function throughHttp(proxy: URL, { host, port }: Destination, tls: ConnectionOptions): Promise<Socket> {
  const { auth, hostname } = urlToHttpOptions(proxy);
  const target = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const request = (proxy.protocol === 'https:' ? https : http).request({
    ...tls,
    hostname,
    port: proxy.port,
    method: 'CONNECT',
    path: target,
    headers: { host: target, ...(auth && { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` }) },
    agent: false,
  });
  const timer = setTimeout(() => request.destroy(new Error('timed out')), CALL_TIMEOUT);
  const connected = once(request.end(), 'connect').finally(() => clearTimeout(timer));
  const [reply, socket] = (await connected) as [IncomingMessage, Socket];
  if (reply.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(`it answered ${String(reply.statusCode)}`);
}

/** A connection through an http, https or socks5 proxy. `tls` is for the proxy's own certificate. */
export function tunnel(proxy: URL, destination: Destination, tls: ConnectionOptions): Promise<Socket> {
  const opening =
    proxy.protocol === 'socks5:' ? throughSocks(proxy, destination) : throughHttp(proxy, destination, tls);
  return opening.catch((error: NodeJS.ErrnoException) => {
    // Only a certificate's code is kept: "connection refused" would be taken for the server's.
    const code = error.syscall === undefined && error.code !== 'ECONNRESET' ? error.code : undefined;
    throw Object.assign(new Error(`its proxy, ${proxy.host}, failed (${messageOf(error)})`), { code });
  });
}
