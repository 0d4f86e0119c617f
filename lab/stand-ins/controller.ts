import { setTimeout as sleep } from 'node:timers/promises';
import { isRefused } from '../../shared/model/errors.ts';
import type { KubeObject, Resource } from '../../shared/model/kube.ts';

const BETWEEN_ROUNDS = 200;

export interface Controller {
  /** Throws what stopped it, if something did. */
  stop: () => Promise<void>;
}

/** Runs a stand-in's round again and again. An object that changed or went under it is left to the next round. */
export function startController(round: () => Promise<void>): Controller {
  const stopped = new AbortController();
  const loop = async (): Promise<void> => {
    while (!stopped.signal.aborted) {
      await round().catch((error: unknown) => {
        if (!isRefused(error, 404, 409)) throw error;
      });
      await sleep(BETWEEN_ROUNDS);
    }
  };
  const running = loop();
  running.catch(() => undefined);
  return {
    stop() {
      stopped.abort();
      return running;
    },
  };
}

export function ownedBy({ apiVersion, kind }: Resource, { metadata: { name, uid } }: KubeObject): object[] {
  return [{ apiVersion, kind, name, uid }];
}
