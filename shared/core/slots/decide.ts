import { VERSIONS_A_DAY } from '../../model/aws/secrets.ts';
import { formatDuration, timestamp } from '../../model/duration.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { canRevoke, isMinter } from '../../ports/source.ts';
import { backoff } from '../pass/backoff.ts';
import type { Generation, Request } from '../store/records.ts';
import { isHalted, isContested } from '../store/slot-record.ts';
import { keyToSet, sharingDigest, staleTags, wantedTags } from './mirror.ts';
import { renewalTime } from './renewal.ts';
import { nextRoomAt } from './version-budget.ts';
import type { Moment, SlotView } from './view.ts';
import { whyWorse } from './worse.ts';

export interface PublishStep {
  do: 'publish';
  reason: string;
  actor: string;
  /** It skips `minInterval` because something is broken, so it backs off if that repeats. */
  repair?: boolean;
  /** The value in force still works, so it stays unless all that the new one depends on could be made. */
  optional?: boolean;
  /** Put this earlier generation back, instead of making a new one. */
  rollback?: { to: Generation; request: Request };
}

export type SlotStep =
  | PublishStep
  | { do: 'restore' | 'claim' | 'repair' | 'configure' | 'share' | 'fail'; reason: string }
  | { do: 'wait'; reason: string; until?: number }
  | { do: 'refuse'; reason: string; request: Request };

type Check = (view: SlotView, moment: Moment) => SlotStep | undefined;

const FREE_REPAIRS = 3;

function scheduled(reason: string): PublishStep {
  return { do: 'publish', reason, actor: SCHEDULE_ACTOR };
}

function replacement(reason: string): PublishStep {
  return { ...scheduled(reason), repair: true };
}

/** Reasons to do nothing else. */
const obstacles: Record<string, Check> = {
  badDeclaration: ({ slot }) => (slot.problem ? { do: 'fail', reason: slot.problem } : undefined),

  foreignMirror({ slot, mirror, head }) {
    if (mirror !== 'foreign') return undefined;
    const reason = head?.tags[MARK.owner]
      ? `the secret ${slot.mirror} is the mirror of another slot or deployment. Give mirror.name a name of its own, with {{cluster}} in it.`
      : `the secret ${slot.mirror} holds someone else's value. Set mirror.import: true to take it over, or choose another mirror.name.`;
    return { do: 'fail', reason };
  },

  laggingMirror: ({ mirror }) =>
    mirror === 'lagging' ? { do: 'wait', reason: 'waiting for the mirror to show its last publication' } : undefined,

  deletedMirror: ({ mirror, head }) =>
    mirror === 'deleted'
      ? { do: 'restore', reason: `the mirror ${head?.deleted === false ? 'may be' : 'is'} scheduled for deletion` }
      : undefined,
};

function predatesBundle({ slot, fingerprint, bundleAt = 0 }: SlotView, value: Generation | undefined): boolean {
  return (
    isMinter(slot.source) && bundleAt > (value?.issuedAt ?? 0) && (value?.fingerprint ?? fingerprint) !== fingerprint
  );
}

/** Why a value that works is not worth going back to. */
function flawOf(view: SlotView, to: Generation, deliveredBy: number): string | undefined {
  if (predatesBundle(view, to)) return "is from before its cluster's certificate authorities changed";
  return (to.expiresAt ?? Infinity) <= deliveredBy ? 'is about to expire' : undefined;
}

function rollbackAsked(view: SlotView, { now, settings }: Moment): SlotStep | undefined {
  const { requests, record, marks, slot, mirror } = view;
  const request = requests.find(
    ({ action, generation }) => action === 'rollback' && generation !== record.current?.generation,
  );
  if (!request) return undefined;
  const marked = record.condemned.some(({ generation }) => generation === request.generation);
  const to = marked ? undefined : record.replaced.find(({ generation }) => generation === request.generation);
  const mark = marks.find(({ generation }) => generation === request.generation);
  const usable = to && (to.expiresAt ?? Infinity) > now && (!canRevoke(slot.source) || (mark && !mark.dead));
  const flaw = usable && flawOf(view, to, now + settings.settle);
  if (usable && !flaw && mirror === 'inForce' && record.paused !== 'revoked') {
    return { do: 'publish', reason: request.reason, actor: request.actor, rollback: { to, request } };
  }
  const fault = flaw || 'has expired or been revoked';
  const reason = `generation ${request.generation ?? ''} ${fault}. Use \`tokenwheel rotate\` for a new one.`;
  return { do: 'refuse', reason, request };
}

