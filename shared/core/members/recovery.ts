// The fleet as Secrets Manager alone tells of it: for a table that has no inventory, and for logins that no entry names.
import pMap from 'p-map';
import { groupBy } from '../../lib/group.ts';
import { digest, isSameJson } from '../../lib/hash.ts';
import type { Cluster } from '../../model/cluster.ts';
import { MINUTE } from '../../model/duration.ts';
import { unlessUnusable } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { clusterSecretName, type Deployment, loginSecretName, nameBehind, nameSchema } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { addMember, addSpent, currentOf, loginsOf, newEntry } from '../store/entry.ts';
import type { NameEntry, LoginRef, Member } from '../store/membership-record.ts';
import { parseVersionId } from '../store/version.ts';
import { addressOf } from './address.ts';
import type { Inventory } from './inventory.ts';
import { isLoginSecret, type Note, readNote } from './login-secret.ts';
import { changeEntry } from './membership.ts';
import { loginAt } from './reach.ts';
import { registrationIn } from './registrations.ts';

/** A secret that holds a login for a name. */
interface Find {
  name: string;
  login: LoginRef;
  /** Undefined if its `clusters add` got no further than the secret. */
  note: Note | undefined;
}

/** What is under `logins/`. */
function listLogins({ secrets, deployment }: EngineDeps): Promise<SecretHead[]> {
  return secrets.list({ prefix: loginSecretName(deployment.name, '') });
}

async function findIn(deps: EngineDeps, head: SecretHead): Promise<Find> {
  const { name: secret, arn, currentVersion: version, noteVersion } = head;
  if (isLoginSecret(deps.deployment, secret)) {
    const note = await readNote(deps, head);
    const own = note?.own ?? parseVersionId(version) !== undefined;
    return {
      name: secret.split('/').at(-2) ?? '',
      login: { secret, arn, version, since: 0, own, note: noteVersion },
      note,
    };
  }
  const called = secret.slice(clusterSecretName(deps.deployment.name, '').length);
  const { login, labels, chosen, written = 0 } = registrationIn(head);
  const note = { rev: written, current: nameBehind(called) === undefined, own: login.own === true, labels, chosen };
  return { name: nameBehind(called) ?? called, login, note };
}

function retire(entry: NameEntry, { name, login, note }: Find, foundBy: Member['foundBy'], now: number): Member {
  const cluster: Cluster = {
    name,
    labels: note?.labels ?? {},
    chosen: note?.chosen,
    origin: 'registered',
    access: { secret: login.secret },
  };
  const left: Omit<Member, 'key' | 'id'> = note?.ending
    ? { state: 'closing', spent: [{ ...login, at: now }] }
    : { state: 'retired', login, foundBy };
  return addMember(entry, login.secret, { ...left, retiredAt: now, cluster });
}

/** The name leads to the login with the highest revision. The others are spent, or else former clusters. */
async function entryFrom(
  deps: EngineDeps,
  inventory: Inventory,
  name: string,
  finds: readonly Find[],
): Promise<NameEntry> {
  const [entry, now] = [newEntry(name), deps.clock.now()];
  const rank = ({ note }: Find): number => (note?.current ? note.rev : note?.ending ? -2 : -1);
  const members = new Map<string, Member>();
  for (const [index, find] of finds.toSorted((a, b) => rank(b) - rank(a)).entries()) {
    const { login, note } = find;
    const cluster: Cluster = { name, labels: {}, origin: 'discovered', access: {} };
    const read =
      finds.length > 1
        ? await loginAt(deps, inventory, cluster, { id: login.secret }).catch(unlessUnusable)
        : undefined;
    const address = digest(read ? addressOf(read.endpoint) : login.secret);
    const known = members.get(address);
    if (known) addSpent(known, login, now);
    else if (index > 0 || !note?.current) members.set(address, retire(entry, find, note ? 'recovery' : 'sweep', now));
    else {
      members.set(address, Object.assign(currentOf(entry), { login }));
      // A new revision has the note written anew, so that one from the lost table cannot land over it.
      const rev = login.note === undefined ? note.rev : Math.max(now, note.rev + 1);
      Object.assign(entry, { rev, labels: note.labels, chosen: note.chosen, acceptedAt: now });
    }
  }
  const { login } = currentOf(entry);
  // Our own access has taken the place of this registration, which must not become a former cluster's to keep.
  const registration = finds.find((find) => find.login.secret === clusterSecretName(deps.deployment.name, name));
  if (login?.own && registration && registration.login !== login) addSpent(currentOf(entry), registration.login, now);
  return entry;
}

