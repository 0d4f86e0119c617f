// A secret under `logins/` is made once. AWSCURRENT is its kubeconfig, and a version beside that, its note, says whose
// login it is, so that the fleet can be recovered without the table.
import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { decodeText } from '../../lib/text.ts';
import { NOTE_STAGE, STAGED_STAGE } from '../../model/aws/secrets.ts';
import { reasonOf } from '../../model/errors.ts';
import { mirrorMarks } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, type Deployment, loginSecretName } from '../../model/names.ts';
import { jsonOf, parseAs, stringMap } from '../../model/schema.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { supersededLogins } from '../store/entry.ts';
import type { NameEntry, LoginRef, Member } from '../store/membership-record.ts';
import type { ClusterState } from '../store/state.ts';
import type { Seat } from './inventory.ts';

const noteSchema = z.object({
  rev: z.number(),
  /** Its name leads to this cluster. */
  current: z.boolean(),
  own: z.boolean(),
  /** Nothing is left in its cluster but this way in. */
  ending: z.boolean().optional(),
  labels: stringMap,
  chosen: z.array(z.string()).optional(),
});
export type Note = z.infer<typeof noteSchema>;

export function noteOf(entry: NameEntry, { key, login, tenure = 0, cluster }: Member): Note {
  const current = key === entry.current;
  const { labels = {}, chosen } = (current ? entry : cluster) ?? {};
  return { rev: current ? entry.rev : tenure, current, own: login?.own === true, labels, chosen };
}

/** They sort as their notes' revisions do. */
function versionOfNote(note: Note, secret: string): string {
  return `${String(note.rev).padStart(16, '0')}-note-${digest([note, secret])}`;
}

export function isLoginSecret({ name }: Deployment, secret: string): boolean {
  return secret.startsWith(loginSecretName(name, ''));
}

/** `beforeNote` may throw: a secret with no note brings no cluster back. */
export async function createLogin(
  { secrets, deployment, clock }: EngineDeps,
  name: string,
  { secret, version, text }: { secret: string; version: string; text: string },
  note: Note,
  beforeNote?: () => void,
): Promise<LoginRef> {
  const tags = mirrorMarks(deployment, { credential: ACCESS_CREDENTIAL, cluster: name });
  const arn = await secrets.create({ name: secret, text, versionId: version, tags });
  beforeNote?.();
  const versionId = versionOfNote(note, secret);
  await secrets.put(arn, { text: JSON.stringify(note), versionId, stage: NOTE_STAGE });
  return { secret, arn, version, since: clock.now(), own: note.own, note: versionId };
}

export async function readNote(
  { secrets }: EngineDeps,
  { arn, name, noteVersion }: SecretHead,
): Promise<Note | undefined> {
  const value = noteVersion === undefined ? undefined : await secrets.read(arn, noteVersion);
  return value && parseAs(noteSchema, jsonOf(decodeText(value.bytes)), `the note in ${name}`);
}

/** Under the member's lease: brings its login's note up to date. The caller commits `state`. */
export async function saveNote({ secrets }: EngineDeps, { entry, member }: Seat, state: ClusterState): Promise<void> {
  const { secret, arn, note: first } = member.login ?? {};
  if (secret === undefined || arn === undefined || first === undefined) return;
  const note = noteOf(entry, member);
  const versionId = versionOfNote(note, secret);
  const last = [first, state.record?.note ?? ''].sort()[1] ?? first;
  if (Number.parseInt(last) >= note.rev) return;
  await secrets.put(arn, { text: JSON.stringify(note), versionId, stage: STAGED_STAGE });
  // By compare-and-swap, or a write that lands late would bring back a label.
  await secrets.promote(arn, versionId, last, NOTE_STAGE).catch(async (error: unknown) => {
    const holder = (await secrets.describe(arn))?.noteVersion;
    if (holder === undefined || holder === last) throw error;
    if (holder < versionId) await secrets.promote(arn, versionId, holder, NOTE_STAGE);
  });
  state.update({ note: versionId });
}

/** None of these is ever used again, so this needs no lease. */
async function noteUnused({ secrets, log }: EngineDeps, name: string, login: LoginRef, note: Note): Promise<void> {
  if (login.arn === undefined || login.note === undefined) return;
  const version = { text: JSON.stringify(note), versionId: versionOfNote(note, login.secret), stage: NOTE_STAGE };
  // A pass may have deleted it by now, and is about to if not.
  await secrets.put(login.arn, version).catch((error: unknown) => {
    log.info('a replaced login was not marked', { cluster: name, reason: reasonOf(error) });
  });
}

/**
 * Notes on each login of ours that the name no longer leads by that it does not. Recovery would otherwise take it for
 * the latest once its successor has been deleted.
 */
export async function noteSuperseded(deps: EngineDeps, entry: NameEntry): Promise<void> {
  const noted = entry.members.flatMap((member) => {
    const note = { ...noteOf(entry, member), rev: entry.rev, current: false, own: true };
    return supersededLogins(entry, member).map((login) => noteUnused(deps, entry.name, login, note));
  });
  await Promise.all(noted);
}

/** Before their role is deleted. Recovery would otherwise bring back a cluster that locks us out. */
export async function noteEnding(deps: EngineDeps, entry: NameEntry, logins: readonly LoginRef[]): Promise<void> {
  const note = { rev: entry.rev, current: false, own: true, ending: true, labels: {} };
  await Promise.all(logins.map((login) => noteUnused(deps, entry.name, login, note)));
}
