import type { Agent } from 'node:http';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { CALL_TIMEOUT } from '../http/send.ts';
import type { Login } from '../model/cluster.ts';
import { InputError } from '../model/errors.ts';

function base64(pem: string | undefined): string | undefined {
  return pem && Buffer.from(pem).toString('base64');
}

/** TLS and proxy settings as kubectl would apply them. The library sees only inline data, never a file or a plugin. */
export async function agentFor({ endpoint, clientCert, clientKey }: Login): Promise<Agent> {
  const { server, caCert, tlsServerName, proxyUrl, insecure = false } = endpoint;
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'cluster', server, caData: base64(caCert), tlsServerName, proxyUrl, skipTLSVerify: insecure },
    { name: 'user', certData: base64(clientCert), keyData: base64(clientKey) },
  );
  // The timeout closes connections that a finished pass has left idle.
  const options: RequestOptions = { timeout: CALL_TIMEOUT };
  await config.applyToHTTPSOptions(options);
  if (typeof options.agent !== 'object') throw new InputError(`${server} cannot be connected to`);
  return Object.assign(options.agent, { keepAlive: true });
}
