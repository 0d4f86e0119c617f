import type { IamStatement, Kinds } from '../../ports/integration.ts';
import { exactSecret, passingStatements, TABLE_ACTIONS } from './passing.ts';
import { mirrorPattern, type PolicyScope } from './reading.ts';

/** `serve`, and no more than this configuration needs: it has no `secretPrefixes` to go by. */
export function servingStatements(
  { name, config, arn }: PolicyScope,
  kinds: Kinds,
  secretsRead: readonly string[],
): IamStatement[] {
  const table = arn({ service: 'dynamodb', resource: `table/${name}` });
  // So that a change within a team's limits needs no new policy.
  const prefixes = [`${name}/`, ...config.settings.teams.flatMap(({ secretPrefix }) => secretPrefix ?? [])];
  const isOutside = (id: string): boolean => !prefixes.some((prefix) => id.startsWith(prefix));
  const mirrors = [...config.credentials.values()].flatMap(({ name: credential, mirror }) =>
    mirror?.name === undefined ? [] : `${mirrorPattern(mirror.name, { credential })}-??????`,
  );
  const read = secretsRead.flatMap((id) => (isOutside(id) ? exactSecret(arn, id) : []));
  return [
    { actions: TABLE_ACTIONS, resources: [table] },
    { actions: ['dynamodb:Query'], resources: [`${table}/index/*`] },
    ...passingStatements({
      config,
      kinds,
      arn,
      kept: [...new Set([...prefixes.map((prefix) => `${prefix}*`), ...mirrors.filter(isOutside)])],
      read: {
        actions: ['GetSecretValue', 'DescribeSecret', 'GetResourcePolicy'].map((action) => `secretsmanager:${action}`),
        resources: [...new Set(read)],
      },
    }),
  ];
}
