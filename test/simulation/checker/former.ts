import type { Worker } from '../call.ts';
import { MAX_SKEW, REMOVE_AFTER } from '../history.ts';
import { SECRETS, Violation, type Facts } from './facts.ts';
import { nameOf, REGISTRATIONS, storedLogins } from './roster.ts';
import type { Watch } from './watch.ts';

// A cluster whose name has moved to another is cleaned up like one that left.

export function requireRipe(facts: Facts, cluster: string, what: string, { startedAt }: Worker): void {
  const [first = 0] = facts.moves.get(cluster) ?? [];
  const ripe = facts.ground.now() >= first + REMOVE_AFTER - 2 * MAX_SKEW;
  if (!ripe && startedAt > first && !facts.wasHurried(`${cluster}/`, 0))
    throw new Violation('5: removed from a former cluster before removeAfter', what);
}

/** The delivered Secrets in a twin that nothing excuses. */
export function objectsOfOurs(facts: Facts, host: string): string[] {
  const name = nameOf(host);
  return (facts.ground.hosts.get(host)?.objects.peekAll(SECRETS) ?? []).flatMap((object) => {
    if (!facts.isOurs(object) || !facts.valueOf(object)) return [];
    const { uid, namespace, creationTimestamp = '' } = object.metadata;
    const madeAt = Date.parse(creationTimestamp);
    const excuse =
      (facts.strays.has(uid) && 'late') ||
      facts.forsaking(name, madeAt) ||
      (madeAt <= facts.tableLostAt && 'lostWithTable') ||
      ((facts.wasCutOffAfter(name, madeAt) || facts.undiscovered.has(host)) && 'noWayIn');
    return facts.excuse(uid, excuse) ? [] : `${host}/${namespace}/${object.metadata.name}`;
  });
}

export function* formerLeftovers(
  { facts, census }: Watch,
  isHeld: (cluster: string) => boolean,
  down: string | undefined,
): Generator<Violation> {
  const { ground } = facts;
  for (const [host, twin] of ground.hosts) {
    const [left] =
      ground.clusters.get(nameOf(host)) !== twin && !isHeld(nameOf(host)) ? objectsOfOurs(facts, host) : [];
    if (left) yield new Violation('5: a former cluster kept a Secret', left);
  }
  for (const { name, secret } of storedLogins(ground)) {
    const inUse = census.clusters.some((member) => member.name === name) && ground.logins.get(name) === secret;
    const others = secret.startsWith(REGISTRATIONS) && facts.registeredByOthers.has(name);
    // A replaced login stays until its cluster has been seen to refuse it.
    if (!inUse && !others && !isHeld(name) && name !== down)
      yield new Violation('5: a login that is not in use was never removed', secret);
  }
}
