import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

/** A TCP proxy on loopback that holds all that passes for half a round trip, each way. Connecting costs nothing. */
export async function startDelay(target: string, roundTrip: () => number) {
  const sockets = new Set<Socket>();
  const later = (work: () => void) => (roundTrip() === 0 ? work() : setTimeout(work, roundTrip() / 2));
  function relay(from: Socket, to: Socket) {
    sockets.add(from);
    from.on('data', (chunk) => later(() => to.write(chunk)));
    from.on('error', () => undefined).on('close', () => (sockets.delete(from), later(() => to.end())));
  }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: Number(new URL(target).port), noDelay: true });
    relay(client, upstream);
    relay(upstream, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: target.replace(/:\d+/, `:${server.address().port}`),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
