import { afterEach, expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { loadStatus } from '../../shared/core/status/load.ts';
import { submitRequests } from '../../shared/core/store/requests.ts';
import { loadHead, swapHead } from '../../shared/features/notices/store.ts';
import { submitJob } from '../../shared/features/remote/jobs.ts';
import { loadTrials } from '../../shared/features/selftest/store.ts';
import { trialJob } from '../../shared/features/selftest/trial.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { startChatHook } from '../support/chat-hook.ts';
import { startServe } from '../support/hooks.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

describeLab('under serve', () => {
  let serving, hook;
  afterEach(async () => {
    await Promise.all([serving?.stop('SIGKILL'), hook?.close()]);
    serving = hook = undefined;
  });

  test('selftest passes with the rights of `clusters add`, names a broken link, and is swept up if serve is killed', async () => {
    const wheel = await deployment();
    const { kube, kubeconfigFile } = wheel.clusters.hub;
    expect(await wheel.cli(['clusters', 'add', 'hub', '--kubeconfig', kubeconfigFile])).toMatchObject({ code: 0 });
    const { namespace } = accessAccount(wheel.deps.deployment);
    const made = async () => [
      ...[...(await kube.list(SECRET, { namespace })), ...(await kube.list(SERVICE_ACCOUNT, { namespace }))]
        .filter(({ metadata }) => JSON.stringify(metadata).includes('selftest'))
        .map(({ metadata }) => metadata.name),
      ...(await wheel.deps.secrets.list({ prefix: `${wheel.name}/selftest/` })).map(({ name }) => name),
    ];
    serving = await startServe(wheel);

    const passed = await wheel.cli(['selftest']);
    expect(passed).toMatchObject({ code: 0, stdout: expect.stringContaining('Passed. 9 links proved, 5 skipped.') });
    expect(passed.stdout).toMatch(/^revocation +passed +the first token was refused/m);
    expect([await made(), await loadTrials(wheel.deps)]).toEqual([[], []]);

    const failed = await wheel.cli(['selftest', '--namespace', 'nowhere']);
    expect(failed).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^token: hub: the namespace nowhere does not exist[^]*Failed: token\./m),
    });

    const context = { deps: wheel.deps, actor: 'test' };
    await submitJob(context, trialJob, { place: { cluster: 'hub', namespace }, events: false });
    await eventually(async () => (await made()).length >= 3, { interval: 100 });
    await serving.stop('SIGKILL');
    expect(await made()).not.toEqual([]);
    await sweep(wheel.context);
    expect(await made()).toEqual([]);
  });

  test('an outage of 30 clusters is one notice and its end one more, across clean restarts', async () => {
    const wheel = await deployment();
    const door = await wheel.clusters.edge.proxy();
    const [kubeconfigSecret, secret] = [`${wheel.name}/shared/edge`, `${wheel.name}/chat`];
    await wheel.deps.secrets.create({
      name: kubeconfigSecret,
      text: door.kubeconfig,
      versionId: randomUUID(),
      tags: {},
    });
    hook = await startChatHook(wheel, secret);
    const names = Array.from({ length: 30 }, (_, index) => `shop-${index + 1}`);
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    let printed = '';
    const restart = async () => {
      if (serving) expect(await serving.stop()).toBe(0);
      printed += serving?.output.stderr ?? '';
      serving = await startServe({ env: { ...wheel.env, ...hook.env } });
    };
    const allAre = async (wanted) => {
      const states = async () => (await loadStatus(wheel.deps)).clusters.filter(({ state }) => state === wanted);
      await eventually(async () => (await states()).length === 30, { interval: 1000, timeout: 120_000 });
    };

    await door.set('refuse');
    await wheel.configure({
      settings: { resync: '1h' },
      clusters: Object.fromEntries(names.map((name) => [name, { kubeconfigSecret }])),
      credentials: { ci: { clusters: ['shop-1'], serviceAccountToken } },
      notify: [{ secret }],
    });
    await restart();
    await allAre('failing');
    await eventually(() => hook.posts.length > 0);
    await restart();
    // The new worker looks while the outage lasts, and has nothing to add.
    const restartedAt = Date.now();
    await eventually(async () => {
      const head = await loadHead(wheel.deps);
      return head.leasedUntil === undefined && (await swapHead(wheel.deps, head, { nextAt: 0 })) !== undefined;
    });
    await eventually(async () => (await loadHead(wheel.deps)).lookedAt > restartedAt);
    expect(hook.posts).toEqual([
      expect.stringMatching(/\*Failing\*[^]*shop-[^]*refused the connection[^]*Next: +Check that it is up/),
    ]);

    await door.set('open');
    const request = { id: 'resync', at: Date.now(), actor: 'test', reason: 'it is back', action: 'sync' };
    await submitRequests(wheel.deps, new Map(names.map((name) => [name, request])));
    await allAre('ready');
    await restart();
    await eventually(() => hook.posts.length > 1);
    expect(await serving.stop()).toBe(0);
    expect(hook.posts.slice(1)).toEqual([expect.stringMatching(/\*Recovered\* in 30 clusters[^]*credential ci/)]);
    expect(printed + serving.output.stderr).toContain('a notice was posted');
    expect(printed + serving.output.stderr).not.toContain(hook.path);
  });
});
