import type { Command } from 'commander';

type Define = (command: Command, wholeProgram: () => Promise<Command>) => void;
type Entry = [name: string, summary: string, load: () => Promise<{ define: Define }>];

/** By the help's heading, each of which has a folder. A new command is one file, and one line here. */
export const commands: Readonly<Record<string, readonly Entry[]>> = {
  'Set up:': [
    ['init', 'create the DynamoDB table, for use without the CDK stack', () => import('./setup/init.ts')],
    ['clusters', 'register, list, label and remove clusters', () => import('./setup/clusters.ts')],
    ['validate', 'check a configuration file, offline', () => import('./setup/validate.ts')],
    ['plan', 'show what would change, and change nothing', () => import('./setup/plan.ts')],
    ['apply', 'store a file as the current configuration', () => import('./setup/apply.ts')],
    ['selftest', 'test a deployment from end to end, with a throwaway token', () => import('./setup/selftest.ts')],
    ['policy', 'print IAM policies for a CI job, or for `serve`', () => import('./setup/policy.ts')],
    ['migrate', "replace Argo CD's never-expiring tokens with rotated ones", () => import('./setup/migrate.ts')],
  ],
  'Run and inspect:': [
    ['run', 'reconcile now: mint, renew and deliver what is due', () => import('./operate/run.ts')],
    ['serve', 'keep reconciling, and serve webhooks, without Lambda', () => import('./operate/serve.ts')],
    ['status', 'show the state of clusters, credentials and deliveries', () => import('./operate/status.ts')],
    ['history', 'show what happened, who asked, and why', () => import('./operate/history.ts')],
    ['report', 'write the status as one self-contained HTML page', () => import('./operate/report.ts')],
    ['exporter', 'serve Prometheus metrics and the report', () => import('./operate/exporter.ts')],
    ['get', "print a credential's value", () => import('./operate/get.ts')],
  ],
  'Act on a credential:': [
    ['rotate', 'replace a credential now', () => import('./credentials/rotate.ts')],
    ['rollback', "make a credential's previous value current again", () => import('./credentials/rollback.ts')],
    [
      'revoke',
      'revoke all values of a credential, the current one too, and pause it',
      () => import('./credentials/revoke.ts'),
    ],
    ['pause', 'stop renewals and revocations until `resume`', () => import('./credentials/pause.ts')],
    ['resume', 'undo pause or revoke', () => import('./credentials/resume.ts')],
  ],
  'Check and clean up:': [
    [
      'sweep',
      'test current values, and remove what is expired or no longer configured',
      () => import('./security/sweep.ts'),
    ],
    ['check', 'test the connection, TLS and RBAC for each cluster', () => import('./security/check.ts')],
    ['rbac', 'print the RBAC manifests that tokenwheel needs in a cluster', () => import('./security/rbac.ts')],
    ['trust', 'print the AuthenticationConfiguration for a keyless cluster', () => import('./security/trust.ts')],
    ['trace', 'identify a leaked token, and with --revoke, revoke just that one', () => import('./security/trace.ts')],
    ['access', 'list who can read or mint a credential', () => import('./security/access.ts')],
    ['audit', 'list the long-lived service-account tokens in the fleet', () => import('./security/audit.ts')],
  ],
  'Join and leave:': [
    [
      'join-token',
      'create, list and revoke tokens that let a cluster register',
      () => import('./membership/join-token.ts'),
    ],
    ['join', 'register a cluster with a join token and no AWS identity', () => import('./membership/join.ts')],
    ['uninstall', 'revoke and delete all that tokenwheel has made', () => import('./membership/uninstall.ts')],
  ],
  'Shell:': [['completion', 'print a shell completion script', () => import('./completion.ts')]],
};
