// Promise 14: what is minted by hand with a confined login is bound to an anchor, and dies in an emergency.
import { POLICY_BINDING } from '../../shared/model/grant.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ANCHOR_TYPE, ownerLabels } from '../../shared/model/marks.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { Violation } from './checker/facts.ts';
import { loginOf } from './checker/roster.ts';
import type { Stage } from './stage.ts';

export class Thief {
  private readonly loot: { cluster: string; at: number; works: () => boolean }[] = [];
  private readonly stage: Stage;

  constructor(stage: Stage) {
    this.stage = stage;
  }

  async steal(cluster: string): Promise<void> {
    const { deployment, hosts, watch, scheduler } = this.stage;
    const { host = '', token = '' } = loginOf(watch.facts.ground, cluster) ?? {};
    const twin = hosts.get(host);
    if (
      !twin?.userOf(token)?.startsWith('system:serviceaccount:') ||
      twin.down ||
      !twin.objects.peekAll(POLICY_BINDING).length
    )
      return;
    const [kube, account] = [twin.kube(token), accessAccount(deployment)];
    const mint = (boundObjectRef?: object): Promise<string | undefined> =>
      kube
        .ask(
          SERVICE_ACCOUNT,
          { spec: { expirationSeconds: 8 * 3600, boundObjectRef } },
          { ...account, subresource: 'token' },
        )
        .then(
          (reply) => (reply as { status: { token: string } }).status.token,
          () => undefined,
        );
    if (await mint())
      return scheduler.halt(new Violation('14: a confined login minted a token with no anchor', cluster));
    const metadata = {
      namespace: account.namespace,
      name: `tokenwheel-${this.stage.newId()}`,
      labels: ownerLabels(deployment),
    };
    const anchor = await kube.create(SECRET, { metadata, type: ANCHOR_TYPE }).catch(() => undefined);
    const minted =
      anchor && (await mint({ apiVersion: 'v1', kind: SECRET.kind, name: metadata.name, uid: anchor.metadata.uid }));
    if (minted) this.loot.push({ cluster, at: this.stage.now(), works: () => twin.userOf(minted) !== undefined });
  }

  /** An emergency that began at this time has said that it is done. */
  requireDisarmed(since: number): void {
    const alive = this.loot.find(({ at, works }) => at < since && works());
    if (alive) throw new Violation('14: a token that was minted by hand outlived an emergency', alive.cluster);
  }
}
