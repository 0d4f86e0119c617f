import type { Command } from 'commander';
import { LOOPBACK, type Address } from '../../functions/local/api.ts';
import { timestamp } from '../../shared/model/duration.ts';
import { InputError } from '../../shared/model/errors.ts';
import type { Log, LogFields } from '../../shared/ports/services/deps.ts';
import { withMappedStack } from '../../shared/wire/source-positions.ts';
import type { Progress } from '../output/progress.ts';

// What `serve` and `exporter` have in common.

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

export interface AddressOptions {
  host: string;
  port: string;
}

export function withAddress(command: Command, port: number): Command {
  return command
    .option('--port <port>', '0 for any that is free', String(port))
    .option('--host <address>', 'where to listen; 0.0.0.0 in a container', LOOPBACK);
}

export function addressOf({ host, port }: AddressOptions, progress: Pick<Progress, 'warn'>): Address {
  if (!/^\d+$/.test(port) || Number(port) >= 2 ** 16)
    throw new InputError(`"${port}" is not a port. Use 1 to 65535, or 0 for any that is free.`);
  // Node takes an empty host, as from a variable that is not set, for every address.
  if (!/^([\w.-]+|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/i.test(host))
    throw new InputError(`"${host}" is not a host. Give an address with no port, such as ${LOOPBACK} or 0.0.0.0.`);
  if (host !== LOOPBACK)
    progress.warn(
      `whoever can reach ${host} can read the names and states of your clusters and credentials. Put TLS and authentication in front.`,
    );
  return { host, port: Number(port) };
}

function lineOf(message: string, fields: LogFields = {}): string {
  const pairs = Object.entries(fields).filter(([, value]) => value !== undefined);
  return [timestamp(Date.now()), message, ...pairs.map(([key, value]) => `${key}=${JSON.stringify(value)}`)].join(' ');
}

export function logTo(progress: Progress): Log {
  return {
    info: (message, fields) => progress.say(lineOf(message, fields)),
    warn: (message, fields) => progress.warn(lineOf(message, withMappedStack(fields))),
  };
}

export function stopOnSignal(progress: Progress, stop: () => Promise<void>): void {
  const onSignal = (): void => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    progress.say('Finishing what is under way. A second signal stops at once, which is safe too.');
    void stop();
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
}
