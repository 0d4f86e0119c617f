// What format 1 left in rows that are still read as they are.
import type { Request, Schedule } from '../records.ts';

/** It kept a finished request among the open ones if part of it was refused. */
export function isOpen({ credentials, owed, refused }: Request): boolean {
  return credentials?.length !== 0 || owed !== undefined || refused === undefined;
}

/** It did not say when a cluster was last looked at, but its next resync was then at most `resync` away. */
export function checkedAtOf(schedule: Schedule | undefined, resync: number): number | undefined {
  return schedule?.checkedAt ?? (schedule?.resyncAt ? schedule.resyncAt - resync : undefined);
}
