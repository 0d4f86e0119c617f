import type { Command } from 'commander';
import { stringify } from 'yaml';
import type { ClusterSecret } from '../../shared/features/leaks/audit-logins.ts';
import { audit } from '../../shared/features/leaks/audit.ts';
import { count } from '../../shared/lib/text.ts';
import { type AdminFlags, openAsAdministrator, withAdministrators } from '../input/administrators.ts';
import { action, examples } from '../invocation.ts';
import { paragraphs, table } from '../output/style.ts';

function clusterSecretLines(secrets: readonly ClusterSecret[]): string[][] {
  if (secrets.length === 0) return [];
  const listing = table(secrets, {
    CLUSTER: ({ cluster }) => cluster,
    SECRET: ({ namespace, name }) => `${namespace}/${name}`,
    FORMAT: ({ format, key }) => (key === undefined ? format : `${format} in ${key}`),
    SERVER: ({ server }) => server,
    ACCOUNT: ({ account }) => account,
    EXPIRES: ({ expires }) => expires,
  });
  const commands = new Set(secrets.flatMap(({ migrate }) => migrate ?? []));
  return [
    listing,
    [
      `${count(secrets.length, 'cluster Secret')} with a token that names no expiry.`,
      ...[...commands].map((command) => `To rotate those in place, start with: ${command}`),
    ],
  ];
}

export function define(command: Command): void {
  withAdministrators(command)
    .option('--clusters <selector>', 'only these clusters')
    .option('--config', 'print just the configuration that would replace them')
    .addHelpText('after', examples('tokenwheel audit', 'tokenwheel audit --clusters env=prod --config > rotated.yaml'))
    .action(
      action(async (invocation, options: AdminFlags & { clusters?: string; config?: boolean }) => {
        const { progress } = invocation;
        const result = await audit((await openAsAdministrator(invocation, options)).deps, options);
        const { tokens, clusterSecrets, unread, configuration } = result;
        for (const { cluster, reason } of unread) progress.warn(`${cluster} could not be listed: ${reason}`);
        const yaml = stringify(configuration).trimEnd().split('\n');
        const listing = table(tokens, {
          CLUSTER: ({ cluster }) => cluster,
          SECRET: ({ namespace, name }) => `${namespace}/${name}`,
          ACCOUNT: ({ account }) => account,
          AGE: ({ ageDays }) => (ageDays === undefined ? undefined : `${ageDays}d`),
          'LAST USED': ({ lastUsed }) => lastUsed ?? 'not recorded',
          'REFUSED SINCE': ({ invalidSince }) => invalidSince,
          REPLACEMENT: ({ replacement }) => replacement,
        });
        const found = `${count(tokens.length, 'long-lived token')} in the clusters that could be listed.`;
        const advice = tokens.length > 0 ? [['This configuration would replace them:'], yaml] : [];
        return {
          json: result,
          text: options.config ? yaml : paragraphs(listing, [found], ...clusterSecretLines(clusterSecrets), ...advice),
          failing: unread.length > 0,
        };
      }),
    );
}
