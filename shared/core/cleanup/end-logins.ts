// Ending the access of a member that no longer has a login of ours in use, and seeing that it has ended.
import pMap, { pMapSkip } from 'p-map';
import type { Cluster, StoredLogin } from '../../model/cluster.ts';
import { isRefused, NoWayIn, PassLost, Pending, reasonOf, Throttled } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { SELF_REVIEW } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { accessRoleName } from '../../model/access.ts';
import type { Connection } from '../../ports/connector.ts';
import { accessInUse } from '../members/access-in-use.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { withBundle } from '../members/bundle.ts';
import { isLoginSecret, noteEnding } from '../members/login-secret.ts';
import { connectWith, loginAt } from '../members/reach.ts';
import { ABANDON_AFTER } from '../pass/reachability.ts';
import type { PassWriter } from '../pass/roles.ts';
import { noteConfirmed } from '../slots/refusal.ts';
import { AWAITING_REFUSAL, giveUp } from '../slots/revoke-generation.ts';
import { isClosed } from '../store/entry.ts';
import type { Member, SpentLogin } from '../store/membership-record.ts';
import type { SlotRecord } from '../store/records.ts';
import { type Known, liveGenerations, newSlotRecord, withRevocations } from '../store/slot-record.ts';
import { parseVersionId, versionIdOf } from '../store/version.ts';
import { type AccessInUse, tearDownAccess } from './end-access.ts';
import { requireTime } from './release.ts';

export const NOT_SHOWN = 'waiting for Secrets Manager to show its login';

const REMARKS = {
  removed: undefined,
  external: 'its roles were applied by someone else. Delete what `tokenwheel rbac` printed.',
  shared: 'the access account stays, since another name in the fleet leads here too',
};

async function isLetIn({ kube }: Connection): Promise<boolean> {
  return kube.ask(SELF_REVIEW, {}).then(
    () => true,
    (error: unknown) => {
      if (isRefused(error, 401)) return false;
      throw error;
    },
  );
}

/** A member's spent logins of ours, in one pass. The record of its own access says which tokens may work. */
export class AccessEnding {
  /** What stays in the cluster, for the command that removes it. */
  readonly remarks = new Set<string>();
  /** Those whose secret was never seen. One that a frozen add has only just made is all that can end its token, so it is left for the sweep. */
  readonly unseen = new Set<SpentLogin>();
  private readonly pass: PassWriter;
  private readonly logins: readonly SpentLogin[];
  /** The identity that the member is now reached with may be a token of ours too. */
  private readonly given: string | undefined;
  private readonly why: { actor: string; reason: string };

  constructor(pass: PassWriter, member: Member, logins: readonly SpentLogin[]) {
    const { actor = SCHEDULE_ACTOR, reason = 'the cluster is no longer reached with it' } = member.removal ?? {};
    this.pass = pass;
    this.logins = logins;
    // A cluster that is out of the fleet is reached as it last was, which may be with one of these very logins.
    const isSpent = logins.some(
      ({ secret }) => isLoginSecret(pass.deps.deployment, secret) && secret === pass.cluster?.access.secret,
    );
    this.given = isClosed(member) || isSpent ? undefined : pass.connection?.generation;
    this.why = { actor, reason };
  }

  private get record(): SlotRecord | undefined {
    return this.pass.state.slots.get(ACCESS_CREDENTIAL);
  }

  private get values(): Known[] {
    return this.record ? liveGenerations(this.record, this.pass.now()) : [];
  }

  /** Returns once history says what became of each token. */
  async run(): Promise<void> {
    const { pass, record, why } = this;
    const at = Math.min(...this.logins.map((login) => login.at));
    if (record && !record.removal)
      pass.state.slots.set(ACCESS_CREDENTIAL, {
        ...record,
        unwantedSince: record.unwantedSince ?? at,
        removal: { ...why, at },
      });
    try {
      await this.end();
    } catch (error) {
      const waits =
        error instanceof Pending || error instanceof Throttled || error instanceof PassLost || pass.signal.aborted;
      const { retiredAt = Infinity, record: cluster } = pass.state;
      const since = Math.min(at, Math.max(retiredAt, cluster?.failure?.since ?? Infinity));
      const overdue = pass.now() - since > ABANDON_AFTER && 'its cluster has been out of reach for seven days';
      const cause = pass.inventory.removalOf(pass.name)?.abandon ? '--abandon was given' : overdue;
      if (waits || !cause) throw error;
      // The record tells what became of a login's first token only if it has followed that login.
      const firsts = this.logins
        .flatMap(({ secret, version }) => {
          const first = parseVersionId(version);
          return first && (secret !== record?.mirror || first.number > (record.current?.number ?? 0)) ? first : [];
        })
        .filter(({ generation }) => !this.values.some((value) => value.generation === generation));
      giveUp(pass, ACCESS_CREDENTIAL, [...this.values, ...firsts], {
        action: 'abandoned',
        actor: why.actor,
        reason: `${cause}: ${reasonOf(error)}`,
      });
      this.remarks.add(
        `abandoned, so what tokenwheel made there stays until it expires or is deleted: ${reasonOf(error)}`,
      );
    }
    await pass.saveHistory();
    pass.state.slots.delete(ACCESS_CREDENTIAL);
    await pass.state.commit();
  }

  private async inUse(others: readonly string[] = []): Promise<AccessInUse> {
    const used = await accessInUse(this.pass.deps, this.pass.markedName, others);
    if (this.given !== undefined) used.generations.add(this.given);
    return used;
  }

