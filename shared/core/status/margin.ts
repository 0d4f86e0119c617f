import { DAY, formatDuration, HOUR, MINUTE, SECOND } from '../../model/duration.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER } from '../../model/names.ts';
import type { OutageMargin, Status } from '../../model/status.ts';

/** One value's next renewal, and its end without it. */
export interface Runway {
  credential: string;
  cluster: string;
  renewAt: number;
  expiresAt: number;
}

/** How long passes may stop, at the worst moment, before a value expires. Undefined if nothing is renewed. */
export function leastMargin(runways: readonly Runway[]): OutageMargin | undefined {
  let least: OutageMargin | undefined;
  for (const { credential, cluster, renewAt, expiresAt } of runways) {
    const seconds = Math.max(0, Math.floor((expiresAt - renewAt) / SECOND));
    if (seconds < (least?.seconds ?? Infinity)) least = { seconds, credential, cluster };
  }
  return least;
}

export function outageMarginOf(
  { clusters, slots }: Pick<Status, 'clusters' | 'slots'>,
  now: number,
): OutageMargin | undefined {
  const accesses = clusters.map(({ name, state, accessRenewAt, accessExpiresAt }) => ({
    credential: ACCESS_CREDENTIAL,
    cluster: name,
    state,
    renewAt: accessRenewAt,
    expiresAt: accessExpiresAt,
  }));
  return leastMargin(
    [...slots, ...accesses].flatMap(({ credential, cluster, state, renewAt, expiresAt }) => {
      if (!renewAt || !expiresAt || state === 'paused' || state === 'removing') return [];
      // A renewal that is late has used up some of it, unless its cluster is allowed to be away.
      const from = Math.max(Date.parse(renewAt), state === 'offline' ? 0 : now);
      return { credential, cluster, renewAt: from, expiresAt: Date.parse(expiresAt) };
    }),
  );
}

export function marginText({ seconds, credential, cluster }: OutageMargin): string {
  const margin = seconds * SECOND;
  const unit = margin >= 2 * DAY ? HOUR : margin >= MINUTE ? MINUTE : SECOND;
  const what = credential === ACCESS_CREDENTIAL ? "tokenwheel's own access" : credential;
  const where = cluster === AWS_CLUSTER ? '' : ` in ${cluster}`;
  return `Outage margin: ${formatDuration(margin - (margin % unit))}. If renewals stop for longer, ${what}${where} may expire.`;
}
