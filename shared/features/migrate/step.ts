import type { Login } from '../../model/cluster.ts';
import type { KubeObject } from '../../model/kube.ts';

/** What comes next for one of the tool's Secrets. */
export type StepName = 'takeOver' | 'configure' | 'wait' | 'revoke' | 'done' | 'skip' | 'blocked';

/** How one Secret stands. It holds no secret value. */
export interface Standing {
  /** `NAMESPACE/NAME` in the hub. */
  secret: string;
  server?: string | undefined;
  /** Its name in the fleet, or the one that it will get. */
  cluster?: string | undefined;
  /** `NAMESPACE/NAME`, as the cluster itself says. */
  account?: string | undefined;
  /** The Secret in that cluster on which the legacy token depends. */
  tokenSecret?: string | undefined;
  next: StepName;
  reason: string;
  warnings?: string[] | undefined;
}

interface Legacy {
  cluster: string;
  account: string;
  /** The legacy token's own Secret. */
  source: KubeObject;
  /** What the tool now logs in with there. */
  token?: string | undefined;
}

/** A standing, with what it takes to act on it. */
export type Step = { reason: string; warnings?: string[] | undefined } & (
  | (Legacy & { next: 'takeOver'; /** Omitted: tokenwheel has another way in already. */ login?: Login | undefined })
  | (Legacy & { next: 'configure' })
  | (Legacy & { next: 'revoke' })
  | (Partial<Legacy> & { next: 'wait' | 'done' | 'skip' | 'blocked' })
);

export type StepOf<Name extends StepName> = Extract<Step, { next: Name }>;