  /** Every version of a login's secret whose token may work. */
  private async tokensIn(login: SpentLogin): Promise<StoredLogin[]> {
    const { deps, inventory, cluster, seat, state, name, settings } = this.pass;
    const known: Cluster = cluster ??
      seat.member.cluster ??
      state.record?.cluster ?? { name, labels: seat.entry.labels, origin: 'registered', access: {} };
    const settled = this.pass.now() - settings.settle;
    const { current, mirror } = this.record ?? {};
    const renewals =
      mirror === login.secret
        ? this.values.flatMap(({ number, generation }) =>
            number === undefined ? [] : versionIdOf({ number, generation }),
          )
        : [];
    const found = await Promise.all(
      [...new Set([...renewals, login.version])].map((version) =>
        loginAt(deps, inventory, known, { id: login.arn ?? login.secret, version }),
      ),
    );
    const tokens = found.flatMap((token) => (token ? withBundle(token, state.record?.bundle) : []));
    // With no ARN on record, its add may have made the secret at any time until it was called off.
    const writtenAt =
      mirror === login.secret && current ? current.seenAt : login.arn === undefined ? login.at : login.since;
    if (tokens.length < found.length && writtenAt > settled) throw new Pending(NOT_SHOWN);
    if (tokens.length === 0 && renewals.length > 0)
      throw new NoWayIn(`its login ${login.secret} has been deleted, so its token cannot be revoked`);
    if (tokens.length === 0 && login.arn === undefined) this.unseen.add(login);
    return tokens;
  }

  private async end(): Promise<void> {
    const { pass, logins, why } = this;
    const tokens = (await Promise.all(logins.map((login) => this.tokensIn(login)))).flat();
    const [used, all] = await Promise.all([
      this.inUse(),
      Promise.all(tokens.map((token) => connectWith(pass.deps, token, pass.signal))),
    ]);
    // A secret whose version is not on record may by now hold someone's login to another cluster.
    const { record: here } = pass.state;
    const isOurs = ({ generation, endpoint }: Connection): boolean =>
      generation !== undefined || here?.server === undefined || isSameAddress(here, addressOf(endpoint));
    const spent = all.filter((each) => isOurs(each) && !used.generations.has(each.generation ?? ''));
    const working = await pMap(spent, async (connection) => ((await isLetIn(connection)) ? connection : pMapSkip));
    const begun = pass.state.record?.ending?.removal !== undefined;
    const role = `If the ClusterRole ${accessRoleName(pass.deps.deployment)} is still there, delete it.`;
    if (working[0]) await this.takeDown(working[0], working, begun);
    else if (tokens.length === 0 && logins.some(({ arn }) => arn === undefined))
      this.remark(`a \`clusters add\` was cut off before it stored its token, which nobody has. ${role}`);
    else if (spent.length > 0 && !begun && logins.some(({ arn }) => arn !== undefined))
      this.remark(`it no longer lets tokenwheel in. ${role}`);
    // A token that we did not mint goes on working.
    for (const connection of working)
      if (connection.generation !== undefined && (await isLetIn(connection))) throw new Pending(AWAITING_REFUSAL);
    for (const { generation, jti } of this.values) {
      const about = { credential: ACCESS_CREDENTIAL, generation, jti, actor: why.actor };
      if (generation === this.given)
        pass.note({ ...about, action: 'kept', reason: 'the cluster is registered with it, and nothing renews it' });
      if (used.generations.has(generation)) continue;
      if (begun || working.length > 0) pass.note({ ...about, action: 'revoked', reason: why.reason });
      noteConfirmed(
        pass,
        ACCESS_CREDENTIAL,
        about,
        spent.some((connection) => connection.generation === generation),
      );
    }
  }

  private remark(reason: string): void {
    this.remarks.add(reason);
    this.pass.note({ actor: this.why.actor, action: 'abandoned', reason });
  }

  private async takeDown(
    { kube, generation: using }: Connection,
    working: readonly Connection[],
    begun: boolean,
  ): Promise<void> {
    const { pass, why, values } = this;
    const { deps, state } = pass;
    const at = pass.now();
    const unrecorded = working.flatMap(({ generation, jti, expiresAt }) =>
      generation === undefined || values.some((value) => value.generation === generation)
        ? []
        : { generation, jti, expiresAt, ...why, at },
    );
    const origins = [{ kind: deps.kinds.access.kind, spec: {} }];
    const record = this.record ?? { ...newSlotRecord('', at), origins, unwantedSince: at, removal: { ...why, at } };
    state.slots.set(ACCESS_CREDENTIAL, withRevocations(record, unrecorded));
    state.update({ ending: { ...state.record?.ending, removal: why } });
    await Promise.all([state.commit(), noteEnding(deps, pass.seat.entry, this.logins)]);
    requireTime(pass);
    const ending = { name: pass.markedName, using, generations: this.values.map(({ generation }) => generation) };
    const outcome = await tearDownAccess(kube, deps.deployment, ending, (others) => this.inUse(others)).catch(
      (error: unknown) => {
        // The role goes first, and the account that it was bound to a moment later. A 409 is an add's doing.
        if (!isRefused(error, 401, 409) && !(begun && isRefused(error, 403))) throw error;
      },
    );
    const remark = outcome && REMARKS[outcome];
    if (remark) this.remarks.add(remark);
  }
}
