import { createPrivateKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent, type AgentOptions, type RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { checkServerIdentity, connect, createSecureContext, rootCertificates, type ConnectionOptions } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import type { Login } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { CALL_TIMEOUT } from '../http/send.ts';
import { tunnel } from '../http/tunnel.ts';

// TLS and proxies as Go, and so kubectl, has them. Node differs in each thing that is done here.

/** One by one, since Go skips a block that it cannot read, where Node would stop. */
function blocksOf(pem: string): string[] {
  return pem.match(/-----BEGIN [\w ]+-----[^-]*-----END [\w ]+-----/g) ?? [];
}

/** Go takes any label that ends in PRIVATE KEY, and tries each encoding whatever it says. */
function keyIn(pem: string): string {
  const key = Buffer.from(/-----BEGIN [\w ]*PRIVATE KEY-----([^-]*)-----END/.exec(pem)?.[1] ?? '', 'base64');
  for (const type of ['pkcs8', 'pkcs1', 'sec1'] as const) {
    try {
      return createPrivateKey({ key, format: 'der', type }).export({ format: 'pem', type: 'pkcs8' }).toString();
    } catch {
      continue;
    }
  }
  throw new InputError("the kubeconfig's client key cannot be read. Give it as PEM, with no passphrase.");
}

/** Giving Node any authority takes the place of these. */
function systemAuthorities(): string[] {
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  return [...rootCertificates, ...(extra ? [readFileSync(extra, 'utf8')] : [])];
}

/** For a peer whose certificate has one of these names. */
function tlsOptions(login: Login, ca: string[] | undefined, names: [string, ...string[]]): ConnectionOptions {
  const { endpoint, clientCert, clientKey } = login;
  const pair = clientCert && clientKey ? { cert: clientCert, key: keyIn(clientKey) } : {};
  // The authority may be an intermediate one, or the server's own certificate.
  const trust = { ca, allowPartialTrustChain: ca !== undefined };
  return {
    secureContext: createSecureContext({ ...trust, ...pair }),
    rejectUnauthorized: !endpoint.insecure,
    servername: isIP(names[0]) ? '' : names[0],
    checkServerIdentity(_host, certificate) {
      const faults = names.map((name) => checkServerIdentity(name, certificate));
      return faults.includes(undefined) ? undefined : faults[0];
    },
  };
}

class ProxiedAgent extends Agent {
  private readonly proxy: URL;
  private readonly proxyTls: ConnectionOptions;

  constructor(options: AgentOptions, proxy: URL, proxyTls: ConnectionOptions) {
    super(options);
    this.proxy = proxy;
    this.proxyTls = proxyTls;
  }

  override createConnection(options: RequestOptions, done?: (error: Error | null, stream: Duplex) => void): undefined {
    tunnel(this.proxy, { host: options.host ?? '', port: Number(options.port) }, this.proxyTls)
      .then((socket) => connect({ ...(options as ConnectionOptions), socket }))
      .then(
        (stream) => done?.(null, stream),
        (error: Error) => done?.(error, undefined as never),
      );
  }
}

function hostOf(url: URL): string {
  return urlToHttpOptions(url).hostname ?? '';
}

export function agentFor(login: Login): Agent {
  const { server, caCert, tlsServerName, proxyUrl } = login.endpoint;
  const ca = caCert ? blocksOf(caCert) : undefined;
  const tls = tlsOptions(login, ca, [tlsServerName ?? hostOf(new URL(server))]);
  // The timeout closes connections that a finished pass has left idle.
  const options = { ...tls, keepAlive: true, timeout: CALL_TIMEOUT };
  const via = login.via ?? proxyUrl;
  if (via === undefined) return new Agent(options);
  const proxy = new URL(via);
  if (proxy.protocol !== 'https:') return new ProxiedAgent(options, proxy, {});
  // kubectl holds a proxy to the cluster's own authority and name. One with a public certificate is let in too.
  const names: [string, ...string[]] = [hostOf(proxy), ...(tlsServerName ? [tlsServerName] : [])];
  return new ProxiedAgent(options, proxy, tlsOptions(login, ca && [...ca, ...systemAuthorities()], names));
}
