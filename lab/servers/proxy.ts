import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from './process.ts';

/** `refuse`: nothing listens. `silent`: connections are accepted, and never answered. */
export type ProxyMode = 'open' | 'refuse' | 'silent';

export interface CuttableProxy {
  /** The target's URL with the proxy's port. */
  url: string;
  /** Connections accepted so far. */
  connections: () => number;
  /** Changes the mode, and drops every connection. */
  set: (mode: ProxyMode) => Promise<void>;
  close: () => Promise<void>;
}

/** A TCP proxy to a server on loopback, by which one user can lose that server while others keep it. */
export async function startProxy(target: string, initial: ProxyMode = 'open'): Promise<CuttableProxy> {
  const port = await freePort();
  const sockets = new Set<Socket>();
  let mode = initial;
  let accepted = 0;
  const track = (socket: Socket): Socket => {
    sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => sockets.delete(socket));
  };
  const server = createServer({ noDelay: true }, (client) => {
    accepted++;
    track(client);
    if (mode === 'silent') return void client.resume();
    const upstream = track(connect({ host: '127.0.0.1', port: Number(new URL(target).port), noDelay: true }));
    client.on('close', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  }).unref();
  const set = async (next: ProxyMode): Promise<void> => {
    mode = next;
    for (const socket of sockets) socket.destroy();
    if (mode === 'refuse' && server.listening) await once(server.close(), 'close');
    if (mode !== 'refuse' && !server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
  };
  await set(initial);
  return { url: target.replace(/:\d+/, `:${port}`), connections: () => accepted, set, close: () => set('refuse') };
}
