import { once } from 'node:events';
import { Agent } from 'node:http';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { reasonOf, Refused, Throttled, Unreachable } from '../../model/errors.ts';
import { POD, refText, type ObjectRef } from '../../model/kube.ts';
import type { Http } from '../../ports/services/http.ts';
import { CALL_TIMEOUT, MAX_REPLY_BYTES, send } from '../http/send.ts';
import type { Line } from './line.ts';
import { pathOf } from './paths.ts';

const DATA_CHANNEL = 0;
/** Each channel opens with its port, in two bytes. */
const PORT_BYTES = 2;

/** The pod's port as a stream. Every frame starts with its channel: data, or the kubelet's complaint. */
function streamOf(socket: WebSocket): Duplex {
  const opened = new Set<number | undefined>();
  const stream = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  socket.on('message', (frame: Buffer) => {
    const payload = frame.subarray(opened.has(frame[0]) ? 1 : 1 + PORT_BYTES);
    opened.add(frame[0]);
    if (payload.length === 0) return;
    if (frame[0] === DATA_CHANNEL) stream.push(payload);
    else stream.destroy(new Error(payload.toString()));
  });
  socket.on('close', () => stream.push(null));
  socket.on('error', (error) => stream.destroy(error));
  // The HTTP client takes it for a socket. The time limit is `send`'s.
  return Object.assign(stream, { setTimeout: () => stream });
}

function handshake(socket: WebSocket, pod: ObjectRef, signal: AbortSignal | undefined): Promise<unknown> {
  let status: number | undefined;
  socket.once('unexpected-response', (_request, reply) => {
    status = reply.statusCode;
    socket.terminate();
  });
  // A signal of its own: Node warns when more than ten listen to the pass's.
  return once(socket, 'open', { signal: signal && AbortSignal.any([signal]) }).catch((error: unknown) => {
    const failed = `no port-forward to ${refText(pod)}`;
    if (status === 429) throw new Throttled(`${failed}: the cluster asks us to slow down`);
    if (status === 401 || status === 403)
      throw new Refused(status, `${failed}: the cluster answered ${status}. Grant get and create on pods/portforward.`);
    throw new Unreachable(
      `${failed}: ${status ? `the cluster answered ${status}. Check the pod's node.` : reasonOf(error)}`,
    );
  });
}

/** One tunnel for each request, so that nothing is left open. */
export function portForward({ server, agent, token, signal }: Line, pod: ObjectRef, port: number): Http {
  return async (request) => {
    const socket = new WebSocket(`${server}${pathOf(POD, pod, 'portforward')}?ports=${port}`, 'v4.channel.k8s.io', {
      agent,
      headers: token === undefined ? {} : { authorization: `Bearer ${token}` },
      handshakeTimeout: CALL_TIMEOUT,
      maxPayload: MAX_REPLY_BYTES,
    });
    const stream = streamOf(socket).on('error', () => undefined);
    // The kubelet's complaint can come with the handshake, before the HTTP client is there to hear it.
    const createConnection: Agent['createConnection'] = (_options, connected) => {
      connected?.(stream.errored, stream);
      return undefined;
    };
    try {
      await handshake(socket, pod, signal);
      const { pathname, search } = new URL(request.url);
      const url = `http://${pod.name}.pod:${port}${pathname}${search}`;
      return await send({ ...request, url, signal }, Object.assign(new Agent(), { createConnection }));
    } finally {
      stream.destroy();
    }
  };
}
