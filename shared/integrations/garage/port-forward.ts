import { permission, POD, SERVICE, type Permission } from '../../model/kube.ts';

/** What it takes to reach the pods behind a Service. */
export function forwardPermissions(namespace: string | undefined, service?: string): Permission[] {
  return [
    permission(SERVICE, ['get'], { namespace, ...(service !== undefined && { resourceNames: [service] }) }),
    permission(POD, ['list'], { namespace }),
    // A WebSocket upgrade is a GET, but from Kubernetes 1.35 it needs `create` too.
    permission(POD, ['get', 'create'], { namespace, subresource: 'portforward' }),
  ];
}
