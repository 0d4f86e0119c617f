import { ACCESS_CREDENTIAL, AWS_CLUSTER, nameBehind } from '../../model/names.ts';
import type { SlotKey } from '../store/records.ts';

// A message advises a command in backticks. The code that writes it seldom knows every name, and stored messages
// outlive their release, so the names are filled in when it is shown.

const COMMAND_START = '`tokenwheel ';
const DEFAULT_DEPLOYMENT = 'tokenwheel';
/** With no quote or backslash, so that it never spans two strings of a JSON text. */
const ANY_COMMAND = /`tokenwheel (?!join |validate|completion)[^`"\\\n]+(?=`)/g;
const SLOT_COMMAND = /`tokenwheel (resume|rotate|revoke)(?: ([^\s`-][^\s`]*))?( --force| --revoke-now)?`/g;
const CLUSTER_COMMAND = /`tokenwheel (clusters rotate)`/g;

/** Makes each command that acts on a cluster name this one. */
export function namingCluster(text: string, cluster: string): string {
  if (cluster === AWS_CLUSTER || !text.includes(COMMAND_START)) return text;
  return text.replace(CLUSTER_COMMAND, (_whole, verb: string) => `\`tokenwheel ${verb} ${cluster}\``);
}

/** Makes each command that acts on slots name just this one. Without the names it would act on others too. */
export function namingSlot(text: string, { credential, cluster }: SlotKey): string {
  if (!text.includes(COMMAND_START)) return text;
  const here = namingCluster(text, cluster);
  if (credential === ACCESS_CREDENTIAL) return here;
  const where = cluster === AWS_CLUSTER ? '' : ` --cluster ${nameBehind(cluster) ?? cluster}`;
  return here.replace(SLOT_COMMAND, (whole, verb: string, named: string | undefined, flag: string | undefined) =>
    (named ?? credential) === credential ? `\`tokenwheel ${verb} ${credential}${where}${flag ?? ''}\`` : whole,
  );
}

/** Adds `--name` to each command, unless the reader gets this deployment without it. */
export function namingDeployment(text: string, deployment: string, implied: string = DEFAULT_DEPLOYMENT): string {
  if (deployment === DEFAULT_DEPLOYMENT && implied === DEFAULT_DEPLOYMENT) return text;
  return text.replace(ANY_COMMAND, (command) =>
    command.includes(' --name ') ? command : `${command} --name ${deployment}`,
  );
}

/** The same for every string of a JSON value. */
export function namingDeploymentIn<T extends object>(value: T, deployment: string): T {
  return JSON.parse(namingDeployment(JSON.stringify(value), deployment)) as T;
}

/** `deployer in prod`, or just the credential if it lives in no cluster. */
export function slotText({ credential, cluster }: SlotKey): string {
  return cluster === AWS_CLUSTER ? credential : `${credential} in ${cluster}`;
}
