import { STAGED_STAGE } from '../../model/aws/secrets.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { Pending, Refused } from '../../model/errors.ts';
import { decodeMirror, type Fields } from '../../model/fields.ts';
import { validityOf } from '../../model/formats/certificate.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { isIrrevocable, isMinter, type Minter, type Reader } from '../../ports/source.ts';
import { tryStep } from '../pass/progress.ts';
import type { PassActor, PassScope, PassWriter } from '../pass/roles.ts';
import { untilDeadline, whenThereIsRoom } from '../pass/throttling.ts';
import type { Generation, Intent, Request, SlotRecord } from '../store/records.ts';
import { withIntent } from '../store/slot-record.ts';
import { versionIdOf } from '../store/version.ts';
import { targetsOf } from '../wanted/deliveries.ts';
import type { PublishStep } from './decide.ts';
import { commitJobs, momentOf, noteLanded, type SlotJob } from './job.ts';
import { mirrorText, nextNumber, readPublication, valueOnce, wantedTags } from './mirror.ts';
import { spentAfterPublishing } from './version-budget.ts';
import { issuerOf, withPublication, withRecord, type Moment, type SlotView } from './view.ts';

const LONGEST_MINT = 300 * SECOND;

/** A value that has been shown to work, and is not yet in force. */
type Value = Omit<Generation, 'number' | 'fingerprint' | 'field'> & { fields: Fields };

interface Publication {
  step: PublishStep;
  intent: Intent;
  /** What was announced before. */
  earlier: Pick<SlotRecord, 'intent' | 'rivals'>;
  fields: Fields;
  text: string;
}

/** Why there is no value: its source is still making it, or the one asked for cannot be put back. */
type NoValue = { pending: string; minting: NonNullable<SlotRecord['minting']> } | { refused: string; request: Request };

function requireUsefulLifetime(pass: PassScope, { slot }: SlotView, { issuedAt, expiresAt }: Value): void {
  const { minInterval } = pass.settings;
  const lastOne =
    slot.declaration.endsAt !== undefined && slot.declaration.endsAt - issuedAt < 2 * minInterval + 5 * SECOND;
  // Sources count in whole seconds, by their own clocks.
  if (lastOne || expiresAt === undefined || expiresAt - issuedAt >= 2 * minInterval * 0.98 - SECOND) return;
  const granted = formatDuration(Math.max(0, Math.round((expiresAt - issuedAt) / SECOND) * SECOND));
  throw new Error(
    `the source granted ${granted}, which is less than twice minInterval (${formatDuration(minInterval)}). Lower settings.minInterval, or raise the source's limit.`,
  );
}

async function mintValue(pass: PassWriter, view: SlotView, source: Minter): Promise<Value | NoValue> {
  const { slot, fingerprint } = view;
  const { ttl, endsAt } = slot.declaration;
  const resumed = view.record.minting?.fingerprint === fingerprint ? view.record.minting : undefined;
  // By a clock that is behind, its mark would pass for one from before the record, which consumers may hold.
  const early = view.record.inherited.before - pass.now();
  if (early > 0 && early < LONGEST_MINT) throw new Pending("waiting for this clock to catch up with another worker's");
  const minting = resumed ?? { generation: pass.deps.newId(), fingerprint, since: pass.now() };
  const { generation, since: issuedAt } = minting;
  const order = {
    generation,
    fingerprint,
    ttl: endsAt === undefined ? ttl : Math.min(ttl ?? Infinity, endsAt - issuedAt),
  };
  if (!resumed) pass.made.unannounced.set(slot, generation);
  const minted = await source.mint(pass.context, slot, order);
  if ('pending' in minted) {
    if (pass.now() - issuedAt > LONGEST_MINT)
      throw new Error(`gave up after ${formatDuration(LONGEST_MINT)}: ${minted.pending}`);
    // Another worker may take it up from the record.
    pass.made.unannounced.delete(slot);
    return { pending: minted.pending, minting };
  }
  const value = { ...minted, generation, issuedAt };
  requireUsefulLifetime(pass, view, value);
  const verdict = await source.verify(pass.context, slot, minted.fields);
  // Safeguard: a value is tried before it is published.
  if (!verdict.accepted) throw new Error(`the new value does not work, so it was not published: ${verdict.reason}`);
  return value;
}

async function copiedValue(pass: PassScope, view: SlotView, source: Reader): Promise<Value> {
  const { type, ...reading } = view.changed ?? (await source.read(pass.context, view.slot));
  return { ...reading, certificate: validityOf(reading.fields), generation: pass.deps.newId(), issuedAt: pass.now() };
}

