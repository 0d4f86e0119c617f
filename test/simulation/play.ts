import { loadInventory } from '../../shared/core/members/inventory.ts';
import { refreshRegistered } from '../../shared/core/members/refresh.ts';
import { statusOf as statusFrom } from '../../shared/core/status/fleet.ts';
import { loadRecords, loadStatus } from '../../shared/core/status/load.ts';
import { type Manifest, NAMESPACE, type ObjectRef } from '../../shared/model/kube.ts';
import type { Status } from '../../shared/model/status.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import { judgeStatus } from './checker/claims.ts';
import { complaints, shortcomings, type Calm } from './checker/convergence.ts';
import type { Excuse } from './checker/excuses.ts';
import { BeyondPromises, generationOf, type Value, Violation } from './checker/facts.ts';
import { SLACK } from './checker/revocations.ts';
import { nameOf } from './checker/roster.ts';
import { ACCESS } from './checker/wishes.ts';
import { type History, HOUR, LONGEST_ADD, MINUTE, REMOVE_AFTER, SECOND, stalenessOf } from './history.ts';
import { People } from './people.ts';
import { FIRST } from './rights.ts';
import { Stage } from './stage.ts';

/** Time enough for backoff, `settle`, `overlap`, `removeAfter` and the sweeps between them, with room to spare. */
const PATIENCE = 4 * HOUR;
const LAST_LOOKS = 3;

export interface Outcome {
  violation?: { rule: string; detail: string } | undefined;
  totals: { calls: number; passes: number; faults: number; beyond: number };
  /** How many values or objects each excuse was used for. */
  excuses: Partial<Record<Excuse, number>>;
}

/** tokenwheel's own access is a slot too, though `status` shows it only as its cluster. */
async function accessSlotsOf({ storeDeps, watch }: Stage): Promise<Status['slots']> {
  if (!watch.facts.values.some(({ slot }) => slot.endsWith(ACCESS))) return [];
  const { slots } = statusFrom(storeDeps, await loadInventory(storeDeps), await loadRecords(storeDeps), {
    everything: true,
  });
  return slots.filter(({ credential }) => credential === ACCESS);
}

/** What `status` says at this very moment, once that has been held against the truth. */
async function statusOf(stage: Stage): Promise<Status> {
  const [status, access] = [await loadStatus(stage.storeDeps), await accessSlotsOf(stage)];
  try {
    judgeStatus(stage.watch.facts, status, access);
  } catch (error) {
    stage.note?.(`status: ${JSON.stringify({ access, ...status })}`);
    throw error;
  }
  return status;
}

/** Lets time pass, with a look at `status` while the last step's passes are under way, and now and then after. */
async function watchFor(stage: Stage, duration: number): Promise<void> {
  for (let left = duration, gap = SECOND; left > 0; left -= gap, gap = 10 * MINUTE) {
    await stage.scheduler.runFor(Math.min(left, gap));
    await statusOf(stage);
  }
}

function pausedIn({ slots }: Status): Status['slots'] {
  return slots.filter(({ state, reason }) => state === 'paused' || reason?.includes('tokenwheel resume'));
}

/** Waits until all is as it should be and has stayed so for `settle`. Gives the slots that are paused. */
async function converge(stage: Stage, down: string | undefined): Promise<Status['slots']> {
  const { facts } = stage.watch;
  const since = stage.now();
  let [confirmedAt, lateFaults] = [since, 0];
  for (;;) {
    await stage.scheduler.runFor(stage.climate.settle + MINUTE + 20 * SECOND);
    const status = await statusOf(stage);
    const paused = pausedIn(status);
    const calm: Calm = {
      since,
      down,
      members: stage.watch.census.clusters.map(({ name }) => name),
      paused: new Set(paused.map(({ cluster, credential }) => `${cluster}/${credential}`)),
    };
    const [fault] = [...shortcomings(stage.watch, calm), ...complaints(stage.watch, status, calm)];
    const late = stage.now() > since + PATIENCE;
    // A busy fleet may never fall quiet, and one look can catch a renewal under way.
    if (fault && late && ++lateFaults < LAST_LOOKS) continue;
    if (!fault && (late || stage.now() > facts.lastWriteAt + stage.climate.settle + MINUTE)) return paused;
    if (fault && late) stage.note?.(`status: ${JSON.stringify(status)}`);
    if (fault && late) throw fault;
    if (fault && stage.now() > confirmedAt + REMOVE_AFTER) {
      confirmedAt = stage.now();
      stage.sweep(true);
    }
  }
}

