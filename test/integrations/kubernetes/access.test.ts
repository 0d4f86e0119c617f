import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { loadInventory } from '../../../shared/core/members/inventory.ts';
import { loadState } from '../../../shared/core/members/states.ts';
import { neededPermissions } from '../../../shared/core/wanted/rights.ts';
import { rbac } from '../../../shared/features/rights/rbac.ts';
import { awsArguments, eksLoginOf } from '../../../shared/integrations/eks/command.ts';
import { eksSigner } from '../../../shared/integrations/eks/connector.ts';
import { decodeText } from '../../../shared/lib/text.ts';
import { InputError } from '../../../shared/model/errors.ts';
import { formatKubeconfig, parseKubeconfig, storedLogin } from '../../../shared/model/formats/kubeconfig.ts';
import { permission, SECRET } from '../../../shared/model/kube.ts';
import { beyond, inRbacTerms, rightsOf } from '../../../shared/model/rights.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { everyKind } from '../../support/every-kind.ts';
import { kubeconfigOf } from '../../support/kubeconfigs.ts';
import { deployer, inMemory } from '../../support/memory.ts';

const SEEDED = { seed: 4, numRuns: 300 };
const server = 'https://api.invalid';
const roleArn = 'arn:aws:iam::111122223333:role/a=b';

describe('rights', () => {
  test('the fixed role covers what every kind can need', async () => {
    const config = everyKind((use) => use);
    // Its namespace is fixed, so a test of its own tries it under the least rights.
    config.credentials.nodes = { clusters: ['hub'], bootstrapToken: {} };
    const { deps } = await inMemory(config, { names: ['hub'] });
    const fleet = await loadInventory(deps);
    const { credentials, deliveries, finders } = fleet.config;
    const used = [
      ...[...credentials.values()].map(({ source }) => source.kind),
      ...deliveries.map(({ section }) => section),
      ...finders.map(({ finder }) => finder.kind),
    ];
    const offered = [...kinds.sources.filter(({ foundOnly }) => !foundOnly), ...kinds.deliveries, ...kinds.finders].map(
      (each) => each.kind ?? each.section,
    );
    // These work in AWS alone. A new kind belongs in `everyKind`.
    expect(offered.filter((kind) => !used.includes(kind))).toEqual(['ecrLogin', 'secretsManager', 'eks']);

    const needed = neededPermissions(deps, fleet, 'hub', await loadState(deps, 'hub'));
    const own = kinds.access.permissions({}, deps.deployment);
    expect(beyond(rightsOf(kinds.rights), inRbacTerms(rightsOf([...needed, ...own])))).toEqual([]);
  });

  test('a right that a wider one includes is left out, and no other', () => {
    const rights = rightsOf([
      permission(SECRET, ['get', 'patch'], { namespace: 'a', resourceNames: ['x'] }),
      permission(SECRET, ['get', 'list'], { namespace: 'a' }),
      permission(SECRET, ['list']),
      permission(SECRET, ['get'], { namespace: 'b', resourceNames: ['x'] }),
    ]);
    expect(rights.map(({ verb, namespace = '*', name = '*' }) => `${verb} ${namespace}/${name}`)).toEqual([
      'list */*',
      'get a/*',
      'patch a/x',
      'get b/x',
    ]);
  });

  test('a cluster still to be added gets those that its labels would attract', async () => {
    const { deps } = await inMemory({ credentials: { deployer: deployer({ clusters: 'env=prod' }) } });
    const inDefault = async (labels) =>
      (await rbac(deps, { cluster: 'new', minimal: true, labels })).manifests
        .filter(({ metadata }) => metadata.name.endsWith(':default'))
        .map(({ kind }) => kind);
    expect([await inDefault({ env: 'prod' }), await inDefault({})]).toEqual([['ClusterRole'], []]);
    await expect(rbac(deps, { cluster: 'a', labels: { env: 'prod' } })).rejects.toThrow(/labels of its own/);
  });
});

