import type { Worker } from '../call.ts';
import type { Command } from '../history.ts';
import { clusterOf, type Facts, generationOf, type Value, Violation } from './facts.ts';
import type { Change } from './fleet.ts';
import { objectsOfOurs } from './former.ts';
import { loginOf, nameOf, storedLogins, twinOf } from './roster.ts';
import type { Watch } from './watch.ts';

// Promise 11: a command that ends with 0 has done what it says, and one that ends with 2 has done nothing.

/** Minted values that were published before this time and still work, and that nobody has given up in so many words. */
function survivors(facts: Facts, before: number): Value[] {
  return facts.values.filter(
    (value) =>
      value.mintedAt !== undefined &&
      (value.publishedAt ?? Infinity) < before &&
      value.works() &&
      !facts.excuse(value.name, value.restoredAt !== undefined && 'restored') &&
      !facts.excuse(value.name, facts.givenUp.get(generationOf(value))),
  );
}

function requireDead(facts: Facts, slot: string, { startedAt }: Worker, rule: string): void {
  const contested = facts.ordersFor(slot, 'resume', 'rollback').some(({ closedAt }) => closedAt >= startedAt);
  const alive = survivors(facts, startedAt).find(
    (value) => value.slot === slot && !facts.excuse(value.name, facts.wasLostWithTable(value) && 'lostWithTable'),
  );
  if (alive && !contested) throw new Violation(rule, alive.name);
}

export function judgeDone(facts: Facts, command: Command, id: string, worker: Worker): void {
  const slot = facts.wishesSince(worker.startedAt, 'unaware')[0]?.slots.get(id);
  if (command === 'revoke' || command === 'revokeNow') {
    if (slot?.minted === false) throw new Violation('11: said that it revoked what it only reads', id);
    requireDead(facts, id, worker, `11: ${command} said done too soon`);
  }
  // One that was asked for a moment earlier may serve both.
  const renewed = (facts.publications.get(id)?.at(-1)?.at ?? 0) >= worker.startedAt;
  if (command === 'rotate' && slot?.minted && !renewed) throw new Violation('11: rotate said done, and did not', id);
}

export function judgeEmergency(facts: Facts, done: boolean, dead: string[], worker: Worker): void {
  for (const slot of dead) requireDead(facts, slot, worker, '11: confirmed dead, and works');
  for (const { slot } of done ? facts.values : [])
    requireDead(facts, slot, worker, '11: an emergency ended with 0 over a value that works');
}

/** `run` ended with 0. Whatever was asked before it began has at least been tried. */
export function judgeRun(facts: Facts, { startedAt }: Worker): void {
  const lost = facts.orders.find(
    ({ at, reopenedAt = at, notBefore, closedAt, tried }) =>
      Math.max(reopenedAt, notBefore) < startedAt && closedAt === Infinity && !tried,
  );
  if (lost) throw new Violation('11: run ended with 0 and left a request untried', `${lost.action} ${lost.row}`);
}

export function judgeBadInput({ name, wrote }: Worker): void {
  if (wrote) throw new Violation('11: bad input changed something', `${wrote} by ${name}`);
}

export function judgeAdded({ facts, fleet }: Watch, change: Change): void {
  fleet.finished(change);
  if (change.doneAt === undefined || fleet.wasContested(change)) return;
  const { host = '', token = '' } = loginOf(facts.ground, change.name ?? '') ?? {};
  if (!facts.ground.hosts.get(host)?.userOf(token))
    throw new Violation('11: a cluster was said to be added, and has no working login', change.name ?? '');
}

/** A removal said done. `clean`: it named nothing that stays. */
export function judgeRemoved({ facts, fleet }: Watch, change: Change, clean: boolean): void {
  const { ground } = facts;
  const concerns = (cluster: string): boolean => (change.name ?? cluster) === cluster;
  fleet.finished(change);
  const isLost = (value: Value): boolean => facts.excuse(value.name, facts.excuseOutOfReach(value));
  const alive = survivors(facts, change.startedAt).find((value) => concerns(clusterOf(value)) && !isLost(value));
  if (alive && clean) throw new Violation('11: a cluster was said to be removed, and a value works', alive.name);
  if (!clean || fleet.wasContested(change)) return;
  const login = storedLogins(ground).find(({ name, secret }) => concerns(name) && secret === ground.logins.get(name));
  if (login) throw new Violation('11: a cluster was said to be removed, and is registered', login.secret);
  // What another name of the cluster wants stays.
  const shared = facts
    .wishesSince(change.startedAt)
    .some(({ objects }) =>
      [...objects.values()].some(({ claims }) =>
        claims.some(({ name }) => !concerns(name) && twinOf(name) === twinOf(change.name ?? '')),
      ),
    );
  for (const host of shared ? [] : ground.hosts.keys()) {
    const [left] = concerns(nameOf(host)) ? objectsOfOurs(facts, host) : [];
    if (left) throw new Violation('11: a cluster was said to be removed, and holds a Secret of ours', left);
  }
}
