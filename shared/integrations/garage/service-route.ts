import * as z from 'zod';
import { InputError } from '../../model/errors.ts';
import { POD, refText, SERVICE, type KubeObject } from '../../model/kube.ts';
import { parseAs, stringMap } from '../../model/schema.ts';
import type { Http } from '../../ports/services/http.ts';
import type { Kube } from '../../ports/services/kube.ts';

// The API server's service proxy drops the Authorization header, so a Service is reached by way of its pods.

export interface ServicePort {
  namespace: string;
  name: string;
  port: number;
}

export function serviceUrl({ namespace, name, port }: ServicePort): string {
  return `http://${name}.${namespace}.svc.cluster.local:${port}`;
}

const MOST_PODS_TRIED = 3;

const serviceSchema = z.object({
  spec: z.object({
    selector: stringMap.nullish(),
    ports: z.array(z.object({ port: z.int(), targetPort: z.union([z.int(), z.string()]).optional() })).nullish(),
  }),
});
const containersSchema = z.array(
  z.object({ ports: z.array(z.object({ name: z.string().optional(), containerPort: z.int() })).nullish() }),
);
const podSchema = z.object({
  spec: z.object({ containers: containersSchema, initContainers: containersSchema.nullish() }),
  status: z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })).nullish() }).nullish(),
});

/** The pod's port, if it is ready and has it. */
function portOf(pod: KubeObject, target: number | string): number | undefined {
  const { spec, status } = parseAs(podSchema, pod, `the pod ${refText(pod.metadata)}`);
  const ready = status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True');
  if (!ready || pod.metadata.deletionTimestamp) return undefined;
  if (typeof target === 'number') return target;
  const ports = [...spec.containers, ...(spec.initContainers ?? [])].flatMap((container) => container.ports ?? []);
  return ports.find(({ name }) => name === target)?.containerPort;
}

/** Tunnels to some of the ready pods behind a Service. There is at least one. */
export async function routesTo(kube: Kube, { port, ...ref }: ServicePort): Promise<Http[]> {
  const what = `the Service ${refText(ref)}`;
  const service = await kube.get(SERVICE, ref);
  if (!service) throw new InputError(`${what} does not exist. Create it, or set adminUrl.`);
  const { selector, ports } = parseAs(serviceSchema, service, what).spec;
  const entry = ports?.find((candidate) => candidate.port === port);
  if (!entry) {
    throw new InputError(`${what} has no port ${port}. It has: ${ports?.map((own) => own.port).join(', ') ?? 'none'}.`);
  }
  const labelSelector = Object.entries(selector ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
  if (!labelSelector) throw new InputError(`${what} selects no pods, so there is none to forward to. Set adminUrl.`);
  const routes = (await kube.list(POD, { namespace: ref.namespace, labelSelector })).flatMap((pod) => {
    const target = portOf(pod, entry.targetPort ?? port);
    return target === undefined ? [] : [kube.portForward(pod.metadata, target)];
  });
  if (routes.length === 0) throw new Error(`${what} has no ready pod that serves port ${port}. Check its pods.`);
  return routes.slice(0, MOST_PODS_TRIED);
}