describe('EKS commands', () => {
  const read = (line, env = {}, address = server) => {
    const [command, ...args] = line.split(' ');
    return eksLoginOf({ command, args, env }, address);
  };
  const logins = fc.record({
    name: fc.stringMatching(/^[A-Za-z0-9][\w-]{0,20}$/),
    region: fc.constantFrom('eu-west-1', 'us-gov-east-1', undefined),
    roleArn: fc.constantFrom(roleArn, undefined),
  });

  test.each([
    ['aws --region eu-west-1 eks get-token --cluster-name prod --output json', { region: 'eu-west-1' }],
    [`/usr/local/bin/aws eks get-token --cluster-id prod --role ${roleArn}`, { roleArn }],
    [`C:\\bin\\aws-iam-authenticator.exe token -i prod -r ${roleArn}`, { roleArn }],
    [`argocd-k8s-auth aws --cluster-name prod --role-arn=${roleArn}`, { roleArn }],
  ])('%s', (line, rest) => expect(read(line)).toEqual({ name: 'prod', ...rest }));

  test('the region comes from the arguments, the variables or the address, in that order', () => {
    const line = 'aws eks get-token --cluster-name prod';
    const address = 'https://0123ABCD.gr7.ap-south-1.eks.amazonaws.com';
    const env = { AWS_REGION: 'us-west-2', AWS_PROFILE: 'ops' };
    const given = [read(`${line} --region eu-west-1`, env, address), read(line, env, address), read(line, {}, address)];
    expect(given.map(({ region }) => region)).toEqual(['eu-west-1', 'us-west-2', 'ap-south-1']);
  });

  test('what would change who signs is refused, without quoting a value', () => {
    const line = 'aws eks get-token --cluster-name prod';
    expect(() => read(`${line} --endpoint-url=hunter2`)).toThrow(/has the option --endpoint-url, which/);
    expect(() => read(line, { AWS_SECRET_ACCESS_KEY: 'hunter2' })).toThrow(
      /has the variable AWS_SECRET_ACCESS_KEY, which/,
    );
    expect(() => read('aws eks get-token')).toThrow(/name is missing/);
    expect(['aws s3 ls', `sh -c ${line}`, 'constructor'].map((other) => read(other))).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  test('options may come in any order, with or without "="', () => {
    const spellings = logins.chain((login) => {
      const options = [
        ['--cluster-name', login.name],
        ['--region', login.region],
        ['--role-arn', login.roleArn],
        ['--output', 'json'],
      ].filter(([, value]) => value);
      const joined = fc.array(fc.boolean(), { minLength: 5, maxLength: 5 });
      return fc.tuple(
        fc.constant(login),
        fc.shuffledSubarray([...options, ['eks', 'get-token']], { minLength: options.length + 1 }),
        joined,
      );
    });
    const property = fc.property(spellings, ([login, parts, joined]) => {
      const args = parts.flatMap((part, index) => (joined[index] && part[0] !== 'eks' ? part.join('=') : part));
      expect(eksLoginOf({ command: 'aws', args, env: {} }, server)).toEqual(login);
    });
    fc.assert(property, SEEDED);
  });

  test('a login survives being stored', () => {
    const property = fc.property(logins, (eks) => {
      const stored = formatKubeconfig('a', { endpoint: { server }, signer: eksSigner(eks) });
      const { signer, ...rest } = storedLogin(stored, kinds.logins.plugins);
      expect(rest).toEqual({ endpoint: { server } });
      expect(eksLoginOf({ ...signer.exec, env: {} }, server)).toEqual(eks);
      expect(signer.roleArn).toBe(eks.roleArn);
    });
    fc.assert(property, SEEDED);
  });

  test('any other argument gives a valid login, none, or an InputError', () => {
    const stray = fc.oneof(
      fc.string(),
      fc.constantFrom('--region', '--role', '--cluster-name=', '--', '-', '__proto__'),
    );
    const property = fc.property(logins, fc.array(stray, { maxLength: 3 }), fc.nat(8), (login, strays, place) => {
      let result;
      try {
        result = eksLoginOf(
          { command: 'aws', args: awsArguments(login).toSpliced(place, 0, ...strays), env: {} },
          server,
        );
      } catch (error) {
        return error instanceof InputError;
      }
      return !result || (/^[\w-]+$/.test(result.name) && [login.region, undefined].includes(result.region));
    });
    fc.assert(property, SEEDED);
  });
});

describe('a kubeconfig as people save it', () => {
  const clean = `apiVersion: v1
kind: Config
current-context: prod
clusters:
- name: prod
  cluster:
    server: ${server}
    certificate-authority-data: UEVNIHRleHQ=
contexts:
- name: prod
  context: {cluster: prod, user: prod}
users:
- name: prod
  user:
    token: abc
`;
  const utf16 = Buffer.from(`\ufeff${clean.replaceAll('\n', '\r\n')}`, 'utf16le');

  test.each(
    Object.entries({
      clean,
      CRLF: clean.replaceAll('\n', '\r\n'),
      BOM: `\ufeff${clean}`,
      'UTF-16': utf16,
      'UTF-16, big-endian': Buffer.from(utf16).swap16(),
      comments: `# ours\n${clean.replaceAll('\n', ' # note\n')}`,
      'leading ---': `---\n${clean}`,
      'trailing ---': `${clean}---\n`,
      'an empty document first': `---\n# Source: chart\n---\n${clean}...\n`,
      anchors: `base: &base {server: "${server}"}\n${clean.replace(`server: ${server}`, '<<: *base')}`,
      'empty sections': `${clean}    exec: null\n    as-user-extra: {}\n    username: ""\n- name: none\n  user:\npreferences:\n`,
      'a name like a number': clean.replaceAll('prod', '1.30').replace('context: 1.30', 'context: "1.30"'),
      'no current context': clean.replace('current-context: prod', 'current-context: ""'),
      'folded base64': clean.replace('UEVNIHRleHQ=', '|\n      UEVNIH\n      RleHQ='),
      'a token in a block': clean.replace('abc', '|\n      abc'),
      'a flag that is off': clean.replace('    server', '    insecure-skip-tls-verify: False\n    server'),
      JSON: kubeconfigOf({ server, 'certificate-authority-data': 'UEVNIHRleHQ=' }, { token: 'abc' }),
    }),
  )('reads the same: %s', (_name, saved) => {
    expect(parseKubeconfig(decodeText(Buffer.from(saved)))).toEqual({
      endpoint: { server, caCert: 'PEM text' },
      token: 'abc',
    });
  });

  test.each([
    ['', /no contexts/],
    [`${clean}---\n${clean}`, /several YAML documents/],
    [clean.replace('abc', '"abc def"'), /one line/],
    [clean.replace('https', 'http'), /plain https/],
    [clean.replace('abc', 'REDACTED'), /--raw/],
    [clean.replace('UEVNIHRleHQ=', 'DATA+OMITTED'), /--raw/],
    [`${clean}    as: root\n`, /impersonate/],
    [`${clean}    exec: {command: aws, args: [eks, get-token, --cluster-name, a]}\n`, /runs a program/],
  ])('is refused with its cause (%#)', (saved, cause) => expect(() => parseKubeconfig(saved)).toThrow(cause));
});
