import { z } from 'zod';
import type { Fields } from '../../../ports/fields.ts';
import { parseKubeconfig } from '../../../ports/formats/kubeconfig.ts';
import { jsonAs } from '../../../ports/schema.ts';
import { render, type Variables } from '../../../ports/template.ts';
import type { Quota } from '../objects/quota.ts';
import type { SecretSpec } from './schema.ts';

// `format: argoCd`: a kubeconfig, laid out as an Argo CD cluster Secret.

export const ARGO_CD_TYPE = 'argocd.argoproj.io/secret-type';

/** The Secret that is there: its data in base64, and which of its keys are ours. */
export interface FoundData {
  data: Readonly<Record<string, string>>;
  ours: readonly string[];
}

/** The part of `config` that belongs to an address, and not to an identity. */
const routeSchema = z.object({
  proxyUrl: z.string().optional(),
  disableCompression: z.boolean().optional(),
  tlsClientConfig: z.object({ insecure: z.boolean(), serverName: z.string(), caData: z.string() }).partial().optional(),
});
type Route = z.infer<typeof routeSchema>;

function base64(pem: string | undefined): string | undefined {
  return pem && Buffer.from(pem).toString('base64');
}

function text(encoded: string | undefined): string {
  return Buffer.from(encoded ?? '', 'base64').toString();
}

export function argoCdFields(
  spec: SecretSpec,
  variables: Variables,
  kubeconfig: string,
  found: FoundData,
  quota: Quota,
): Fields {
  const { endpoint, token, clientCert, clientKey } = parseKubeconfig(kubeconfig);
  const { name, server, project, namespaces, clusterResources } = spec.argoCd ?? {};
  // Applications and ApplicationSets know a cluster by these two. Changing one can delete them.
  const keeps = (key: 'name' | 'server', given: string | undefined): boolean =>
    spec.import && given === undefined && Boolean(found.data.server) && !found.ours.includes(key);
  const own: Route = {
    proxyUrl: endpoint.proxyUrl,
    tlsClientConfig: {
      insecure: endpoint.insecure ?? false,
      serverName: endpoint.tlsServerName,
      caData: base64(endpoint.caCert),
    },
  };
  const elsewhere = keeps('server', server) && text(found.data.server) !== endpoint.server;
  const route = (elsewhere ? jsonAs(routeSchema, text(found.data.config)) : undefined) ?? own;
  const tlsClientConfig = { ...route.tlsClientConfig, certData: base64(clientCert), keyData: base64(clientKey) };
  return {
    ...(!keeps('name', name) && { name: render(name ?? '{{sourceCluster}}', variables) }),
    ...(!keeps('server', server) && { server: server === undefined ? endpoint.server : render(server, variables) }),
    config: JSON.stringify({ bearerToken: token, ...route, tlsClientConfig }),
    ...(project !== undefined && { project: render(project, variables) }),
    ...(namespaces?.length && {
      namespaces: namespaces.map((template) => quota.take('argoCd.namespaces', render(template, variables))).join(','),
    }),
    ...(clusterResources !== undefined && { clusterResources: String(clusterResources) }),
  };
}
