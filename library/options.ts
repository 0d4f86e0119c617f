import type { AwsOptions } from '../shared/model/aws/calls.ts';

export interface DeploymentOptions {
  /** The deployment. Default: `TOKENWHEEL_NAME`, or `tokenwheel`. */
  name?: string | undefined;
  /** Overrides for the AWS SDK's standard settings. */
  aws?: AwsOptions | undefined;
}
