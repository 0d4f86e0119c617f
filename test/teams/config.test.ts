import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import * as z from 'zod';
import { compileStored } from '../../shared/config/compile.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { tree } from './files.ts';

const WEB = {
  files: ['web/*.yaml'],
  clusters: 'env=prod',
  namespaces: ['web', 'web-*'],
  accounts: ['web/ci'],
  roles: ['view'],
  readers: ['arn:aws:iam::111122223333:role/web-*'],
  sources: ['serviceAccountToken', 'kubernetesSecret', 'secretsManager'],
  secretPrefix: 'web/',
  from: ['shared'],
  maxTtl: '12h',
};
const account = (more = {}) => ({
  clusters: '*',
  serviceAccountToken: { namespace: 'web', name: 'app', create: true, ...more },
});
const MAIN = {
  version: 1,
  clusters: { edge: { kubeconfigSecret: { cluster: 'hub', namespace: 'web', name: 'login' } } },
  credentials: {
    shared: { secretsManager: { name: 'platform/shared' } },
    admin: { ...account({ name: 'admin' }), mirror: { name: 'web/{{cluster}}/admin' } },
  },
  secrets: { admin: { from: 'admin', metadata: { namespace: 'web', name: 'admin' } } },
  notify: [{ secret: 'arn:aws:secretsmanager:us-east-1:111122223333:secret:web/slack-AbCdEf', team: 'web' }],
  teams: { web: WEB },
};
const withTeamFile = (file, team = {}) =>
  tree({ 'main.yaml': { ...MAIN, teams: { web: { ...WEB, ...team } } }, 'web/a.yaml': file });
const credential = (entry) => ({ credentials: { 'web-x': entry } });
const mirror = (options) => credential({ ...account(), mirror: options });
const binding = (entry) => credential(account({ bindings: [entry] }));
const reading = (namespace, name) => credential({ clusters: '*', kubernetesSecret: { namespace, name } });
const secret = (more) => ({
  secrets: { 'web-x': { clusters: '*', metadata: { namespace: 'web', name: 'x' }, ...more } },
});
const CLOSED = 'closed to teams';

describe('include', () => {
  test('joins maps and lists from files that name further files, each relative to its own', () => {
    const { document } = tree({
      'main.yaml': 'version: 1\ninclude: ["**/*.yaml", "!old/**"]\nnotify: [{secret: a}]\nsettings: {resync: 5m}',
      'platform/a.yaml': 'include: [more.yml]\nnotify: [{secret: b}]\nsettings: {join: true}',
      'platform/more.yml': 'version: 1\nclusters: {hub: {kubeconfigSecret: hub, labels: {k8s: 1.30}}}',
      'old/a.yaml': 'nonsense: true',
    }).load();
    expect(document).toMatchObject({
      notify: [{ secret: 'a' }, { secret: 'b' }],
      settings: { resync: '5m', join: true },
      clusters: { hub: { labels: { k8s: '1.30' } } },
    });
    expect(document).not.toHaveProperty('include');
  });

  test.each([
    [
      'a fault in a later item of a list',
      '\nnotify:\n  - {secret: b, taem: x}',
      'b.yaml:3: notify[1].taem: Unknown key',
    ],
    [
      'an entry in two files',
      'settings:\n  resync: 1m',
      'b.yaml:2: settings.resync: Duplicate key "resync", first in main.yaml:4',
    ],
    ['a list for a map', 'settings: [a]', 'b.yaml:1: settings: It is a list here and a map of keys in main.yaml'],
    ['bad YAML', 'a: 1\n\tb: 2', 'b.yaml:2: This is not valid YAML'],
    ['another version', 'version: 2', 'b.yaml:1: version: This tokenwheel reads version 1'],
    ['a pattern that matches nothing', 'include: [platfrom/*]', 'b.yaml:1: include[0]: "platfrom/*" matches no file'],
    ['a hook for no team', 'notify: [{secret: b, team: web}]', 'b.yaml:1: notify[1].team: There is no team "web"'],
  ])('refuses %s where it stands', (_case, text, error) => {
    const main = 'version: 1\ninclude: [b.yaml]\nnotify: [{secret: a}]\nsettings: {resync: 5m}';
    expect(tree({ 'main.yaml': main, 'b.yaml': text }).errors()).toEqual([expect.stringContaining(error)]);
  });

  test('is refused, and not passed over, where no file can be read', () => {
    expect(() => checkConfig({ version: 1, include: ['a.yaml'] }, 'given', kinds)).toThrow('No other file can be read');
  });
});

