import { expect, test } from '@jest/globals';
import { clusterNamesOf } from '../../shared/features/clusters/context-names.ts';
import { matchesGlob } from '../../shared/lib/glob.ts';

const eks = (region, account) => `arn:aws:eks:${region}:${account.repeat(12)}:cluster/web`;

test.each([
  [
    ['ann@web.eu-west-1.eksctl.io', 'gke_demo_us-east1-b_shop', 'data-admin', 'kubernetes-admin@lab'],
    ['web', 'shop', 'data', 'lab'],
  ],
  [
    [eks('eu-west-1', '1'), eks('us-east-1', '1')],
    ['web.eu-west-1', 'web.us-east-1'],
  ],
  [
    [eks('eu-west-1', '1'), eks('eu-west-1', '2')],
    ['web.111111111111', 'web.222222222222'],
  ],
  [
    ['data', 'data-admin'],
    ['data', 'data-admin'],
  ],
  [
    ['default/api-ocp:6443/kube:root', '本番'],
    ['default-api-ocp-6443-kube-root', undefined],
  ],
  [
    ['a b', 'a/b'],
    [undefined, undefined],
  ],
])('the contexts %j are named %j', (contexts, names) => {
  expect([...clusterNamesOf(contexts).values()]).toEqual(names);
});

test.each([
  ['*', '', true],
  ['web', 'web-a', false],
  ['web-*', 'web-a', true],
  ['*prod*', 'a-prod-b', true],
  ['a*a', 'a', false],
  ['a*b*c', 'acb', false],
  ['a.c', 'abc', false],
])('%s matches %j: %s', (pattern, text, matches) => {
  expect(matchesGlob(pattern, text)).toBe(matches);
});