/**
 * Revoking an earlier value is work that is due, and promise 2 judges its time. `status` does not list every such value:
 * not one that was kept, is known by its mark alone, or has just expired. What expired long ago is the sweep's.
 */
function isEarlierMark({ watch: { facts }, climate }: Stage, name: string): boolean {
  return facts.values.some((value) => {
    const slot = facts.wishes.slots.get(value.slot);
    const isIts = name.endsWith(generationOf(value)) || name === `bootstrap-token-${value.text.slice(0, 6)}`;
    return isIts && slot && facts.inForce(slot) !== value && facts.ground.now() < value.expiresAt + climate.settle;
  });
}

/** A founder's first anchor stands for no value of the checker's, so its time is judged here. */
function isSpentFirstAnchor({ watch: { facts }, climate }: Stage, cluster: string, name: string): boolean {
  const replacedAt = facts.publications.get(`${cluster}/${ACCESS}`)?.[0]?.at ?? Infinity;
  return name.endsWith(FIRST) && facts.ground.now() >= replacedAt + climate.settle - SLACK;
}

/** Promises 9 and 10: with nothing due, a resync writes nothing and reads no value, and a lost table costs no value. */
async function tryEpilogue(stage: Stage, people: People, epilogue: History['epilogue']): Promise<void> {
  const { slots, deliveries } = await statusOf(stage);
  const { facts } = stage.watch;
  const span = epilogue === 'idle' ? 10 * SECOND : 2 * stage.climate.settle + MINUTE;
  const end = stage.now() + span + MINUTE;
  const ownAccess = [...facts.wishes.slots.values()].filter(({ credential }) => credential === '@access');
  const accessDue = ownAccess.some((slot) => (facts.inForce(slot)?.mintedAt ?? 0) + 1.8 * HOUR < end);
  const times = slots.flatMap(({ renewAt, earlier = [] }) => [renewAt, ...earlier.map(({ revokeAt }) => revokeAt)]);
  const recent = facts.lastWriteAt > stage.now() - stage.climate.settle - MINUTE;
  const held = slots.some(({ heldBy }) => heldBy) || deliveries.some(({ state }) => state === 'pending');
  if (accessDue || recent || held || times.some((time) => time && Date.parse(time) < end)) return;

  // Once its cluster is back, what was kept is revoked like any earlier value.
  const isDue = (value: Value): boolean => facts.givenUp.has(generationOf(value)) && isEarlierMark(stage, value.name);
  const working = facts.values.filter((value) => value.works() && value.expiresAt > end && !isDue(value));
  const known = facts.values.length;
  // A sweep that was recorded, and whose wake-up was lost, is still due.
  let swept = facts.orders.some(({ action, closedAt }) => action === 'sweep' && closedAt === Infinity);
  stage.onCall = ({ name, writes: tries, args: [target, manifest], worker, host = '' }) => {
    // A confined login learns that a namespace is missing by trying to bind itself there.
    const { namespace } = name === 'kube.create' ? (manifest as Manifest).metadata : {};
    const writes = tries && !(namespace && !stage.hosts.get(host)?.objects.peek(NAMESPACE, { name: namespace }));
    swept ||= worker.sweeps !== undefined;
    const readsMirror =
      name === 'secrets.read' && !/tokenwheel\/(clusters|logins)\/|(^|:)(shared|platform)\//.test(String(target));
    const deleted = name === 'kube.delete' && (manifest as ObjectRef).name;
    if (deleted && (isEarlierMark(stage, deleted) || isSpentFirstAnchor(stage, nameOf(host), deleted))) return;
    if (epilogue === 'idle' && !swept && (readsMirror || (writes && /^(secrets|kube)/.test(name))))
      stage.scheduler.halt(new Violation('9: an idle resync was not free', `${name} by ${worker.name}`));
  };
  if (epilogue === 'loseTable') people.act({ do: 'loseTable' });
  await stage.scheduler.runFor(1);
  people.act({ do: epilogue === 'idle' ? 'resync' : 'apply' });
  await stage.scheduler.runFor(span);
  const lost = working.find((value) => !value.works()) ?? facts.values[known];
  if (lost && epilogue === 'loseTable') throw new Violation('10: a lost table cost a value', lost.name);
}