describe("a team's file", () => {
  test('is refused with the file, the line and the limit, for every fault at once', () => {
    const text = `credentials:
  web-ci:
    clusters: "*"
    serviceAccountToken:
      namespace: kube-system
      name: ci
      create: true
  deployer: {}
`;
    expect(withTeamFile(text).errors()).toEqual([
      'web/a.yaml:5: credentials.web-ci.serviceAccountToken.namespace: The namespace "kube-system" is outside teams.web.namespaces (web, web-*). Name another, or ask an administrator to change that limit.',
      'web/a.yaml:8: credentials.deployer: The names of the team web start with "web-". Call it "web-deployer".',
    ]);
  });

  test.each([
    ['settings', { settings: { join: true } }, 'may hold only credentials and secrets'],
    ['include', { include: ['../main.yaml'] }, 'may hold only'],
    ['teams', { teams: { web: WEB } }, 'may hold only'],
    ['serviceAccountToken.name', credential(account({ create: false })), 'teams.web.accounts (web/ci)'],
    ['serviceAccountToken.name', credential(account({ name: 'admin' })), 'which the credential admin uses'],
    ['audiences', credential(account({ audiences: ['sts.amazonaws.com'] })), CLOSED],
    ['clusterRole', binding({ clusterRole: 'edit', namespaces: ['web'] }), 'teams.web.roles (view)'],
    ['role', binding({ role: 'edit', namespaces: ['web'] }), 'teams.web.roles'],
    ['namespaces[1]', binding({ clusterRole: 'view', namespaces: ['web', 'webx'] }), 'teams.web.namespaces'],
    ['clusterWide', binding({ clusterRole: 'view', clusterWide: true }), CLOSED],
    ['ttl', credential({ ...account(), ttl: '13h' }), 'teams.web.maxTtl (12h)'],
    ['mirror.import', mirror({ import: true }), CLOSED],
    ['mirror.kmsKeyId', mirror({ kmsKeyId: 'alias/x' }), CLOSED],
    ['mirror.replicas', mirror({ replicas: [{ region: 'eu-west-1' }] }), CLOSED],
    ['mirror.tags', mirror({ tags: { team: 'api' } }), CLOSED],
    ['readers[0]', mirror({ readers: ['arn:aws:iam::111122223333:root'] }), 'teams.web.readers'],
    ['mirror.name', mirror({ name: '{{labels.team}}/x' }), 'teams.web.secretPrefix (web/)'],
    ['mirror.name', mirror({ name: 'web/prod/{{labels.x}}' }), 'the mirror of admin'],
    ['mirror.name', mirror({ name: 'web/{{cluster}}' }), 'the address for notices'],
    ['secretsManager.name', credential({ secretsManager: { name: 'platform/shared' } }), 'teams.web.secretPrefix'],
    ['secretsManager.name', credential({ secretsManager: { name: 'web/prod/admin' } }), 'the mirror of admin'],
    ['secretsManager.name', credential({ secretsManager: { name: 'web/slack' } }), 'the address for notices'],
    ['kubernetesSecret.namespace', reading('api', 'x'), 'teams.web.namespaces'],
    ['kubernetesSecret.name', reading('web', 'admin'), 'the delivery admin'],
    ['kubernetesSecret.name', reading('web', 'login'), 'the kubeconfig of edge'],
    ['ecrLogin', credential({ ecrLogin: { region: 'eu-west-1' } }), CLOSED],
    ['from', secret({ from: 'admin' }), 'teams.web.from (shared)'],
    ['import', secret({ import: true }), CLOSED],
    ['type', secret({ type: 'bootstrap.kubernetes.io/token' }), CLOSED],
    ['metadata.namespace', secret({ metadata: { name: 'x' } }), '"default" is outside teams.web.namespaces'],
    ['metadata.name', secret({ metadata: { namespace: 'web', name: 'tokenwheel-spare-1' } }), CLOSED],
    ['namespaces', secret({ namespaces: ['web-*', 'api'], metadata: { name: 'x' } }), '"api" is outside'],
  ])('is refused at %s: %#', (key, file, words) => {
    const [, where, message] = /^web\/a\.yaml:\d+: (\S+): (.*)$/.exec(withTeamFile(file).errors().join('\n')) ?? [];
    expect([where?.slice(-key.length), message]).toEqual([key, expect.stringContaining(words)]);
  });

  test("has only tokens by default, and no glob opens tokenwheel's own namespace", () => {
    const file = reading('tokenwheel-0123456789abcdef', 'x');
    expect(withTeamFile(file, { sources: undefined, namespaces: ['*'] }).errors()).toEqual([
      expect.stringContaining('outside teams.web.sources (serviceAccountToken)'),
      expect.stringContaining("tokenwheel's own namespace"),
    ]);
  });

  test('may not use a key that a source gains later', () => {
    const sources = kinds.sources.map((source) =>
      source.kind === 'kubernetesSecret'
        ? { ...source, schema: source.schema.extend({ as: z.string().optional() }) }
        : source,
    );
    const entry = { clusters: '*', kubernetesSecret: { namespace: 'web', name: 'x', as: 'admin' } };
    const given = (name) => ({
      version: 1,
      teams: { web: { ...WEB, files: undefined, from: [] } },
      credentials: { [name]: entry },
    });
    expect(checkConfig(given('x'), 'f', { ...kinds, sources }).document.credentials.x).toMatchObject(entry);
    expect(() => checkConfig(given('web-x'), 'f', { ...kinds, sources })).toThrow('kubernetesSecret.as: It is closed');
  });

  test('is not checked alone, without its limits', () => {
    const alone = tree({ 'main.yaml': credential(account()) });
    expect(alone.errors()).toEqual([expect.stringContaining('give the main file instead')]);
    expect(() => alone.load({ team: 'web' })).toThrow('declares no team. Give the main file');
  });

  test('may not be a symbolic link, or have full rights too', () => {
    const linked = withTeamFile({});
    symlinkSync(linked.main, join(linked.folder, 'web/b.yaml'));
    expect(linked.errors()).toEqual([expect.stringMatching(/^web\/b.yaml: .* symbolic link/)]);
    const included = tree({ 'main.yaml': { ...MAIN, include: ['*/*.yaml'] }, 'web/a.yaml': {} });
    expect(included.errors()).toEqual([expect.stringContaining('web/a.yaml is also read with full rights')]);
  });

  test('is merged into a document that holds its limits when it is read again', () => {
    const { document, warnings } = withTeamFile({ ...credential(account()), ...secret({}) }).load();
    expect([warnings, document.credentials['web-x'].ttl]).toEqual([[], '12h']);
    expect(checkConfig(document, 'again', kinds).document).toEqual(document);
    const reversed = { ...document, secrets: Object.fromEntries(Object.entries(document.secrets).reverse()) };
    const { teams, credentials, deliveries } = compileStored(JSON.parse(JSON.stringify(reversed)), kinds);
    const clusters = ['prod', 'dev'].map((env) => ({ name: env, labels: { env } }));
    expect([teams, clusters.map(credentials.get('web-x').picks)]).toEqual([['web'], [true, false]]);
    expect(deliveries.map(({ name, limits }) => [name, limits?.namespaces])).toEqual([
      ['admin', undefined],
      ['web-x', WEB.namespaces],
    ]);
    const widened = { ...document, credentials: { ...document.credentials, 'web-x': account({ namespace: 'api' }) } };
    expect(() => checkConfig(widened, 'again', kinds)).toThrow('teams.web.namespaces');
  });

  test("gets a warning for a cluster that is not the team's, and for someone else's place", () => {
    const file = secret({ clusters: ['edge', 'dev'], metadata: { namespace: 'web', name: 'admin' } });
    expect(withTeamFile(file, { clusters: ['edge'] }).load().warnings).toMatchObject([
      { key: 'secrets.web-x', message: expect.stringContaining('and so is "admin"') },
      { key: 'secrets.web-x.clusters[1]', message: expect.stringContaining('outside teams.web.clusters') },
    ]);
  });
});