function currentMark({ marks, record }: SlotView): SlotView['marks'][number] | undefined {
  return marks.find(({ generation }) => generation === record.current?.generation);
}

/** Reasons for a new publication. The first that fires is the one on record. */
const triggers: Record<string, Check> = {
  rotationOrdered({ requests, record, slot }) {
    const request = requests.find(
      ({ action, urgent, revokeNow, generation }) =>
        (action === 'rotate' && (urgent || revokeNow)) ||
        (action === 'revokeGeneration' && generation === record.current?.generation),
    );
    return request && isMinter(slot.source)
      ? { do: 'publish', reason: request.reason, actor: request.actor }
      : undefined;
  },

  noValue({ mirror, record, head }) {
    if (mirror === 'inForce') return undefined;
    if (!record.current) return scheduled(head?.currentVersion ? 'taking over the secret' : 'first value');
    return replacement(
      mirror === 'missing' ? 'the mirror is missing' : "the mirror's value was changed by someone else",
    );
  },

  nameMoved({ record }) {
    if (record.current?.former !== undefined) return replacement('its name now leads to another cluster');
    return isContested(record) ? replacement('its value may be from before the cluster was added') : undefined;
  },

  declarationChanged(view) {
    const { record, fingerprint, slot, changed } = view;
    if (predatesBundle(view, record.current)) return replacement("its cluster's certificate authorities changed");
    const inAnotherForm = record.current && record.current.field !== slot.declaration.mirror?.field;
    const isStale = (record.current?.fingerprint ?? fingerprint) !== fingerprint && (isMinter(slot.source) || changed);
    return inAnotherForm || isStale ? replacement('its configuration changed') : undefined;
  },

  /** The token that `clusters add` made has no fingerprint, and only the authorities of that moment. */
  trustChanged: ({ record: { current }, slot, bundleAt = 0 }) =>
    current &&
    current.fingerprint === undefined &&
    slot.credential === ACCESS_CREDENTIAL &&
    bundleAt >= current.issuedAt
      ? replacement("its cluster's certificate authorities changed")
      : undefined,

  sourceChanged: ({ changed }) => changed && replacement('the source changed'),

  lostBySource: (view) =>
    canRevoke(view.slot.source) && !currentMark(view) ? replacement('the source no longer has it') : undefined,

  dead(view) {
    const marked = view.record.condemned.some(({ generation }) => generation === view.record.current?.generation);
    const [mark, uid] = [currentMark(view), view.record.current?.markUid];
    const restored = uid && mark && uid !== mark.handle.uid ? 'its anchor was restored from a backup' : undefined;
    const reason = mark?.dead ?? restored ?? view.rejected ?? (marked ? 'it was revoked' : undefined);
    return reason === undefined ? undefined : replacement(reason);
  },

  mintUnderWay: ({ record }) => record.minting && scheduled('finishing a mint'),

  // Only a publication at the intent's number stops the worker that recorded it from promoting, however late it wakes.
  unfinishedPublication: ({ record: { intent } }, { now, settings }) =>
    intent && now >= intent.at + settings.settle ? scheduled('an earlier publication did not finish') : undefined,

  signingKeyChanged: ({ resignAt = Infinity }, { now }) =>
    now >= resignAt ? scheduled('its cluster signs with a new key') : undefined,

  renewalDue({ slot, record: { current } }, { now, settings }) {
    const at = current && isMinter(slot.source) ? renewalTime(slot.declaration, current, settings, now) : undefined;
    if (at === undefined || now < at) return undefined;
    return scheduled(`renewal is due; it expires at ${timestamp(current?.expiresAt ?? at)}`);
  },

  rotationAsked({ requests, record: { current }, slot }, { now, settings }) {
    const request = requests.find(({ action }) => action === 'rotate');
    if (!request || !current || !isMinter(slot.source)) return undefined;
    const until = current.publishedAt + settings.minInterval;
    if (now >= until) return { do: 'publish', reason: request.reason, actor: request.actor };
    return { do: 'wait', reason: `a rotation waits for minInterval (${formatDuration(settings.minInterval)})`, until };
  },
};

