import * as z from 'zod';
import { OWN_ROLE } from '../../model/settings.ts';
import type { Config } from '../../ports/config.ts';
import { assumeRoles, type FormatArn, type IamStatement } from '../../ports/integration.ts';

const waySchema = z.object({ roleArn: z.string().optional() });

export function eksStatements(config: Config, arn: FormatArn): IamStatement[] {
  const discoveries = config.finders.flatMap(({ finder, spec }) =>
    finder.kind === 'eks' ? [waySchema.parse(spec)] : [],
  );
  const ways = [
    ...config.clusters.flatMap(({ access }) => waySchema.optional().parse(access.eks) ?? []),
    ...discoveries,
    ...config.settings.allowedRoles.map((role) => ({ roleArn: role === OWN_ROLE ? undefined : role })),
  ];
  const clusters = arn({ service: 'eks', region: '*', resource: 'cluster/*' });
  return [
    // Always: a kubeconfig with an EKS command can be registered at any time, and its authority is checked by this.
    { actions: ['eks:DescribeCluster'], resources: [clusters] },
    ...(discoveries.some(({ roleArn }) => !roleArn) ? [{ actions: ['eks:ListClusters'], resources: ['*'] }] : []),
    ...assumeRoles(ways.map(({ roleArn }) => roleArn)),
  ];
}
