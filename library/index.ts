import type { Client, ConnectOptions } from './client.ts';

export { InputError } from '../shared/model/errors.ts';
export type { HistoryEvent } from '../shared/model/history.ts';
export type { ClusterStatus, DeliveryStatus, FindingStatus, SlotStatus, Status } from '../shared/model/status.ts';
export type { MirrorReader, MirrorValue } from './cache.ts';
export type { Client, ConnectOptions, RotateOptions, Rotation } from './client.ts';
export type { DeploymentOptions } from './options.ts';
export { mirrorReader, type MirrorReaderOptions } from './reader.ts';

/** Opens a deployment. The engine is loaded only now, so that a program that just reads a mirror does without it. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  return (await import('./client.ts')).openClient(options);
}
