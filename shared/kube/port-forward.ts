import { once } from 'node:events';
import { Agent } from 'node:http';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { CALL_TIMEOUT, MAX_REPLY_BYTES, send } from '../http/send.ts';
import { reasonOf, Unreachable } from '../model/errors.ts';
import type { Http } from '../model/http.ts';
import { refText, type ObjectRef } from '../model/kube.ts';
import type { Line } from './client.ts';
import { pathOf } from './paths.ts';

const POD = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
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
  return stream;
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
    try {
      await once(socket, 'open', { signal }).catch((error: unknown) => {
        throw new Unreachable(`no port-forward to ${refText(pod)}: ${reasonOf(error)}`);
      });
      return await send({ ...request, signal }, Object.assign(new Agent(), { createConnection: () => stream }));
    } finally {
      stream.destroy();
    }
  };
}
