import { expect, test } from '@jest/globals';
import { runProgram, scratchFolder } from '../../lab/servers/process.ts';
import { describeLab } from '../support/lab.ts';

const ON_EITHER_STAGE = [
  /Its rights are minimal[^]*\+ create serviceaccounts\/token "deployer" in default/,
  /edge +deployer +publish/,
  /deployer +capped +ready/,
  /knows it as system:serviceaccount:default:deployer/,
  /edge +deployer +fail +the ClusterRole "edti" does not exist\. Did you mean "edit"\?/,
  /of which 2 would fail/,
  /the old token gets 401/,
  /Removed the slot reporter in hub/,
  /revoked +\w+ +it was replaced/,
];

function expectWholeTour({ code, stdout, stderr }) {
  expect(code === 0 || stderr).toBe(true);
  for (const line of ON_EITHER_STAGE) expect(stdout).toMatch(line);
  expect(stdout).not.toMatch(/eyJ[\w-]+\./);
}

test('with no installer, the tour runs in memory, and says so and what to install', async () => {
  const empty = scratchFolder();
  const env = { PATH: empty.path, XDG_CACHE_HOME: empty.path };
  const tour = await runProgram(process.execPath, ['--import', 'tsx', 'lab/tour.ts'], { env }).finally(empty.remove);
  expectWholeTour(tour);
  expect(tour.stdout).toMatch(/IN MEMORY.*\n.*micromamba/);
});

describeLab('npm start', () => {
  test('tours real servers with kubectl', async () => {
    const tour = await runProgram('npm', ['start'], { env: process.env });
    expectWholeTour(tour);
    expect(tour.stdout).not.toContain('IN MEMORY');
    expect(tour.stdout).toMatch(/create deployments\n +yes\n[^]*kube-system\n +no\n/);
  }, 300_000);
});