function firstOf(checks: Record<string, Check>, view: SlotView, moment: Moment): SlotStep | undefined {
  for (const check of Object.values(checks)) {
    const step = check(view, moment);
    if (step) return step;
  }
  return undefined;
}

/** Why a read source's new value is held back, unless someone has asked for it all the same. */
export function heldBack({ changed, record, requests, slot }: SlotView, now: number): string | undefined {
  const fault =
    changed && !requests.some(({ force }) => force) ? whyWorse(changed.fields, record.current, now) : undefined;
  const anyway = `\`tokenwheel rotate ${slot.credential} --force\` publishes it anyway`;
  return fault && `the source's value was not published: ${fault}. Fix it at its source; ${anyway}.`;
}

function nextPublication(view: SlotView, moment: Moment): SlotStep | undefined {
  const step = firstOf(triggers, view, moment);
  if (step?.do !== 'publish') return step;
  const reason = heldBack(view, moment.now);
  if (reason !== undefined) return { do: 'fail', reason };
  const { declarationChanged, ...others } = triggers;
  return view.drift && firstOf(others, view, moment)?.do !== 'publish' ? { ...step, optional: true } : step;
}

function withRepairBackoff(
  step: SlotStep | undefined,
  { record, requests }: SlotView,
  { now }: Moment,
): SlotStep | undefined {
  if (requests.some(({ force }) => force)) return step;
  if (step?.do !== 'publish' || !step.repair || !record.repairs || record.repairs.count < FREE_REPAIRS) return step;
  const until = record.repairs.at + backoff(record.repairs.count - FREE_REPAIRS + 1);
  return now < until ? { do: 'wait', reason: `${step.reason}, and that keeps happening`, until } : step;
}

function withinVersionBudget(step: SlotStep, view: SlotView, moment: Moment): SlotStep {
  const until = step.do === 'publish' ? nextRoomAt(view, moment) : undefined;
  if (until === undefined) return step;
  const reason = `${step.reason}, but it has changed too often: Secrets Manager takes ${VERSIONS_A_DAY} versions a day, and the rest are kept for renewals and emergencies`;
  return { do: 'wait', reason, until };
}

function mirrorUpkeep(view: SlotView, { deployment }: Moment): SlotStep[] {
  const { slot, record, head, requests } = view;

  const untagged = Object.entries(wantedTags(deployment, slot, record)).some(
    ([key, value]) => head?.tags[key] !== value,
  );

  const sharing = sharingDigest(slot);
  const steps: SlotStep[] = [];
  if (head && (untagged || keyToSet(view) || staleTags(view).length > 0)) {
    steps.push({ do: 'configure', reason: "the mirror's tags or key differ" });
  }
  if (sharing !== head?.tags[MARK.sharing])
    steps.push({ do: 'share', reason: "the mirror's readers or replicas differ" });
  else if (sharing && requests.some(({ action }) => action === 'sweep')) {
    steps.push({ do: 'share', reason: "checking the mirror's readers and replicas" });
  }
  return steps;
}

export function hasEnded({ slot }: SlotView, now: number): boolean {
  return slot.declaration.endsAt !== undefined && now >= slot.declaration.endsAt;
}

/** What to do so that the slot has a working value in force. Pure: `plan` prints these steps and a pass does them. */
export function decideSlot(view: SlotView, moment: Moment): SlotStep[] {
  const obstacle = firstOf(obstacles, view, moment);
  if (obstacle) return [obstacle];
  const halted = isHalted(view.record) || hasEnded(view, moment.now);
  const rollback = rollbackAsked(view, moment);
  const next = rollback?.do === 'publish' || halted ? undefined : nextPublication(view, moment);
  const steps = [rollback, withRepairBackoff(next, view, moment)].flatMap((step) =>
    step ? [withinVersionBudget(step, view, moment)] : [],
  );
  const publishing = steps.some((step) => step.do === 'publish');
  if (view.drift && !halted) steps.unshift({ do: 'repair', reason: view.drift });
  if (view.mirror === 'unclaimed' && publishing) steps.unshift({ do: 'claim', reason: 'the secret exists already' });
  return publishing || view.mirror === 'inForce' ? [...steps, ...mirrorUpkeep(view, moment)] : steps;
}
