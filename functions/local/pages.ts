import { METRICS_TYPE, metricsText } from '../../shared/features/monitor/metrics.ts';
import type { Snapshot } from '../../shared/features/monitor/snapshot.ts';
import { loggedReason } from '../../shared/model/bugs.ts';
import type { Log } from '../../shared/ports/services/deps.ts';
import type { HttpResult } from '../route.ts';
import type { Route } from './api.ts';

function page(statusCode: number, type: string, body: string): HttpResult {
  const headers = { 'content-type': type, 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' };
  return { statusCode, headers, body };
}

export function healthResult(trouble?: string): HttpResult {
  return page(trouble === undefined ? 200 : 503, 'text/plain; charset=utf-8', `${trouble ?? 'ok'}\n`);
}

export interface SnapshotSource {
  snapshots: () => Promise<Snapshot>;
  log: Log;
}

/** A page that is drawn once from each snapshot. While the table cannot be read it is a 503, never old news. */
export function snapshotRoute(
  { snapshots, log }: SnapshotSource,
  path: RegExp,
  type: string,
  draw: (snapshot: Snapshot) => string,
): Route {
  const drawn = new WeakMap<Promise<Snapshot>, Promise<HttpResult>>();
  const resultOf = async (snapshot: Promise<Snapshot>): Promise<HttpResult> => {
    try {
      return page(200, type, draw(await snapshot));
    } catch (error) {
      log.warn('the table cannot be read', { reason: loggedReason(log, error) });
      return healthResult("the table cannot be read. This process's log says why.");
    }
  };
  const invoke = (): Promise<HttpResult> => {
    const snapshot = snapshots();
    const result = drawn.get(snapshot) ?? resultOf(snapshot);
    drawn.set(snapshot, result);
    return result;
  };
  return { method: 'GET', path, invoke };
}

export function metricsRoute(source: SnapshotSource): Route {
  return snapshotRoute(source, /^\/metrics$/, METRICS_TYPE, metricsText);
}
