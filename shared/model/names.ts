import * as z from 'zod';
import { digest } from '../lib/hash.ts';
import { mapSchema } from './schema.ts';

/** The cluster under which work with no cluster runs. */
export const AWS_CLUSTER = '@aws';
/** The slot that holds tokenwheel's own access to a cluster. */
export const ACCESS_CREDENTIAL = '@access';

/** Starts the names of what `selftest` makes in a cluster. Its tokens last the least that Kubernetes grants. */
export const TRIAL_PREFIX = 'tokenwheel-selftest-';
export const TRIAL_TTL = 600_000;

export interface Deployment {
  /** The table's name and the Secrets Manager prefix. */
  name: string;
  /** Marks what is ours, in clusters and in Secrets Manager. */
  owner: string;
  account: string;
  region: string;
}

export function deploymentOf(name: string, account: string, region: string): Deployment {
  return { name, account, region, owner: digest([account, region, name]) };
}

export function clusterSecretName(deployment: string, cluster: string): string {
  return `${deployment}/clusters/${cluster}`;
}

/** Where the logins that tokenwheel makes or saves are. `rest` is `CLUSTER/ID`. */
export function loginSecretName(deployment: string, rest: string): string {
  return `${deployment}/logins/${rest}`;
}

/** What a cluster is called once its name has moved to another. No name that a person gives holds an `@`. */
export function formerName(name: string, id: string): string {
  return `${name}@${id.slice(0, 8)}`;
}

/** The name that a former cluster had, and that its marks still carry. Undefined for any other cluster. */
export function nameBehind(cluster: string): string | undefined {
  return /^([\w.-]+)@[\da-f]{8}$/.exec(cluster)?.[1];
}

export function defaultMirrorName(deployment: string, credential: string, cluster: string): string {
  return `${deployment}/credentials/${credential}/${cluster}`;
}

/** Names one slot across the fleet. No name holds a `#`. */
export function slotId(cluster: string, credential: string): string {
  return `${cluster}#${credential}`;
}

function matching(pattern: RegExp, what: string, rule: string): z.ZodString {
  // An accent is one character or two, depending on the keyboard.
  return z
    .string()
    .normalize()
    .regex(pattern, { error: (issue) => `"${String(issue.input)}" is not ${what}. Use ${rule}.` });
}

const WORD = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const WORD_RULE = 'up to 63 letters, digits, "-", "_" or ".", starting and ending with a letter or digit';

/** The name of a cluster, credential, delivery or webhook. It becomes part of secret names and tags. */
export const nameSchema = matching(new RegExp(`^${WORD}$`), 'a valid name', WORD_RULE);
export const deploymentNameSchema = matching(
  /^[A-Za-z0-9][\w-]{2,39}$/,
  'a deployment name',
  '3 to 40 letters, digits, "-" or "_"',
);
export const namespaceSchema = matching(
  /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/,
  'a namespace name',
  'up to 63 lower-case letters, digits or "-"',
);
export const objectNameSchema = matching(
  /^(?=.{1,253}$)[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*$/,
  'a Kubernetes object name',
  'up to 253 lower-case letters, digits, "-" or "."',
);
export const secretKeySchema = matching(/^[\w.-]{1,253}$/, 'a Secret key', 'letters, digits, "-", "_" or "."');
export const labelKeySchema = matching(
  new RegExp(`^(?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?${WORD}$`),
  'a label key',
  `an optional "domain/" and then ${WORD_RULE}`,
);
/** Unlike Kubernetes, a cluster's labels may be in any script: they live in tags, not on objects. */
export const labelValueSchema = matching(
  /^(?:[\p{L}\p{N}](?:[\p{L}\p{N}_.-]{0,61}[\p{L}\p{N}])?)?$/u,
  'a label value',
  WORD_RULE,
);
export const labelsSchema = mapSchema(labelKeySchema, labelValueSchema);
export const secretNameSchema = matching(
  /^[\w/+=.@-]{1,512}$/,
  'a Secrets Manager name',
  'up to 512 ASCII letters, digits or any of /_+=.@-',
);
export const secretIdSchema = matching(
  /^(?:arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:)?[\w/+=.@-]{1,519}$/,
  'a Secrets Manager name or ARN',
  'ASCII letters, digits or any of /_+=.@-',
);
export const regionSchema = matching(/^[a-z]{2,4}(?:-[a-z]+)+-\d+$/, 'an AWS region', 'one such as eu-west-1');
export const roleArnSchema = matching(
  /^arn:[\w-]+:iam::\d{12}:role\/[\w+=,.@/-]+$/,
  'a role ARN',
  'arn:aws:iam::ACCOUNT:role/NAME',
);
export const serverSchema = z.url({
  protocol: /^https$/,
  error: 'This is not an https URL. Write https://HOST[:PORT].',
});

export type Labels = Readonly<Record<string, string>>;

/** The account that tokenwheel itself uses in a cluster. Each deployment has a namespace of its own for it. */
export function accessAccount({ owner }: Deployment): { namespace: string; name: string } {
  return { namespace: `tokenwheel-${owner}`, name: 'tokenwheel' };
}
