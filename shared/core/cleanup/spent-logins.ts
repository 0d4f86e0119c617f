// A login that is no longer used: its access is ended and seen to be, and then its secret is deleted.
import { isSameJson } from '../../lib/hash.ts';
import { Pending, reasonOf } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName } from '../../model/names.ts';
import { loadInventory } from '../members/inventory.ts';
import { isLoginSecret } from '../members/login-secret.ts';
import { changeEntry } from '../members/membership.ts';
import { lookAgainAt } from '../members/refresh.ts';
import { isExternal } from '../members/registrations.ts';
import { type Attempt, progressAfter, tryStep } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { currentOf, forgetLogin, memberAt } from '../store/entry.ts';
import type { Member, SpentLogin } from '../store/membership-record.ts';
import { anchorsOf } from './end-access.ts';
import { AccessEnding, NOT_SHOWN } from './end-logins.ts';
import { requireTime } from './release.ts';

/** What other tools wrote, they may want back, so that gets a recovery window. */
async function deleteSecret(
  pass: PassReader,
  { removal }: Member,
  { secret, arn, version, at }: SpentLogin,
): Promise<void> {
  const { deps, settings } = pass;
  if (isLoginSecret(deps.deployment, secret)) return deps.secrets.destroy(arn ?? secret);
  if (!secret.startsWith(clusterSecretName(deps.deployment.name, ''))) return;
  const settled = pass.now() - settings.settle;
  const head = await deps.secrets.describe(secret);
  const entry = (await loadInventory(deps)).seats.get(pass.name)?.entry;
  const holds = ({ login }: Pick<Member, 'login'>): boolean => login?.secret === secret;
  if (!entry || (isExternal(entry) && holds(currentOf(entry)))) return;
  if ([...entry.members, entry.adding ?? {}].some(holds)) throw new Pending(`waiting until nothing uses ${secret}`);
  requireTime(pass);
  // Until then, a read may show an earlier secret of this name, or none.
  const isShown = at <= settled || (arn === undefined ? head?.deleted === false : head?.arn === arn);
  // An add that failed may never have written it, and another tool may have since. A removal takes that too.
  const isAnothers =
    !removal &&
    arn === undefined &&
    version !== undefined &&
    head?.currentVersion !== version &&
    !head?.tags[MARK.revision];
  if (isAnothers && at <= settled) return;
  if (isShown && !isAnothers) return head?.deleted === false ? deps.secrets.remove(head.arn) : undefined;
  if (arn === undefined) throw new Pending(NOT_SHOWN);
  await deps.secrets.remove(arn).catch((error: unknown) => {
    throw new Pending(`${NOT_SHOWN}: ${reasonOf(error)}`);
  });
}

/** Whether the member's own access has revoked all that came before its present token. */
async function hasOneToken({ context, state, markedName }: PassReader): Promise<boolean> {
  const current = state.slots.get(ACCESS_CREDENTIAL)?.current;
  const anchors = await anchorsOf(context.kube, context.deployment).catch(() => undefined);
  return (
    anchors?.every(({ cluster, generation }) => cluster !== markedName || generation === current?.generation) === true
  );
}

/** Gives the member as it then is. `reached`: the pass has got in with the member's present login. */
export async function endSpentLogins(pass: PassWriter, member: Member, reached: boolean): Promise<Member> {
  const { deps, state, seat } = pass;
  const before = state.record?.ending;
  // An add that is under way may need the role.
  const spent = seat.entry.adding?.target === member.key ? [] : (member.spent ?? []);
  const outlived = member.login?.own && spent.some(({ own }) => own) && !(reached && (await hasOneToken(pass)));
  const due = spent.filter(({ own }) => !(own && outlived));
  if (due.length === 0) {
    if (before) state.update({ ending: undefined });
    // An add that lost has itself ended the login that this record follows.
    const { removal, mirror = '' } = state.slots.get(ACCESS_CREDENTIAL) ?? {};
    if (!member.login?.own && !member.spent && (removal ?? isLoginSecret(deps.deployment, mirror)))
      state.slots.delete(ACCESS_CREDENTIAL);
    return member;
  }
  // Beside a login of ours that is in use, their tokens are earlier generations like any other.
  // Safeguard: removal ends our own access.
  const own = member.login?.own ? [] : due.filter((login) => login.own);
  const [ending, attempt, deleted]: [AccessEnding, Attempt, SpentLogin[]] = [
    new AccessEnding(pass, member, own),
    {},
    [],
  ];
  const ended = own.length === 0 || (await tryStep(pass, attempt, () => ending.run()));
  for (const login of due.filter((each) => ended || !own.includes(each)))
    if (ending.unseen.has(login) || (await tryStep(pass, attempt, () => deleteSecret(pass, member, login))))
      deleted.push(login);
  const remarks = [...ending.remarks].filter((text) => !member.leftBehind?.includes(text));
  const after =
    deleted.length + remarks.length === 0
      ? member
      : await changeEntry(deps, seat.entry.name, (entry) => {
          const latest = memberAt(entry, member.key);
          if (!latest) return member;
          if (remarks.length > 0) latest.leftBehind = [...new Set([...(latest.leftBehind ?? []), ...remarks])];
          for (const login of deleted.filter((each) => latest.spent?.some((other) => isSameJson(other, each)))) {
            if (!isLoginSecret(deps.deployment, login.secret)) entry.acceptedAt = pass.now();
            forgetLogin(latest, login.secret, pass.now());
          }
          return structuredClone(latest);
        });
  // The secret that a failed add never wrote may be another tool's, which was not read while it was spoken for.
  const isUnwritten = ({ secret, arn, version }: SpentLogin): boolean =>
    arn === undefined && version !== undefined && !isLoginSecret(deps.deployment, secret);
  if (deleted.some(isUnwritten) && !pass.inventory.removalOf(pass.name))
    await lookAgainAt(deps, pass.now() + pass.settings.settle, [seat.entry.name]);
  const progress = progressAfter(pass, before ?? {}, attempt, { credential: ACCESS_CREDENTIAL });
  state.update({ ending: after.spent && { ...state.record?.ending, ...progress } });
  return after;
}
