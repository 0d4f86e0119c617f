import type { Config } from '../../ports/config.ts';
import { assumeRoles, type FormatArn, type IamStatement } from '../../ports/integration.ts';
import { ecrLogin } from './source.ts';

/** A pull-through cache imports an image as whoever first pulls it. */
const PULL = [
  'ecr:BatchCheckLayerAvailability',
  'ecr:BatchGetImage',
  'ecr:BatchImportUpstreamImage',
  'ecr:GetDownloadUrlForLayer',
];

/** tokenwheel pulls nothing itself. A login has its minter's rights, so these are the rights of whoever holds one. */
export function ecrStatements({ credentials }: Config, arn: FormatArn): IamStatement[] {
  const logins = [...credentials.values()].flatMap(({ source }) =>
    source.kind === ecrLogin.kind ? [ecrLogin.schema.parse(source.spec)] : [],
  );
  const assuming = assumeRoles(logins.map(({ roleArn }) => roleArn));
  const repositories = logins
    .filter(({ roleArn }) => roleArn === undefined)
    .flatMap(({ region, registries = [] }) => {
      const all = { service: 'ecr', region, resource: 'repository/*' };
      return [arn(all), ...registries.map((account) => arn({ ...all, account }))];
    });
  if (repositories.length === 0) return assuming;
  return [
    // This action takes no resource.
    { actions: ['ecr:GetAuthorizationToken'], resources: ['*'] },
    { actions: PULL, resources: [...new Set(repositories)] },
    ...assuming,
  ];
}
