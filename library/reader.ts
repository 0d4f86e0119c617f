import { setTimeout as sleep } from 'node:timers/promises';
import { secretsManager } from '../shared/adapters/aws/secrets.ts';
import { requireMirror } from '../shared/features/credentials/read-mirror.ts';
import { MINUTE } from '../shared/model/duration.ts';
import { InputError } from '../shared/model/errors.ts';
import { AWS_CLUSTER, defaultMirrorName } from '../shared/model/names.ts';
import { cachingReader, type MirrorReader } from './cache.ts';
import type { DeploymentOptions } from './options.ts';

export type MirrorReaderOptions = DeploymentOptions & {
  /** How long a value is used before the mirror is read again, in milliseconds. Default: five minutes. */
  maxAge?: number | undefined;
} & (
    | {
        credential: string;
        /** Omitted: the credential lives in no cluster. */
        cluster?: string | undefined;
      }
    | {
        /** The name or ARN of a mirror that has a name of its own, or is in another account. */
        mirror: string;
      }
  );

/** Reads one mirror through a cache. It needs no right but what `grantRead` gives, and keeps no timer. */
export function mirrorReader(options: MirrorReaderOptions): MirrorReader {
  const { name = process.env.TOKENWHEEL_NAME || 'tokenwheel', aws, maxAge = 5 * MINUTE } = options;
  const id =
    'mirror' in options
      ? options.mirror
      : options.credential && defaultMirrorName(name, options.credential, options.cluster ?? AWS_CLUSTER);
  if (!id) throw new InputError('no mirror is named. Give credential and cluster, or mirror.');
  if (!(maxAge >= 0)) throw new InputError(`maxAge is ${maxAge}. Give a number of milliseconds.`);
  const secrets = secretsManager(aws?.region, aws);
  return cachingReader(() => requireMirror(secrets, id), maxAge, { now: () => Date.now(), sleep });
}
