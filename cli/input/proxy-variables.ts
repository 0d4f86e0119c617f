import { BlockList, isIP } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import type { Login } from '../../shared/model/cluster.ts';
import { InputError } from '../../shared/model/errors.ts';

// HTTPS_PROXY and NO_PROXY, by Go's rules, which are kubectl's.

const ALWAYS_DIRECT = ['127.0.0.0/8', '::1'];

function isWithin(address: string, range: string): boolean {
  const [network = '', bits] = range.split('/');
  const [family, width] = isIP(network) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = Number(bits ?? width);
  if (isIP(address) !== isIP(network) || !Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const list = new BlockList();
  list.addSubnet(network, prefix, family);
  return list.check(address, family);
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, bracketed, plain, only] = /^(?:\[(.*)\]|([^:]*)):(\d+)$/.exec(entry) ?? [];
  if (only !== undefined && only !== port) return false;
  const name = bracketed ?? plain ?? entry;
  if (isIP(host)) return isWithin(host, name);
  // With a leading dot, it stands for subdomains alone.
  const domain = name.replace(/^\*\./, '.');
  return host === domain || host.endsWith(domain.startsWith('.') ? domain : `.${domain}`);
}

/** The proxy that the environment names for this https address, if it names one. */
export function proxyFor(address: string, env: NodeJS.ProcessEnv = process.env): string | undefined {
  const given = env.HTTPS_PROXY || env.https_proxy;
  const url = new URL(address);
  const host = urlToHttpOptions(url).hostname ?? '';
  const exemptions = [...ALWAYS_DIRECT, ...((env.NO_PROXY || env.no_proxy)?.toLowerCase().split(',') ?? [])];
  if (!given || url.protocol !== 'https:' || host === 'localhost') return undefined;
  if (exemptions.some((entry) => entry.trim() !== '' && exempts(entry.trim(), host, url.port || '443')))
    return undefined;
  const proxy = (given.includes('://') ? given : `http://${given}`).replace(/^socks5h:/i, 'socks5:');
  if (/^(https?|socks5):/i.test(proxy) && URL.canParse(proxy)) return proxy;
  throw new InputError('HTTPS_PROXY is not an http, https or socks5 URL. Correct it, or unset it.');
}

/** The login, through the environment's proxy unless it has one of its own. */
export function proxied(login: Login, env?: NodeJS.ProcessEnv): Login {
  const { via, endpoint } = login;
  return { ...login, via: via ?? endpoint.proxyUrl ?? proxyFor(endpoint.server, env) };
}