async function earlierValue(
  pass: PassScope,
  view: SlotView,
  to: Generation,
  request: Request,
): Promise<Value | NoValue> {
  const fields = await readPublication(pass.deps.secrets, view.head?.arn ?? view.slot.mirror, to);
  const issuer = issuerOf(view, to.generation);
  const verdict = fields && (await issuer?.source.verify(pass.context, issuer.ref, fields));
  if (fields && to.field === view.slot.declaration.mirror?.field && verdict?.accepted !== false)
    return { ...to, fields };
  const cause = verdict?.accepted === false ? verdict.reason : 'the mirror no longer holds it in this form';
  const reason = `generation ${to.generation} cannot be put back: ${cause}. Use \`tokenwheel rotate\` for a new one.`;
  return { refused: reason, request };
}

function obtain(pass: PassWriter, view: SlotView, { rollback }: PublishStep): Promise<Value | NoValue> {
  const { source } = view.slot;
  if (rollback) return earlierValue(pass, view, rollback.to, rollback.request);
  return isMinter(source) ? mintValue(pass, view, source) : copiedValue(pass, view, source);
}

/** Stages a working value beside the one in force. */
async function stage(pass: PassScope, view: SlotView, step: PublishStep, value: Value): Promise<Publication> {
  // Safeguard: no value goes into a record.
  const { fields, ...generation } = value;
  const field = view.slot.declaration.mirror?.field;
  const text = mirrorText(fields, value, field);
  const purging = step.rollback
    ? undefined
    : view.requests.find(({ action, revokeNow }) => action === 'rotate' && revokeNow);
  const intent: Intent = {
    ...generation,
    number: nextNumber(view, pass.now()),
    fingerprint: view.fingerprint,
    field,
    at: pass.now(),
    action: step.rollback ? 'rolledBack' : view.record.current ? 'rotated' : 'minted',
    actor: (purging ?? step).actor,
    reason: (purging ?? step).reason,
    revokeNow: purging && true,
    over: view.record.current ? undefined : view.head?.currentVersion,
  };
  const { head } = view;
  if (head?.currentVersion) {
    const version = { text, versionId: versionIdOf(intent), stage: STAGED_STAGE };
    await whenThereIsRoom(pass, () => pass.deps.secrets.put(head.arn, version));
  }
  return { step, intent, earlier: { intent: view.record.intent, rivals: view.record.rivals }, fields, text };
}

function withAnnounced(view: SlotView, { step, intent }: Publication, moment: Moment): SlotView {
  const { minInterval } = moment.settings;
  const { repairs } = view.record;
  const recent = repairs && intent.at - repairs.at < 2 * minInterval ? repairs.count : 0;
  // An intent has not landed while the version that it was to replace is current, or the first, if it was to be first.
  const over = view.record.intent?.over;
  const isUntouched = over === undefined ? !view.head?.previousVersion : over === view.head?.currentVersion;
  const isRenamed = view.record.retired?.some(({ since }) => since >= (view.record.intent?.at ?? Infinity)) === true;
  const inDoubt =
    isRenamed || (view.record.current ? view.mirror !== 'inForce' : view.mirror === 'overwritten' && !isUntouched);
  return withRecord(view, {
    // A value that has no mark is known by its record alone, and its worker may yet promote it.
    ...withIntent(view.record, intent, inDoubt || isIrrevocable(view.slot.source)),
    repairs: step.repair ? { count: recent + 1, at: intent.at } : undefined,
    spentUntil: spentAfterPublishing(view, moment),
    // Otherwise the next pass would copy the source again, and undo the rollback.
    // Safeguard: rolling a read source back pauses it.
    paused: step.rollback && !isMinter(view.slot.source) ? 'paused' : view.record.paused,
  });
}

/** The one write that puts a value in force. Gives the mirror if its reply proves that it did. */
async function writeCurrent(
  pass: PassWriter,
  view: SlotView,
  { intent, text }: Publication,
): Promise<SecretHead | undefined> {
  const { secrets, deployment } = pass.deps;
  const { head, slot, record } = view;
  const versionId = versionIdOf(intent);
  if (!head) {
    const tags = wantedTags(deployment, slot, record);
    const kmsKeyId = slot.declaration.mirror?.kmsKeyId;
    const arn = await secrets.create({ name: slot.mirror, text, versionId, tags, kmsKeyId });
    pass.made.mirrors.push(arn);
    return { arn, name: slot.mirror, tags, kmsKeyId, deleted: false };
  }
  // Safeguard: a mirror is promoted by compare-and-swap.
  if (head.currentVersion) return secrets.promote(head.arn, versionId, head.currentVersion).then(() => head);
  // The first version of an empty secret becomes current, but another worker's may have been the first.
  await secrets.put(head.arn, { text, versionId, stage: STAGED_STAGE });
  return undefined;
}

