import type { AwsOptions } from './aws/calls.ts';
import type { Deployment } from './names.ts';

export interface ServiceEnvironment {
  deployment: Deployment;
  now: () => number;
  aws?: AwsOptions | undefined;
}

/** An outside API that just one integration calls. Tests and the simulation replace it by its name. */
export interface Service<Api> {
  readonly name: string;
  /** Called once, on first use. Import the client here, so that commands which never need it start fast. */
  open(environment: ServiceEnvironment): Promise<Api>;
}

export type Services = <Api>(service: Service<Api>) => Promise<Api>;
