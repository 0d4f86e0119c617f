import type { Agent, ClientRequest } from 'node:http';
import type { Duplex } from 'node:stream';
import { SECOND } from '../duration.ts';

/** Well short of the minute after which load balancers commonly close an idle connection. */
const LONGEST_IDLE = 10 * SECOND;

/** Every request enters an agent here. Node's types leave it out. */
type Pool = Agent & { addRequest(request: ClientRequest, ...rest: unknown[]): void };

/**
 * While Lambda has a function frozen, its kept connections go stale together, and it hears of none of that. Each retry
 * would then take the next stale one. This makes an agent drop them by the clock, since timers stand still too.
 */
export function droppingStale<T extends Agent>(agent: T): T {
  const pool = agent as Agent as Pool;
  const idleSince = new WeakMap<Duplex, number>();
  const addRequest = pool.addRequest.bind(pool);
  const dropIdleSince = (time: number): void => {
    for (const socket of Object.values(pool.freeSockets).flatMap((sockets) => sockets ?? []))
      if ((idleSince.get(socket) ?? 0) <= time) socket.destroy();
  };
  pool.on('free', (socket: Duplex) => idleSince.set(socket, Date.now()));
  pool.addRequest = (request, ...rest) => {
    dropIdleSince(Date.now() - LONGEST_IDLE);
    request.once('error', ({ code }: NodeJS.ErrnoException) => {
      // One that is reset speaks for the others.
      if (request.reusedSocket && (code === 'ECONNRESET' || code === 'EPIPE')) dropIdleSince(Infinity);
    });
    addRequest(request, ...rest);
  };
  return agent;
}
