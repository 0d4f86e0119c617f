import { CreateQueueCommand, SQSClient } from '@aws-sdk/client-sqs';
import { beforeAll, expect, test } from '@jest/globals';
import { chmodSync, lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { parse } from 'yaml';
import { permits, trusts } from '../../lab/stack/iam.ts';
import { those } from '../support/iam.ts';
import { awsClientConfig } from '../../lab/servers/aws.ts';
import { BUILT_CLI } from '../../lab/servers/build.ts';
import { installTools } from '../../lab/servers/install.ts';
import { outputOf, runProgram } from '../../lab/servers/process.ts';
import { policy } from '../../shared/features/policy/policy.ts';
import { workOnJob } from '../../shared/features/remote/jobs.ts';
import { jobNameOf } from '../../shared/model/messages/job.ts';
import { openEngineDeps } from '../../shared/wire/engine-deps.ts';
import { jobs } from '../../shared/wire/jobs.ts';
import { accessesOf } from '../../lab/stack/accesses.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

// The examples' own shell steps are run here. GitHub, GitLab and the exchange of an OIDC token are not.

const JQ = { name: 'jq', packages: ['jq=1.7.1'] };
const example = (file) => parse(readFileSync(`examples/pipelines/${file}.yml`, 'utf8'));
const stepOf = (file, name) => Object.values(example(file).jobs)[0].steps.find((step) => step.name?.startsWith(name));

describeLab('the examples for pipelines', () => {
  let wheel, stored, env;
  const write = (path, text) => {
    mkdirSync(dirname(join(wheel.folder, path)), { recursive: true });
    writeFileSync(join(wheel.folder, path), text);
  };
  const program = (path, script) => {
    write(path, `#!/bin/sh\n${script}\n`);
    chmodSync(join(wheel.folder, path), 0o755);
  };
  const shell = (script, more = {}, cwd = wheel.folder) =>
    runProgram('bash', ['--noprofile', '--norc', '-eo', 'pipefail', '-c', script], { cwd, env: { ...env, ...more } });

  beforeAll(async () => {
    wheel = await deployment({ register: ['hub'] });
    const serviceAccountToken = { namespace: wheel.namespace, name: 'deployer', create: true };
    await wheel.configure({ credentials: { deployer: { clusters: '*', serviceAccountToken } } });
    await wheel.run();
    stored = await wheel.mirror('deployer', 'hub');
    // A stand-in for the AWS CLI, which gives the real mirror's text, and for a kubectl that prints all it is given.
    write('mirror.json', JSON.stringify({ ...stored, odd: 'abc%0Ad\r\n  short\n\nlast' }));
    program('bin/aws', `[ "$4" = tokenwheel/credentials/deployer/prod ] && cat "${wheel.folder}/mirror.json"`);
    program(
      'bin/kubectl',
      `cat "$2"; echo; echo "Bearer $(jq -r .token "${wheel.folder}/mirror.json")" >&2; echo applied; exit 3`,
    );
    const PATH = [join(wheel.folder, 'bin'), await installTools(JQ), wheel.env.PATH].join(delimiter);
    env = { ...wheel.env, PATH, RUNNER_TEMP: wheel.folder, TMPDIR: wheel.folder };
  });

  test("`policy` prints JSON that reads the credential's real mirror, and not the cluster's login", async () => {
    const { code, json, stderr } = await wheel.cli([
      'policy',
      'deployer',
      '--cluster',
      'hub',
      '--github',
      'acme/web:production',
    ]);
    expect([code, stderr, Object.keys(json)]).toEqual([
      0,
      expect.stringContaining('limit its deployment branches'),
      ['permissionsPolicy', 'trustPolicy'],
    ]);
    const secrets = await wheel.deps.secrets.list({ prefix: `${wheel.name}/` });
    const action = 'secretsmanager:GetSecretValue';
    const readable = await those(secrets, ({ arn }) => permits(json.permissionsPolicy, { action, resource: arn }));
    expect([secrets.length, readable.map(({ name }) => name)]).toEqual([2, [`${wheel.name}/credentials/deployer/hub`]]);
  });

  test("the two forms of `--gitlab` in GitLab's example each trust just their own subject", async () => {
    const forms = readFileSync('examples/pipelines/gitlab-deploy.yml', 'utf8').matchAll(/--gitlab (\S+)/g);
    const projects = ['project_path:acme/web', 'project_id:1234', 'project_id:12345'];
    const subjects = projects.flatMap((project) =>
      ['main', 'next'].map((ref) => `${project}:ref_type:branch:ref:${ref}`),
    );
    const trusted = [];
    for (const [, form] of forms) {
      const { trustPolicy } = (await wheel.cli(['policy', 'deployer', '--cluster', 'hub', '--gitlab', form])).json;
      trusted.push(await those(subjects, (sub) => trusts(trustPolicy, { issuer: 'gitlab.com', sub })));
    }
    expect(trusted).toEqual([[subjects[0]], [subjects[2]]]);
  });

  test('GitHub: the file works, and each of its lines and the token alone get a mask', async () => {
    const step = stepOf('github-deploy', 'Read the credential');
    const { code, stdout } = await shell(step.run, step.env);
    const file = join(wheel.folder, 'credential');
    expect([code, readFileSync(file, 'utf8'), lstatSync(file).mode & 0o777]).toEqual([0, stored.kubeconfig, 0o600]);
    expect(await wheel.accepts(readFileSync(file, 'utf8'))).toBe(true);
    const commands = stdout.trimEnd().split('\n');
    expect(commands.filter((line) => !line.startsWith('::add-mask::'))).toEqual([]);
    const secrets = [
      stored.token,
      ...stored.kubeconfig
        .trim()
        .split('\n')
        .map((line) => line.trim()),
    ];
    expect(commands).toEqual(expect.arrayContaining(secrets.map((text) => `::add-mask::${text}`)));

    expect((await shell(step.run, { ...step.env, FIELD: 'odd' })).stdout).toBe(
      '::add-mask::abc%250Ad\n::add-mask::short\n::add-mask::last\n',
    );
    for (const typo of [{ FIELD: 'kubeconf' }, { MIRROR: 'absent' }])
      expect((await shell(step.run, { ...step.env, ...typo })).code).not.toBe(0);
  });

  test("GitLab: a command's output has no line of the value and no token, and its exit code stands", async () => {
    const { script, variables } = example('gitlab-deploy').deploy;
    const { code, stdout, stderr } = await shell(script.join('\n'), { ...variables, AWS_ID_TOKEN: 'id-token' });
    const lines = stdout.split('\n').flatMap((line) => line.trim() || []);
    const hidden = stored.kubeconfig
      .trim()
      .split('\n')
      .map(() => '[MASKED]');
    expect([code, stderr, lines]).toEqual([3, '', [...hidden, 'Bearer [MASKED]', 'applied']]);
  });

  test("a pull request's plan takes just its team files, and needs just the rights of `policy --plan`", async () => {
    const { name, namespace } = wheel;
    const cwd = join(wheel.folder, 'repository');
    const git = (...args) =>
      outputOf(
        'git',
        ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false', ...args],
        { cwd },
      );
    const commit = async () => (await git('add', '--all'), git('commit', '--message', 'change'));
    const credential = (credentialName) =>
      JSON.stringify({
        credentials: {
          [credentialName]: { clusters: '*', serviceAccountToken: { namespace, name: credentialName, create: true } },
        },
      });
    const teams = { web: { files: ['teams/web/*.yaml'], clusters: '*', namespaces: [namespace] } };
    write('repository/tokenwheel.yaml', JSON.stringify({ version: 1, teams }));
    write('repository/teams/web/old.yaml', credential('web-old'));
    program('repository/node_modules/.bin/tokenwheel', `exec "${process.execPath}" "${BUILT_CLI}" "$@"`);
    await git('init', '--initial-branch', 'main');
    await commit();
    await git('switch', '--create', 'change');
    await git('rm', 'teams/web/old.yaml');
    write('repository/teams/web/new.yaml', credential('web-new'));
    write('repository/tokenwheel.yaml', JSON.stringify({ version: 1, teams, ...JSON.parse(credential('outside')) }));
    symlinkSync('../../mirror.json', join(cwd, 'teams/link'));
    await commit();
    await git('switch', 'main');
    write('repository/teams/web/later.yaml', credential('web-later'));
    await commit();

    expect(await shell(stepOf('github-plan', 'Take the team files').run, { HEAD_SHA: 'change' }, cwd)).toMatchObject({
      code: 0,
    });
    expect(lstatSync(join(cwd, 'teams/link')).isSymbolicLink()).toBe(false);

    // The worker has another access key, so the calls on record are the job's alone.
    const aws = awsClientConfig(lab().aws, 'LABWORKER');
    await new SQSClient(aws).send(
      new CreateQueueCommand({ QueueName: `${name}.fifo`, Attributes: { FifoQueue: 'true' } }),
    );
    const { deps } = await openEngineDeps({ name, aws });
    const { permissionsPolicy } = await policy(wheel.context, { plan: true });
    // A cluster's secret that the fleet has not seen yet makes the command describe it.
    const login = { text: wheel.clusters.edge.kubeconfig, versionId: 'v'.repeat(32), tags: {} };
    await deps.secrets.create({ name: `${name}/clusters/edge`, ...login });
    const before = (await wheel.awsCalls()).length;
    let outcome;
    const planning = shell(stepOf('github-plan', 'Plan').run, {}, cwd).then((ended) => (outcome = ended));
    await eventually(async () => {
      for (const { key } of await deps.table.due(Date.now()))
        if (jobNameOf(key)) await workOnJob(deps, jobs, key, Date.now() + 120_000);
      return outcome !== undefined;
    });
    expect(await planning).toMatchObject({ code: 0 });
    const comment = readFileSync(join(wheel.folder, 'plan.md'), 'utf8').replaceAll('\\', '');
    expect(['web-new', 'web-later', 'web-old', 'outside'].filter((each) => comment.includes(each))).toEqual([
      'web-new',
      'web-later',
    ]);

    const accesses = (await wheel.awsCalls()).slice(before).flatMap(accessesOf);
    const listed = ({ context = {}, ...access }) => ({
      ...access,
      context: Object.fromEntries(Object.entries(context).map(([key, value]) => [key, [value].flat()])),
    });
    expect(await those(accesses, async (access) => !(await permits(permissionsPolicy, listed(access))))).toEqual([]);
    const granted = permissionsPolicy.Statement.flatMap(({ Action }) => Action).filter(
      (action) => !action.startsWith('kms:'),
    );
    expect(new Set(accesses.map(({ action }) => action))).toEqual(new Set(granted));
  });
});
