import * as z from 'zod';
import type { Endpoint } from '../../../model/cluster.ts';
import type { Fields } from '../../../model/fields.ts';
import { parseKubeconfig } from '../../../model/formats/kubeconfig.ts';
import { jsonAs } from '../../../model/schema.ts';
import { render, type Variables } from '../../../model/template.ts';
import { pickKeys } from '../objects/maps.ts';
import type { Quota } from '../objects/quota.ts';
import { followedCaData, importedText, type FoundData } from './found.ts';
import type { ArgoCdConfig, SecretSpec } from './schema.ts';

// `format: argoCd`: a kubeconfig, laid out as an Argo CD cluster Secret.

export const ARGO_CD_TYPE = 'argocd.argoproj.io/secret-type';

/** Any of these would outrank the new login, or keep an old one alive. Go reads a JSON key in any case. */
const LOGIN_KEY = /^(bearerToken|username|password|awsAuthConfig|execProviderConfig|certData|keyData)$/i;

const configSchema = z.looseObject({ tlsClientConfig: z.looseObject({}).nullish() });
type Config = z.infer<typeof configSchema>;

function base64(pem: string | undefined): string | undefined {
  return pem && Buffer.from(pem).toString('base64');
}

function withoutLogin(config: Config['tlsClientConfig']): Config {
  return pickKeys(config ?? {}, (key) => !LOGIN_KEY.test(key));
}

function routeTo({ proxyUrl, insecure = false, tlsServerName, caCert }: Endpoint): ArgoCdConfig {
  return { proxyUrl, tlsClientConfig: { insecure, serverName: tlsServerName, caData: base64(caCert) } };
}

function withAuthorities(theirs: Config, ours: Endpoint, server: string): Config {
  const { caData } = theirs.tlsClientConfig ?? {};
  if (typeof caData !== 'string') return theirs;
  return { ...theirs, tlsClientConfig: { ...theirs.tlsClientConfig, caData: followedCaData(caData, ours, server) } };
}

/** All of `config` but who logs in. */
function connectionOf(
  declared: ArgoCdConfig | undefined,
  endpoint: Endpoint,
  server: string,
  found: FoundData,
): Config {
  const theirs = jsonAs(configSchema, importedText(found, 'config'));
  if (theirs && importedText(found, 'server') === server)
    return { ...withAuthorities(theirs, endpoint, server), ...declared };
  // Its authority and its proxy went with the address that it had.
  const rest = { ...theirs, proxyUrl: undefined, tlsClientConfig: undefined };
  if (declared) return { ...rest, ...declared };
  if (found.imported && endpoint.insecure && theirs?.tlsClientConfig?.insecure !== true) {
    throw new Error(
      "the credential's kubeconfig checks no certificate, and an imported Secret is never changed to that. Give the server's authority under argoCd.config.",
    );
  }
  return { ...rest, ...routeTo(endpoint) };
}

export function argoCdFields(
  spec: SecretSpec,
  variables: Variables,
  kubeconfig: string,
  found: FoundData,
  quota: Quota,
): Fields {
  const { endpoint, token, clientCert, clientKey } = parseKubeconfig(kubeconfig);
  const { name, server, project, namespaces, clusterResources, config } = spec.argoCd ?? {};
  // Applications and ApplicationSets know a cluster by these two. Changing one can delete them.
  const identifier = (key: 'name' | 'server', given: string | undefined, usual: () => string): Fields => {
    if (given !== undefined) return { [key]: render(given, variables) };
    if (!importedText(found, 'server')) return { [key]: usual() };
    // A key that we have written is deleted once we stop.
    return found.ours.includes(key) ? { [key]: importedText(found, key) } : {};
  };
  const address = server === undefined ? importedText(found, 'server') || endpoint.server : render(server, variables);
  const { tlsClientConfig: tls, ...connection } = connectionOf(config, endpoint, address, found);
  const tlsClientConfig = { ...withoutLogin(tls), certData: base64(clientCert), keyData: base64(clientKey) };
  const scope = namespaces?.map((template) => quota.take('argoCd.namespaces', render(template, variables)));
  return {
    ...identifier('name', name, () => render('{{sourceCluster}}', variables)),
    ...identifier('server', server, () => endpoint.server),
    config: JSON.stringify({ bearerToken: token, ...withoutLogin(connection), tlsClientConfig }),
    ...(project !== undefined && { project: render(project, variables) }),
    ...(scope?.length && { namespaces: scope.join(',') }),
    ...(clusterResources !== undefined && { clusterResources: String(clusterResources) }),
  };
}
