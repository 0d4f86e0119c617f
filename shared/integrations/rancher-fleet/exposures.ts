import {
  mintingBy,
  mintingFor,
  readingSecret,
  sourceExposer,
  type Exposer,
  type Exposure,
} from '../../ports/exposure.ts';
import { fleetRegistrationToken, NAME_PREFIX } from './registration-token.ts';
import { REGISTRATION_TOKEN } from './resources.ts';
import { fleetTokenValues } from './token-values.ts';

/** Fleet names a token's account `NAME-UID`, and cuts a long one short after about this much. */
const KEPT_OF_NAME = 56;

/** Fleet puts a token's values in a Secret of the token's own name. The bearer in them is a service account's. */
function exposuresOf(namespace: string, name: string | undefined): Exposure[] {
  return [
    readingSecret({ namespace, name }),
    mintingBy(REGISTRATION_TOKEN, { namespace }),
    mintingFor(namespace, `${name === undefined ? NAME_PREFIX : `${name}-`.slice(0, KEPT_OF_NAME)}*`),
  ];
}

export const exposers: readonly Exposer[] = [
  sourceExposer(fleetRegistrationToken, ({ namespace }, generation) =>
    exposuresOf(namespace, generation && `${NAME_PREFIX}${generation}`),
  ),
  sourceExposer(fleetTokenValues, ({ namespace, name }) => exposuresOf(namespace, name)),
];