function hasValuePutBack({ watch: { facts } }: Stage): boolean {
  return [...facts.publications.values()].some((all) =>
    all.slice(0, -1).some(({ value }) => value === all.at(-1)?.value),
  );
}

async function recover(
  stage: Stage,
  people: People,
  { staysDown, epilogue, steps, careless = false }: History,
): Promise<void> {
  const { scheduler, faults } = stage;
  stage.note?.('== the faults stop');
  faults.stop();
  if (staysDown) faults.begin('down', Infinity, staysDown);
  await scheduler.runFor(Math.max(faults.busyUntil - stage.now(), 0) + 10 * SECOND);
  people.outsiders.evictSquatters();
  await people.applyIfInDoubt();
  people.regrant();
  const resume = (slots: Status['slots']): void => {
    for (const { cluster, credential } of slots) people.act({ do: 'resume', cluster, credential, local: false });
  };
  await people.administrators.finish(careless, staysDown, async () => resume(pausedIn(await statusOf(stage))));
  await people.applyIfInDoubt();
  people.outsiders.evictUnimported();
  people.outsiders.evictKept();
  const paused = await converge(stage, staysDown);
  resume(paused);
  const [stuck] = paused.length > 0 ? await converge(stage, staysDown) : [];
  if (stuck && stuck.cluster !== staysDown)
    throw new Violation('3: resume did not end a pause', `${stuck.cluster}/${stuck.credential}`);
  if (people.maintenance.isUnderWay && !staysDown) {
    await scheduler.runFor(stage.climate.resync + 15 * MINUTE);
    people.maintenance.finish();
    await scheduler.runFor(stage.climate.resync + MINUTE);
    await converge(stage, undefined);
  }
  const did = (...actions: string[]): boolean => steps.some((step) => actions.includes(step.do));
  // Only the table knows that a value made for an earlier declaration was put back on purpose.
  if (
    !epilogue ||
    staysDown ||
    did('uninstall') ||
    (epilogue === 'loseTable' && hasValuePutBack(stage) && did('edit', 'type', 'rebuild'))
  )
    return;
  if (faults.sprung > 0 || did('withhold', 'register', 'retag', 'deregister')) {
    // A write that landed late may have left a tag, an anchor or a spare Secret, and a missing right a found object
    // unread, as has a lost event another tool's edit. A resync puts that right.
    people.act({ do: 'resync' });
    await converge(stage, undefined);
  }
  if (stage.watch.fleet.isAdding) {
    // A name with no passes of its own gets one at the fleet's next resync. Its login is deleted only once no read can
    // still show that it was made.
    await scheduler.runFor(Math.max(LONGEST_ADD, stage.climate.resync) + 2 * stage.climate.settle);
    await converge(stage, undefined);
  }
  await tryEpilogue(stage, people, epilogue);
}

/** Plays a history to its end, or to the first broken promise. The same history always gives the same outcome. */
export async function play(history: History, trace?: string[]): Promise<Outcome> {
  const stage = new Stage(history, trace);
  // The founders were registered while this table stood, so it has nothing to recover.
  await refreshRegistered({ ...stage.storeDeps, secrets: stage.secrets } as EngineDeps);
  const people = new People(stage, history);
  const { scheduler, faults } = stage;

  let violation: Outcome['violation'];
  let beyond = 0;
  try {
    await scheduler.runFor(stalenessOf(stage.climate));
    for (const { after, ...action } of history.steps) {
      await watchFor(stage, after);
      people.act(action);
      if (action.do === 'wait') await watchFor(stage, action.lasts ?? 0);
    }
    await scheduler.runFor(5 * SECOND);

    await recover(stage, people, history);
  } catch (error) {
    if (error instanceof Violation) violation = { rule: error.rule, detail: error.message };
    else if (error instanceof BeyondPromises) beyond = 1;
    else throw error;
  }
  const excuses = Object.fromEntries([...stage.watch.facts.excused].map(([excuse, uses]) => [excuse, uses.size]));
  return { violation, excuses, totals: { calls: faults.calls, passes: stage.passes, faults: faults.sprung, beyond } };
}