// Safeguard: a worker never revokes what it tried to promote.
/** Gives the mirror that now holds the value, or what to say of a creation that was refused, and so can never land. */
async function promote(pass: PassWriter, view: SlotView, publication: Publication): Promise<SecretHead | Error> {
  const [written] = await Promise.allSettled([untilDeadline(pass, () => writeCurrent(pass, view, publication))]);
  if (written.status === 'fulfilled' && written.value) return written.value;
  // A lost race has no error of its own, and a lost reply looks the same: only the mirror can tell.
  const head = await pass.deps.secrets.describe(view.slot.mirror);
  const unsure = new Pending('waiting to see what the mirror now holds');
  const untouched = head?.arn === view.head?.arn && head?.currentVersion === view.head?.currentVersion;
  if (head?.currentVersion === versionIdOf(publication.intent)) return head;
  if (written.status === 'fulfilled') throw unsure;
  if (!view.head && written.reason instanceof Refused) return untouched ? written.reason : unsure;
  throw untouched ? written.reason : unsure;
}

async function prepareJob(pass: PassWriter, job: SlotJob, step: PublishStep): Promise<Publication | undefined> {
  const { view } = job;
  // A mint that fails is not taken up again.
  if (!step.rollback) job.view = withRecord(view, { minting: undefined });
  const value = await obtain(pass, view, step);
  if ('fields' in value) return stage(pass, view, step, value);
  if ('refused' in value) {
    pass.agenda.refuse(value.request, view.slot.credential, value.refused);
  } else {
    job.view = withRecord(view, { minting: value.minting });
    job.attempt.waiting = { reason: value.pending };
  }
  return undefined;
}

async function promoteJob(pass: PassWriter, job: SlotJob, publication: Publication): Promise<void> {
  const { view } = job;
  const { intent, step, fields } = publication;
  const head = await promote(pass, view, publication);
  if (head instanceof Error) {
    // Its intent need not keep a later pass from revoking the value.
    job.view = withRecord(view, publication.earlier);
    throw head;
  }
  // Deliveries in this cluster need not read it back.
  await valueOnce(pass, { ...intent, arn: head.arn }, async () => decodeMirror(publication.text, intent.field));
  // One that has just been created has never been deleted.
  const record = view.head ? view.record : { ...view.record, mayBeDeleted: undefined };
  job.view = noteLanded(
    pass,
    withPublication({ ...view, record, head, published: fields }, head.arn, intent, pass.now()),
  );
  const served = step.rollback ? [step.rollback.request] : view.requests.filter(({ action }) => action === 'rotate');
  for (const request of served.filter(({ revokeNow }) => !revokeNow || isMinter(view.slot.source)))
    pass.agenda.serve(request, view.slot.credential);
}

/** Mint, verify and stage; record all the intents at once; then promote. */
export async function publishWave(pass: PassWriter, wave: readonly (readonly [SlotJob, PublishStep])[]): Promise<void> {
  const staged = new Map<SlotJob, Publication>();
  await pass.each(wave, async ([job, step]) => {
    await tryStep(pass, job.attempt, async () => {
      const publication = await prepareJob(pass, job, step);
      if (publication) staged.set(job, publication);
    });
  });
  for (const [job, publication] of staged) job.view = withAnnounced(job.view, publication, momentOf(pass));
  // Safeguard: the intent is recorded before promoting.
  await commitJobs(pass, [...staged.keys()]);
  for (const { view } of staged.keys()) pass.made.unannounced.delete(view.slot);
  await pass.each(staged, async ([job, publication]) => {
    await tryStep(pass, job.attempt, () => promoteJob(pass, job, publication));
  });
}

/** Deliveries elsewhere learn of a publication by being made due. */
export function wakeTargets(pass: PassActor, { slot }: SlotView): void {
  for (const { cluster } of targetsOf(pass.inventory, slot)) if (cluster !== pass.name) pass.tellOfNewValue(cluster);
}
