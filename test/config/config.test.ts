import { parseYamlFile } from '../../shared/config/yaml.ts';
import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { ConfigError, loadConfig } from '../../shared/config/load.ts';
import { kinds } from '../../shared/wire/kinds.ts';

const load = (content) => loadConfig(Buffer.from(content), 'f.yaml', kinds);

function errorsOf(content): string[] {
  try {
    load(content);
  } catch (error) {
    if (error instanceof ConfigError) return error.message.split('\n');
    throw error;
  }
  return [];
}

const account = { namespace: 'ci', name: 'deployer' };
const withCredential = (extra, rest = {}) =>
  stringify({
    version: 1,
    credentials: { deployer: { clusters: '*', serviceAccountToken: account, ...extra } },
    ...rest,
  });

const CLEAN = `version: 1
clusters:
  hub:
    kubeconfigSecret: platform/hub
    labels: {k8s: "1.30", gpu: "true", city: "Zürich", rack: "007"}
credentials:
  a:
    clusters: city=Zürich
    serviceAccountToken: {namespace: ci, name: a}
    ttl: 12h
  b:
    clusters: city=Zürich
    serviceAccountToken: {namespace: ci, name: b}
    ttl: 12h
`;

test('fills in the defaults, and reads its own output unchanged', () => {
  const { document } = load(withCredential({}));
  expect(document.settings).toEqual({
    resync: '10m',
    namespaceResync: '1m',
    minInterval: '15m',
    settle: '10m',
    accessTtl: '30d',
    removeAfter: '1h',
    maxRemovals: 10,
    allowedServers: [],
    allowedRoles: [],
    join: false,
    mayBeOffline: [],
  });
  expect(document.credentials.deployer).toEqual({
    clusters: '*',
    ttl: '24h',
    renewAt: '66%',
    mirror: { import: false },
    serviceAccountToken: { ...account, create: false, bindings: [], audiences: [] },
  });
  expect(load(JSON.stringify(document)).document).toEqual(document);
});

test('reports every error at once, with file, line, key and fix', () => {
  const file = `version: 1
setings: {}
credentials:
  a:
    clusters: env in prod
    serviceAccountToken: {namespace: ci, name: a, craete: true}
    ttl: 3600
  b:
    clusters: "*"
    serviceAccountToken: {namespace: ci, name: b}
    ttl: 5m
`;
  expect(errorsOf(file)).toEqual([
    'f.yaml:2: setings: Unknown key. Did you mean "settings"?',
    expect.stringMatching(/^f.yaml:5: credentials.a.clusters: "env in prod" is not a selector.*Write key=value/),
    'f.yaml:6: credentials.a.serviceAccountToken.craete: Unknown key. Did you mean "create"?',
    'f.yaml:7: credentials.a.ttl: "3600" has no unit. Write 3600s, 3600m or 3600h.',
    'f.yaml:11: credentials.b.ttl: Kubernetes issues no token for less than 10m. Use 10m or more.',
    'f.yaml:11: credentials.b.ttl: It must be twice minInterval or more. Use at least 30m, or lower settings.minInterval.',
  ]);
});

describe('a file as people save it reads like the clean one', () => {
  const utf16 = Buffer.from(`\ufeff${CLEAN}`, 'utf16le');
  test.each([
    ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['lone CRs, after a comment too', `# ours\n${CLEAN}`.replaceAll('\n', '\r')],
    ['a byte-order mark', `\ufeff${CLEAN}`],
    ['UTF-16, little-endian', utf16],
    ['UTF-16, big-endian', Buffer.from(utf16).swap16()],
    ['comments', `# ours\n${CLEAN.replaceAll('12h', '12h  # half a day')}`],
    ['document markers', `---\n${CLEAN}---\n# nothing more\n`],
    ['empty sections', `${CLEAN}    mirror:\nsettings:\nsecrets:\nwebhooks:\n`],
    ['unquoted labels', CLEAN.replaceAll('"', '')],
    ['accents typed as two characters', CLEAN.normalize('NFD')],
    [
      'anchors and merge keys',
      CLEAN.replace('  a:', '  a: &base').replace(
        / {2}b:[^]*/,
        '  b:\n    <<: *base\n    serviceAccountToken: {namespace: ci, name: b}\n',
      ),
    ],
    ['JSON indented with tabs', JSON.stringify(load(CLEAN).document, undefined, '\t')],
  ])('%s', (_name, content) => {
    expect(load(content).document).toEqual(load(CLEAN).document);
    expect(load(content).document.clusters.hub.labels).toEqual({
      k8s: '1.30',
      gpu: 'true',
      city: 'Zürich',
      rack: '007',
    });
  });
});