test.each([
  ['an empty file', '# later', 'The file is empty. Restore it; or delete it'],
  ['a mistyped section', { secret: {} }, 'may hold only credentials and secrets. Did you mean "secrets"?'],
  ['swapped letters', secret({ from: 'shared', fromat: 'kubeconfig' }), 'Did you mean "format"?'],
  ['a name without the prefix', { credentials: { ci: account() }, ...secret({ from: 'ci' }) }, 'Call it "web-ci".'],
])("%s is one error in a team's file, with a fix that the team can make", (_slip, file, error) => {
  expect(withTeamFile(file).errors()).toEqual([expect.stringContaining(error)]);
});

test("a team's file that is checked alone first says to give the main one", () => {
  expect(tree({ 'main.yaml': credential(account()) }).errors()).toEqual([
    expect.stringContaining("version: It is missing. If this is a team's file"),
  ]);
});

describe('two teams', () => {
  const other = { files: ['api/*.yaml'], clusters: '*', namespaces: ['api'] };
  const two = (name, more = {}, file = {}) =>
    tree({
      'main.yaml': { ...MAIN, teams: { web: WEB, [name]: { ...other, ...more } } },
      'web/a.yaml': {},
      'api/a.yaml': file,
    });

  test.each([
    ['a prefix of names', 'web-api', {}, 'teams.web-api: A name could start with both'],
    ['a prefix of secrets', 'api', { secretPrefix: 'web/api/' }, 'teams.api.secretPrefix: It overlaps'],
    ['a file', 'api', { files: ['*/a.yaml'] }, "web/a.yaml is also the team web's"],
  ])('may not share %s', (_what, name, more, error) => {
    expect(two(name, more).errors()).toEqual([expect.stringContaining(error)]);
  });

  test('may not both create one account, and the check of either says so', () => {
    const files = two('api', { namespaces: ['web'] }, { credentials: { 'api-x': account() } });
    files.write('web/a.yaml', credential(account()));
    expect(files.errors({ team: 'web' })).toEqual([expect.stringMatching(/^web.a.yaml.*the credential api-x uses/)]);
  });

  test("one's broken file stops the whole, but not the other's own check", () => {
    const files = two('api', {}, 'secrets: [');
    expect([files.errors(), files.errors({ team: 'api' })]).toEqual(
      Array(2).fill([expect.stringMatching(/^api\/a.yaml/)]),
    );
    expect(files.load({ team: 'web' }).warnings).toMatchObject([
      { message: expect.stringContaining('team api have errors') },
    ]);
  });
});

test('a minInterval under 15m gets a warning', () => {
  const warned = (minInterval) => checkConfig({ version: 1, settings: { minInterval } }, 'f', kinds).warnings;
  expect([warned('15m'), warned('14m')]).toMatchObject([[], [{ key: 'settings.minInterval' }]]);
});
