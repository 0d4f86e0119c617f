import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { outputOf } from '../../../lab/servers/process.ts';
import { pause, resume } from '../../../shared/features/credentials/orders.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { SECRET, SELF_REVIEW } from '../../../shared/model/kube.ts';
import { confine } from '../../support/confine.ts';
import { deployment, describeLab, eventually, lab } from '../../support/lab.ts';

describeLab('a bootstrap token, under the least rights', () => {
  test('logs in to the API server, suits kubeadm, and is refused after `rotate --revoke-now`', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { edge } = wheel.clusters;
    const groups = ['system:bootstrappers:workers'];
    await wheel.configure({ credentials: { nodes: { clusters: '*', bootstrapToken: { groups }, ttl: '2h' } } });
    await confine(wheel, 'edge');
    expect((await plan(wheel.deps)).steps).toMatchObject([{ action: 'publish' }]);
    await wheel.run();
    const first = await wheel.mirror('nodes', 'edge');
    const id = first.token.slice(0, 6);
    expect((await edge.kube.as(first.token).ask(SELF_REVIEW, {})).status.userInfo).toMatchObject({
      username: `system:bootstrap:${id}`,
      groups: ['system:bootstrappers', ...groups, 'system:authenticated'],
    });
    expect(await wheel.accepts(first.kubeconfig)).toBe(true);

    const kubeadm = (...args) =>
      outputOf(join(lab().bin, 'kubeadm'), ['token', ...args, '--kubeconfig', edge.kubeconfigFile], { env: {} });
    expect(await kubeadm('list')).toMatch(new RegExp(`${first.token} +1h .* authentication,signing .*${groups[0]}`));
    const command = await kubeadm('create', '--dry-run', '--print-join-command');
    expect(/--discovery-token-ca-cert-hash (\S+)/.exec(command)[1]).toBe(first.caCertHash);

    const { code, json } = await wheel.cli(['rotate', 'nodes', '--revoke-now', '--json']);
    expect([code, json.outcomes]).toMatchObject([0, [{ outcome: 'done' }]]);
    expect(await wheel.accepts(first.token, edge)).toBe(false);
    expect(await edge.kube.get(SECRET, { namespace: 'kube-system', name: `bootstrap-token-${id}` })).toBeUndefined();
    expect(await wheel.accepts((await wheel.mirror('nodes', 'edge')).kubeconfig)).toBe(true);
  });

  test('that died while its slot was paused is replaced by resume', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { edge } = wheel.clusters;
    const credential = 'nodes';
    await wheel.configure({ credentials: { nodes: { clusters: '*', bootstrapToken: {}, ttl: '2h' } } });
    await confine(wheel, 'edge');
    await wheel.run();
    const { token } = await wheel.mirror(credential, 'edge');
    await pause(wheel.context, { credential });
    // Its Secret keeps every mark, so only trying the token shows that it is dead.
    const ref = { namespace: 'kube-system', name: `bootstrap-token-${token.slice(0, 6)}` };
    const { type, data, metadata } = await edge.kube.get(SECRET, ref);
    await edge.kube.delete(SECRET, { ...ref, uid: metadata.uid });
    await edge.kube.create(SECRET, {
      type,
      metadata: { ...ref, labels: metadata.labels, annotations: metadata.annotations },
      data: { ...data, 'token-secret': btoa('0'.repeat(16)) },
    });
    await eventually(async () => expect(await wheel.accepts(token, edge)).toBe(false));
    await sweep(wheel.context);
    await resume(wheel.context, { credential });
    expect(await wheel.accepts((await wheel.mirror(credential, 'edge')).kubeconfig)).toBe(true);
  });
});
