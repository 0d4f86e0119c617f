import * as z from 'zod';
import { InputError } from '../errors.ts';
import { parsedBy } from '../schema.ts';

const PATTERN =
  /^(?<scheme>https?|socks5):\/\/(?<host>\[[\da-f:]+\]|[\w*.-]+)(?::(?<port>\d+|\*))?(?<path>\/[^\s?#*]*\*?)?$/i;
const DEFAULT_PORTS: Readonly<Record<string, string>> = { http: '80', https: '443', socks5: '1080' };

function hostMatcher(host: string): RegExp {
  // A leading `*.` stands for any subdomain; any other `*` stays within one label, or one number of an address.
  const anySubdomain = host.startsWith('*.');
  const rest = (anySubdomain ? host.slice(2) : host)
    .replace(/[.[\]]/g, '\\$&')
    .replace(/\*+/g, /^[\d.*]+$/.test(host) && /\d/.test(host) ? '\\d*' : '[^.]*');
  return new RegExp(`^${anySubdomain ? '(?:[^.]+\\.)+' : ''}${rest}$`, 'i');
}

function compile(pattern: string): (url: URL) => boolean {
  const parts = PATTERN.exec(pattern)?.groups;
  if (!parts) {
    throw new InputError(`"${pattern}" is not a URL pattern. Write one such as https://*.example.com:6443.`);
  }
  const scheme = (parts.scheme ?? '').toLowerCase();
  const host = hostMatcher(parts.host ?? '');
  const port = parts.port ?? DEFAULT_PORTS[scheme];
  const path = parts.path ?? '/';
  const prefix = path.endsWith('*') ? path.slice(0, -1) : path.replace(/\/?$/, '/');
  return (url) =>
    url.protocol === `${scheme}:` &&
    host.test(url.hostname) &&
    (port === '*' || port === (url.port || DEFAULT_PORTS[scheme])) &&
    `${url.pathname}/`.startsWith(prefix);
}

export const urlPatternSchema: z.ZodString = z.string().max(2048).check(parsedBy(compile));

/** Compares the parts of the parsed address, so that no spelling of another host can pass. */
export function isAllowed(address: string, patterns: readonly string[]): boolean {
  if (!URL.canParse(address)) return false;
  const url = new URL(address);
  if (url.username || url.password || url.search || url.hash || /%(2f|5c)/i.test(url.pathname)) return false;
  return patterns.some((pattern) => compile(pattern)(url));
}

export function requireAllowed(address: string, patterns: readonly string[]): void {
  if (isAllowed(address, patterns)) return;
  throw new InputError(`${address} is not in settings.allowedServers. Add a pattern for it there if you trust it.`);
}