test.each([
  ['a duplicate key', `${CLEAN}  a: {}\n`, /:15: Duplicate key "a", first on line 7/],
  ['two documents', `${CLEAN}---\nversion: 1\n`, /:16: A second YAML document/],
  ['an empty file', '# nothing\n', /empty. Start it with "version: 1"/],
  ['a Markdown fence', `\`\`\`yaml\n${CLEAN}\`\`\`\n`, /^f.yaml:1: This is a Markdown fence/],
  ['a list', '- a\n', /It is a list. Write a map/],
  ['an indent of no-break spaces', 'version: 1\nsettings:\n\u00a0\u00a0resync: 1m\n', /:3: .*no-break space/],
  ['a no-break space after a colon', 'version: 1\nsettings:\n  resync:\u00a01m\n', /:3: .*no-break space/],
  ['one in a flow map', 'version: 1\nsettings: { resync:\u00a01m }\n', /:2: .*no-break space/],
  ['one after a dash', 'version: 1\ninclude:\n  -\u00a0a.yaml\n', /:3: .*no-break space/],
  ['a tab', 'version: 1\nsettings:\n\tresync: 1m\n', /:3: .*Indent with spaces/],
  ['a bare star', CLEAN.replace('city=Zürich', '*'), /:8: .*Put "\*" in quotes/],
  ['a bare template', `${CLEAN}    mirror: {name: {{cluster}}}\n`, /mirror.name: .*in quotes if it starts with "\{\{"/],
  ['a credential with nothing under it', `${CLEAN}  c:\n`, /:15: credentials.c: It is empty/],
  [
    'a label with no value',
    withCredential({ clusters: { matchLabels: { env: null } } }),
    /matchLabels.env: It is empty/,
  ],
  ['an empty selector', withCredential({ clusters: { matchLabels: null } }), /selector is empty/],
  ['no selector', withCredential({ clusters: undefined }), /clusters: It is missing/],
  ['no source', withCredential({ serviceAccountToken: undefined }), /no source. Add one of: serviceAccountToken/],
  ['two sources', withCredential({ kubernetesSecret: account }), /two sources/],
  ['another version', 'version: 2\n', /reads version 1/],
  [
    'minInterval within settle',
    withCredential({}, { settings: { minInterval: '5m' } }),
    /minInterval: It must be more than settle \(10m\)/,
  ],
  ['renewal after expiry', withCredential({ renewAt: '25h' }), /would expire first/],
  ['a share with no sign', withCredential({ renewAt: 0.66 }), /"0.66" has no unit/],
  ['six cron fields', withCredential({ window: { cron: '0 0 2 * * *', duration: '1h' } }), /five cron fields/],
  [
    'an unknown time zone',
    withCredential({ window: { cron: '0 2 * * *', duration: '1h', timeZone: 'Mars' } }),
    /not a time zone/,
  ],
  ['an unknown variable', withCredential({ mirror: { name: 'x/{{clutser}}' } }), /Did you mean "cluster"/],
  [
    'one mirror for two slots',
    withCredential({ clusters: ['a', 'b'], mirror: { name: 'x' } }),
    /also the mirror of deployer in a/,
  ],
  [
    'a mirror over a kubeconfig',
    withCredential({ mirror: { name: 'k' } }, { clusters: { a: { kubeconfigSecret: 'k' } } }),
    /also the kubeconfig of a/,
  ],
  ['a field that is no credential', withCredential({ mirror: { field: 'server' } }), /does not hold the credential/],
  [
    'a binding with no reach',
    withCredential({ serviceAccountToken: { ...account, bindings: [{ clusterRole: 'edit' }] } }),
    /namespaces or clusterWide/,
  ],
  [
    'a mistyped key in a union',
    withCredential(
      {},
      { clusters: { a: { kubeconfigSecret: { cluster: 'h', namespace: 'n', name: 'n', kye: 'v' } } } },
    ),
    /kye: Unknown key. Did you mean "key"/,
  ],
  [
    'hubs in a ring',
    withCredential({}, { clusters: { a: { kubeconfigSecret: { cluster: 'a', namespace: 'n', name: 'n' } } } }),
    /by way of itself/,
  ],
  [
    'a delivery from nowhere',
    withCredential({}, { secrets: { s: { from: 'deploy', metadata: { name: 's' } } } }),
    /no credential "deploy". Did you mean "deployer"/,
  ],
])('refuses %s', (_name, content, message) => {
  expect(errorsOf(content).join('\n')).toMatch(message);
});

test('warns of an overlap that no delivery backs, and of readers without a key', () => {
  const { warnings } = load(
    withCredential({ overlap: '1h', mirror: { readers: ['arn:aws:iam::444455556666:role/ci'] } }),
  );
  expect(warnings.map(({ key }) => key)).toEqual([
    'credentials.deployer.overlap',
    'credentials.deployer.mirror.readers',
  ]);
});

test('warns of an empty key that means "all", and not of one that means nothing', () => {
  const { warnings } = load(
    withCredential(
      { mirror: null },
      {
        settings: null,
        adopt: [{ kind: 'ClusterRegistration', clusters: '*', namespaces: null }],
        webhooks: { ci: { secret: 'hooks/ci', credentials: null } },
      },
    ),
  );
  expect(warnings.map(({ key }) => key)).toEqual(['adopt[0].namespaces', 'webhooks.ci.credentials']);
});

test('one anchor may be merged into thousands of credentials', () => {
  const rest = Array.from({ length: 2000 }, (_, index) => `  c${index}: {<<: *base, ttl: 13h}\n`).join('');
  expect(Object.keys(load(CLEAN.replace('  a:', '  a: &base') + rest).document.credentials)).toHaveLength(2002);
});

test('an accent in a tag reads the same however it was typed', () => {
  const { document } = load(withCredential({ mirror: { tags: { équipe: 'café' } } }).normalize('NFD'));
  expect(document.credentials.deployer.mirror.tags).toEqual({ équipe: 'café' });
});

test('a no-break space in a value stays there', () => {
  const file = parseYamlFile("plain: 10\u00a0km\nquoted: '\u00a0a'\nblock: |\n  \u00a0b:\u00a0c\n");
  expect(file.value).toEqual({ plain: '10\u00a0km', quoted: '\u00a0a', block: '\u00a0b:\u00a0c\n' });
});
