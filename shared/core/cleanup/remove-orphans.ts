import { digest } from '../../lib/hash.ts';
import { tryStep, type Attempt, isReady } from '../pass/progress.ts';
import type { PassActor, PassWriter } from '../pass/roles.ts';
import { listMarks } from '../slots/observe.ts';
import type { SlotRecord } from '../store/records.ts';
import { releaseSupport, removeMirror } from './release.ts';

async function removeOrphansOf(pass: PassActor, credential: string, record: SlotRecord): Promise<SlotRecord> {
  const [present, ...former] = record.origins;
  if (!present) return record;
  const { removeAfter, settle } = pass.settings;
  // What a declaration replaced goes only once the new one is known to work.

  const replaced = isReady(record, pass.wanted.slots.get(credential)?.declared);
  const origins = [present];
  for (const origin of former) {
    // A paused slot has not tried its new declaration.
    if (record.paused) {
      origins.push(origin);
      continue;
    }
    // Safeguard: a binding stays until its successor is ready.
    const ripe =
      pass.agenda.sweeping && replaced && pass.now() >= (origin.supersededAt ?? 0) + Math.max(removeAfter, settle);
    const here = new Set(ripe ? (await listMarks(pass, credential, present)).map(({ handle }) => digest(handle)) : []);
    const vacant = ripe && (await listMarks(pass, credential, origin)).every(({ handle }) => here.has(digest(handle)));
    if (vacant) await releaseSupport(pass, credential, origin);
    else origins.push(origin);
  }
  const gone = record.retired?.filter(({ removal }) => removal) ?? [];
  for (const { name } of gone) await removeMirror(pass, credential, name);
  const retired = record.retired?.filter((mirror) => !gone.includes(mirror));
  return { ...record, origins, retired: retired?.length ? retired : undefined };
}

/** Clears away what changed declarations left behind: former accounts and bindings, and mirrors under former names. */
export async function removeOrphans(pass: PassWriter): Promise<void> {
  const untidy = pass.state.slots
    .entries()
    .filter(
      ([credential, { origins, retired }]) => pass.wanted.slots.has(credential) && (origins.length > 1 || retired),
    );
  await pass.each(untidy, async ([credential, record]) => {
    if (!pass.hasTime()) return;
    const attempt: Attempt = {};
    await tryStep(pass, attempt, async () =>
      pass.state.slots.set(credential, await removeOrphansOf(pass, credential, record)),
    );
    if (attempt.failed)
      pass.deps.log.warn('could not tidy up', { credential, cluster: pass.name, reason: attempt.failed });
  });
}