export async function searchSecrets(deps: EngineDeps): Promise<SecretHead[]> {
  const prefix = clusterSecretName(deps.deployment.name, '');
  return (await Promise.all([listLogins(deps), deps.secrets.list({ prefix })])).flat();
}

/** Whether Secrets Manager holds access of our own under this name, which may come from a cluster. */
export async function hasOwnLogin({ secrets, deployment }: EngineDeps, name: string): Promise<boolean> {
  if (!nameSchema.safeParse(name).success) return false;
  const [logins, registration] = await Promise.all([
    secrets.list({ prefix: loginSecretName(deployment.name, `${name}/`) }),
    secrets.describe(clusterSecretName(deployment.name, name)),
  ]);
  return logins.length > 0 || (registration?.deleted === false && registrationIn(registration).login.own === true);
}

/** Whether a command may have changed these under an earlier table, so lately that the listing does not show it. */
export async function hadEarlierTable(
  { secrets, deployment }: EngineDeps,
  { applied }: Inventory,
  heads: readonly SecretHead[],
): Promise<boolean> {
  if (heads.some(({ tags }) => tags[MARK.owner] ?? tags[MARK.revision])) return true;
  // This table's own passes may have made mirrors by now, but none before its configuration.
  const since = (applied?.at ?? Infinity) - MINUTE;
  const mirrors = await secrets.list({ tags: { [MARK.owner]: deployment.owner } });
  return mirrors.some(({ currentVersion }) => (parseVersionId(currentVersion)?.number ?? 0) < since);
}

/** It writes nothing. */
export async function recoveredEntries(
  deps: EngineDeps,
  inventory: Inventory,
  heads: readonly SecretHead[],
): Promise<NameEntry[]> {
  const finds = await pMap(heads, (head) => findIn(deps, head), { concurrency: 16 });
  const byName = groupBy(
    finds.filter(({ name }) => nameSchema.safeParse(name).success),
    ({ name }) => name,
  );
  return pMap(byName, ([name, own]) => entryFrom(deps, inventory, name, own), { concurrency: 16 });
}

function namesSecret(entry: NameEntry | undefined, secret: string): boolean {
  if (!entry) return false;
  return (
    entry.members.some(({ copying }) => copying === secret) || loginsOf(entry).some((one) => one.secret === secret)
  );
}

/** Our own access where an earlier release kept it, while a pass has yet to copy it. */
function unmovedLogin(deployment: Deployment, entry: NameEntry | undefined): LoginRef | undefined {
  const login = entry && currentOf(entry).login;
  return login?.own && !isLoginSecret(deployment, login.secret) ? login : undefined;
}

/**
 * Makes a former cluster of each login that no entry names, as when a command's write has landed late. A name that has no
 * entry at all is from a lost table, which no listing showed a trace of at the time.
 */
export async function adoptStrayLogins(deps: EngineDeps, inventory: Inventory): Promise<void> {
  const { seats, config } = inventory;
  const settled = deps.clock.now() - config.settings.settle;
  // A stale read may show what a pass has deleted.
  const hasJustDeleted = ({ members }: NameEntry): boolean => members.some(({ forgotAt = 0 }) => forgotAt > settled);
  for (const listed of await listLogins(deps)) {
    const known = seats.get(listed.name.split('/').at(-2) ?? '')?.entry;
    if (namesSecret(known, listed.name) || (known && hasJustDeleted(known))) continue;
    // It may be the copy that a lost table had made. Once the original has gone, that is all that is left.
    const original = unmovedLogin(deps.deployment, known);
    if (original && (await deps.secrets.describe(original.secret))?.deleted === false) continue;
    const head = await deps.secrets.describe(listed.arn);
    const find = head?.deleted === false ? await findIn(deps, head) : undefined;
    if (!find || !nameSchema.safeParse(find.name).success) continue;
    const recovered = inventory.membership.uninstall ? undefined : await entryFrom(deps, inventory, find.name, [find]);
    await changeEntry(deps, find.name, (entry) => {
      const isCopy = original && find.note?.current && isSameJson(currentOf(entry).login, original);
      if (isCopy) currentOf(entry).login = find.login;
      else if (recovered && isSameJson(entry, newEntry(find.name))) Object.assign(entry, structuredClone(recovered));
      else if (!namesSecret(entry, listed.name) && !hasJustDeleted(entry))
        retire(entry, find, 'sweep', deps.clock.now());
    });
  }
}
