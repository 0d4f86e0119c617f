import { beforeAll, beforeEach, expect, test } from '@jest/globals';
import { installCrds } from '../../lab/crds.ts';
import { CAPI_CLUSTER } from '../../shared/integrations/cluster-api/finder.ts';
import { Refused, Unreachable } from '../../shared/model/errors.ts';
import { SECRET, SERVICE_ACCOUNT, TOKEN_REVIEW } from '../../shared/model/kube.ts';
import { gateway } from '../support/fronts.ts';
import { deployment, describeLab } from '../support/lab.ts';

import { kubeContract } from './contracts/kube.ts';

const status = (code) => ({ name: 'Refused', status: code });

kubeContract.inLab();

describeLab('a cluster behind a proxy', () => {
  let kube, direct, namespace, intercept;
  beforeAll(async () => {
    const wheel = await deployment();
    const { hub } = wheel.clusters;
    const { server, caCert } = await gateway(hub, (call, forward) => intercept(call) || forward(call));
    kube = await wheel.deps.dial({ ...hub.login, endpoint: { server, caCert } }, new AbortController().signal);
    [direct, namespace] = [hub.kube, wheel.namespace];
    await installCrds(direct, CAPI_CLUSTER);
  });
  beforeEach(() => void (intercept = () => undefined));

  const json = (status, body) => ({ status, body: JSON.stringify(body) });
  const failure = (code, reason, details) => json(code, { kind: 'Status', status: 'Failure', code, reason, details });
  const GO_404 = { status: 404, body: '404 page not found\n' };
  const unknown = { apiVersion: 'nobody.example.com/v1', kind: 'Thing', plural: 'things' };
  const errorOf = (call) => call.then(String, (error) => error);

  test.each([
    ["Go's 404", GO_404],
    ['a 404 with a message', json(404, { message: 'no route' })],
    ['a NotFound about nothing', failure(404, 'NotFound', {})],
    ['a NotFound about another name', failure(404, 'NotFound', { name: 'c-1' })],
    ['a NotFound about another kind', failure(404, 'NotFound', { name: 'x', kind: 'nodes' })],
    ['a login page', { status: 200, body: '<html>Sign in</html>' }],
    ['an empty 204', { status: 204 }],
    ['a Success about nothing', json(200, { kind: 'Status', status: 'Success' })],
    ['another object', json(200, { kind: 'Secret', metadata: { name: 'y', uid: 'u', resourceVersion: '1' } })],
    ['a list of another kind', json(200, { kind: 'PodList', metadata: {}, items: [] })],
    ['a 401 of its own', json(401, { message: 'Unauthorized' })],
    ['a 409 of its own', { status: 409, body: 'Conflict' }],
  ])('%s is neither gone, deleted, empty nor refused', async (_name, reply) => {
    intercept = ({ path }) => path.includes('/namespaces/') && reply;
    for (const resource of [SECRET, CAPI_CLUSTER]) {
      const ref = { namespace, name: 'x', uid: 'u' };
      const calls = [kube.get(resource, ref), kube.delete(resource, ref), kube.patch(resource, ref, {})];
      for (const error of await Promise.all([...calls, kube.list(resource, { namespace })].map(errorOf))) {
        expect(error).toMatchObject({ message: expect.stringContaining('API server') });
        expect(error).not.toBeInstanceOf(Refused);
      }
    }
  });

  test.each([GO_404, json(200, { status: {} }), json(401, {})])('%j is no answer to a review', async (reply) => {
    intercept = ({ method }) => method === 'POST' && reply;
    const error = await errorOf(kube.ask(TOKEN_REVIEW, { spec: { token: 'x' } }));
    expect([error instanceof Refused, error.message]).toEqual([false, expect.stringContaining('API server')]);
  });

  test.each([
    ['a group', unknown],
    ['a version', { ...CAPI_CLUSTER, apiVersion: 'cluster.x-k8s.io/v9' }],
    ['a resource', { ...CAPI_CLUSTER, plural: 'things' }],
  ])('%s that is not served has no objects, if discovery says so', async (_name, resource) => {
    const ref = { namespace, name: 'x', uid: 'u' };
    expect([await kube.get(resource, ref), await kube.delete(resource, ref)]).toEqual([undefined, undefined]);
    await expect(kube.list(resource)).rejects.toMatchObject(status(404));
    await expect(kube.create(resource, { metadata: ref })).rejects.toMatchObject(status(404));
    intercept = () => GO_404;
    await expect(kube.get(resource, ref)).rejects.toThrow(Unreachable);
    await expect(kube.list(resource)).rejects.toThrow(Unreachable);
  });

  test.each([SECRET, SERVICE_ACCOUNT, CAPI_CLUSTER])(
    "the API server's own answers delete a $kind",
    async (resource) => {
      const { metadata } = await kube.create(resource, { metadata: { namespace, name: 'real' } });
      await kube.delete(resource, metadata);
      await kube.delete(resource, metadata);
      expect(await direct.get(resource, metadata)).toBeUndefined();
    },
  );
});
