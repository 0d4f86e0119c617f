import { expect, test } from '@jest/globals';
import { namingDeployment, namingSlot } from '../../shared/core/status/advice.ts';

test.each([
  ['resume', 'ci', 'prod', 'resume ci --cluster prod'],
  ['resume', 'ecr', '@aws', 'resume ecr'],
  ['revoke ci', 'ci', 'prod@0123abcd', 'revoke ci --cluster prod'],
  ['rotate ci --force', 'ci', 'prod', 'rotate ci --cluster prod --force'],
  ['rotate --revoke-now', 'ci', 'prod', 'rotate ci --cluster prod --revoke-now'],
  ['rotate other', 'ci', 'prod', 'rotate other'],
  ['resume ci --cluster edge', 'ci', 'prod', 'resume ci --cluster edge'],
  ['clusters rotate', '@access', 'prod', 'clusters rotate prod'],
])('`%s`, said of %s in %s, is `%s`', (said, credential, cluster, exact) => {
  expect(namingSlot(`Run \`tokenwheel ${said}\`.`, { credential, cluster })).toBe(`Run \`tokenwheel ${exact}\`.`);
});

test.each([
  ['status', 'shops', undefined, 'status --name shops'],
  ['status', 'tokenwheel', undefined, 'status'],
  ['status', 'tokenwheel', 'shops', 'status --name tokenwheel'],
  ['--name shops status', 'shops', undefined, '--name shops status'],
  ['join-token list', 'shops', undefined, 'join-token list --name shops'],
  ['join URL', 'shops', undefined, 'join URL'],
])('`%s` for the deployment %s, with TOKENWHEEL_NAME %s, is `%s`', (said, deployment, implied, exact) => {
  expect(namingDeployment(`\`tokenwheel ${said}\``, deployment, implied)).toBe(`\`tokenwheel ${exact}\``);
});
