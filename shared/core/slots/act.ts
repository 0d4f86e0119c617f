import { MINUTE } from '../../model/duration.ts';
import { Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { mirrorMarks } from '../../model/marks.ts';
import { isMinter } from '../../ports/source.ts';
import { postpone, tryStep } from '../pass/progress.ts';
import type { PassWriter } from '../pass/roles.ts';
import { pageOf } from '../store/ledger.ts';
import type { PublishStep, SlotStep } from './decide.ts';
import { commitJobs, type SlotJob } from './job.ts';
import { keyToSet, staleTags, wantedTags } from './mirror.ts';
import { publishWave } from './publish.ts';
import { dropReadersOf } from './readers.ts';
import { share } from './sharing.ts';
import { withRecord } from './view.ts';

const WAVE_SIZE = 25;
/** While one wave waits for the table or for Secrets Manager, the next keeps the cluster busy. */
const WAVES_AT_ONCE = 2;

type Handler = (pass: PassWriter, job: SlotJob, step: SlotStep) => Promise<void> | void;

const handlers: Record<Exclude<SlotStep['do'], 'publish'>, Handler> = {
  fail(_pass, { attempt }, { reason }) {
    attempt.failed = reason;
  },

  wait(_pass, { attempt }, step) {
    attempt.waiting = step;
  },

  refuse(pass, { view }, step) {
    if (step.do === 'refuse') pass.agenda.refuse(step.request, view.slot.credential, step.reason);
  },

  async restore(pass, job, { reason }) {
    const view = (job.view = withRecord(job.view, { restoredAt: pass.now() }));
    await pass.deps.secrets.restore(view.slot.mirror);
    job.view = withRecord(view, { mayBeDeleted: undefined });
    if (view.head?.deleted)
      pass.note({ actor: SCHEDULE_ACTOR, action: 'restored', credential: view.slot.credential, reason });
    throw new Pending('waiting for the restored mirror to show');
  },

  async claim(pass, { view }) {
    await pass.deps.secrets.tag(view.slot.mirror, mirrorMarks(pass.deps.deployment, view.slot));
  },

  async repair(pass, { view: { slot, record } }, { reason }) {
    if (isMinter(slot.source)) await slot.source.support?.repair(pass.context, slot);
    if (record.current) pass.note({ actor: SCHEDULE_ACTOR, action: 'repaired', credential: slot.credential, reason });
  },

  async configure({ deps: { secrets, deployment } }, { view }) {
    const { slot, record } = view;
    const kmsKeyId = keyToSet(view);
    const stale = staleTags(view);
    await secrets.tag(slot.mirror, wantedTags(deployment, slot, record));
    if (stale.length > 0) await secrets.untag(slot.mirror, stale);
    if (kmsKeyId !== undefined) await secrets.setKmsKey(slot.mirror, kmsKeyId);
  },

  share: (pass, { view }) => share(pass.deps.secrets, view.slot),
};

async function runSteps(pass: PassWriter, job: SlotJob, steps: readonly SlotStep[]): Promise<boolean> {
  for (const step of steps) {
    if (step.do === 'publish') continue;
    const done = await tryStep(pass, job.attempt, async () => handlers[step.do](pass, job, step));
    // A binding that cannot be mended must not let a token in use expire.
    const needed = job.view.record.current && !job.steps.some((other) => other.do === 'publish' && other.optional);
    if (!done && !(step.do === 'repair' && needed)) return false;
  }
  return true;
}

/** Nearest expiry first. Among equals, those that share a page of records go together, and so share its write. */
function inWaves(due: [SlotJob, PublishStep][]): [SlotJob, PublishStep][][] {
  const ranked = due
    .map((entry) => {
      const { record, slot } = entry[0].view;
      return { entry, minute: Math.floor((record.current?.expiresAt ?? 0) / MINUTE), page: pageOf(slot.credential) };
    })
    .sort((a, b) => a.minute - b.minute || a.page - b.page)
    .map(({ entry }) => entry);
  return Array.from({ length: Math.ceil(ranked.length / WAVE_SIZE) }, (_, index) =>
    ranked.slice(index * WAVE_SIZE, (index + 1) * WAVE_SIZE),
  );
}

/** Does each slot's steps in their order, with the publications of many slots gathered into waves. */
export async function actOnSlots(pass: PassWriter, jobs: readonly SlotJob[]): Promise<void> {
  const acting = jobs.filter(({ steps }) => steps.length > 0);
  const recorded = ({ view }: SlotJob): boolean =>
    JSON.stringify(pass.state.slots.get(view.slot.credential)?.origins) === JSON.stringify(view.record.origins) &&
    pass.state.slots.get(view.slot.credential)?.mirror === view.record.mirror;
  // Where a slot mints and mirrors goes on record first, so that nothing made there can be forgotten.
  await commitJobs(
    pass,
    acting.filter((job) => !recorded(job)),
  );

  const due: [SlotJob, PublishStep][] = [];
  await pass.each(acting, async (job) => {
    if (!pass.hasTime()) return postpone(pass, job.attempt);
    if (!(await tryStep(pass, job.attempt, () => dropReadersOf(pass, job.view.slot, job.view.head)))) return;
    const publish = job.steps.find((step) => step.do === 'publish');
    const first = publish ? job.steps.slice(0, job.steps.indexOf(publish)) : job.steps;
    if ((await runSteps(pass, job, first)) && publish) due.push([job, publish]);
  });

  const runWave = async (wave: [SlotJob, PublishStep][]): Promise<void> => {
    if (!pass.hasTime()) return wave.forEach(([job]) => postpone(pass, job.attempt));
    await publishWave(pass, wave);
    await pass.each(wave, async ([job, publish]) => {
      if (job.view.published) await runSteps(pass, job, job.steps.slice(job.steps.indexOf(publish) + 1));
    });
  };
  await pass.each(inWaves(due), runWave, WAVES_AT_ONCE);
}
