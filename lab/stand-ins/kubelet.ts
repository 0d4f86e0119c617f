import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { WebSocketServer, type WebSocket } from 'ws';
import { POD, SERVICE, SERVICE_ACCOUNT, type Resource } from '../../shared/model/kube.ts';
import type { Kube } from '../../shared/ports/services/kube.ts';
import { issueCertificate } from '../servers/certificates.ts';
import { freePort } from '../servers/process.ts';

// A stand-in for a kubelet. It runs no container: it answers port-forwards, by connecting to a port on loopback.

const NODE: Resource = { apiVersion: 'v1', kind: 'Node', plural: 'nodes' };
const [DATA, ERROR] = [0, 1];
/** Unlike any Service's port, so that a caller has to follow `targetPort`. */
const CONTAINER_PORT = 4903;

export interface PodPlan {
  /** The loopback port that stands for its container. Omitted: nothing listens in it. */
  target?: number;
  ready?: boolean;
}

export interface Kubelet {
  /** Makes a Service, and these pods behind it, named NAME-0 and on. */
  expose: (service: { namespace: string; name: string; port: number }, pods: readonly PodPlan[]) => Promise<void>;
  /** `namespace/name` of the pod of each port-forward so far. */
  forwarded: string[];
  stop: () => Promise<void>;
}

function relay(tunnel: WebSocket, port: number, target: number | undefined): void {
  const send = (channel: number, bytes: Buffer): void => tunnel.send(Buffer.concat([Buffer.of(channel), bytes]));
  for (const channel of [DATA, ERROR]) send(channel, Buffer.of(port & 0xff, port >> 8));
  if (target === undefined || port !== CONTAINER_PORT) {
    send(ERROR, Buffer.from(`error forwarding port ${port}: connection refused`));
    return tunnel.close();
  }
  const socket = connect({ host: '127.0.0.1', port: target, noDelay: true });
  socket.on('data', (bytes) => send(DATA, bytes));
  socket.on('error', (error) => send(ERROR, Buffer.from(error.message))).on('close', () => tunnel.close());
  tunnel.on('message', (frame: Buffer) => socket.write(frame.subarray(1)));
  tunnel.on('close', () => socket.destroy());
}

/** Joins a Node of its own to the cluster. `bin` holds openssl. */
export async function startKubelet(bin: string, kube: Kube): Promise<Kubelet> {
  const targets = new Map<string, number | undefined>();
  const forwarded: string[] = [];
  const server = createServer(await issueCertificate(bin, { name: 'kubelet' }));
  const tunnels = new WebSocketServer({ server }).on('connection', (tunnel, request) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'https://kubelet.invalid');
    const pod = pathname.replace('/portForward/', '');
    forwarded.push(pod);
    tunnel.on('error', () => undefined);
    relay(tunnel, Number(searchParams.get('port')), targets.get(pod));
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');

  const nodeName = `node-${randomBytes(4).toString('hex')}`;
  const node = await kube.create(NODE, {
    metadata: { name: nodeName },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    },
  });

  return {
    forwarded,
    async expose({ namespace, name, port: servicePort }, pods) {
      const labels = { app: name };
      const ports = [{ name: 'admin', port: servicePort, targetPort: 'admin' }];
      await kube.create(SERVICE, {
        metadata: { namespace, name },
        spec: { clusterIP: 'None', selector: labels, ports },
      });
      // The namespace's default account may not have been made yet.
      await kube.apply(SERVICE_ACCOUNT, { metadata: { namespace, name } });
      for (const [index, { target, ready = true }] of pods.entries()) {
        const ref = { namespace, name: `${name}-${index}` };
        const container = { name: 'main', image: 'none', ports: [{ name: 'admin', containerPort: CONTAINER_PORT }] };
        const spec = { nodeName, serviceAccountName: name, containers: [container] };
        await kube.create(POD, { metadata: { ...ref, labels }, spec });
        const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
        await kube.patch(POD, ref, { status: { phase: 'Running', conditions } }, 'status');
        targets.set(`${namespace}/${ref.name}`, target);
      }
    },
    async stop() {
      for (const tunnel of tunnels.clients) tunnel.terminate();
      server.close().closeAllConnections();
      await kube.delete(NODE, node.metadata);
    },
  };
}
