import { outageMarginOf } from '../../core/status/margin.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { State, Status } from '../../model/status.ts';
import { teamOf } from '../../model/teams.ts';
import { objectsOf } from './counts.ts';
import type { Snapshot } from './snapshot.ts';

export interface StatusFilter {
  cluster?: string | undefined;
  credential?: string | undefined;
  team?: string | undefined;
  state?: State | undefined;
}

/** A mistyped name would otherwise show nothing, and exit as if all were well. */
function checkName(what: string, name: string | undefined, known: readonly string[]): void {
  if (name === undefined || known.includes(name)) return;
  throw new InputError(`there is no ${what} "${name}". ${suggest(name, [...new Set(known)])}`);
}

function checkNames({ status, config }: Snapshot, { cluster, credential, team }: StatusFilter): void {
  const entries = [...status.slots, ...status.owed];
  const clusters = [
    ...status.clusters.map(({ name }) => name),
    ...status.owed.flatMap((owed) => [owed.cluster, owed.former ?? owed.cluster]),
  ];
  if (cluster !== AWS_CLUSTER) checkName('cluster', cluster, clusters);
  checkName('credential', credential, [...config.credentials.keys(), ...entries.map((entry) => entry.credential)]);
  checkName('team', team, config.teams);
}

/** The part of the status that passes every filter given. A credential or a team brings the clusters that it is in. */
export function filterStatus(snapshot: Snapshot, filter: StatusFilter): Status {
  checkNames(snapshot, filter);
  const { status, config } = snapshot;
  const { cluster, credential, team, state } = filter;
  if ((cluster ?? credential ?? team ?? state) === undefined) return status;

  const isHere = (...names: (string | undefined)[]): boolean => cluster === undefined || names.includes(cluster);
  const isNamed = (entry: { credential?: string | undefined; name?: string }): boolean =>
    (credential === undefined || entry.credential === credential) &&
    (team === undefined || [entry.credential, entry.name].some((name) => name && teamOf(config, name) === team));
  const isInState = (entry: { state: State }): boolean => state === undefined || entry.state === state;

  const slots = status.slots.filter((slot) => isHere(slot.cluster) && isNamed(slot));
  const deliveries = status.deliveries.filter((delivery) => isHere(delivery.cluster) && isNamed(delivery));
  const owed = status.owed.filter((entry) => isHere(entry.cluster, entry.former) && isNamed(entry));
  const byName = (credential ?? team) !== undefined;
  const hosts = new Set([...slots, ...deliveries, ...owed].map((entry) => entry.cluster));
  const shown = {
    clusters: status.clusters.filter(({ name }) => isHere(name) && (!byName || hosts.has(name))).filter(isInState),
    slots: slots.filter(isInState),
    deliveries: deliveries.filter((delivery) => isInState(delivery) || (state && objectsOf(delivery)[state])),
    findings: byName ? [] : status.findings.filter((found) => isHere(found.cluster) && isInState(found)),
    owed: owed.filter(isInState),
  };
  // The count is the whole fleet's. It concerns this part only if something in it is being removed.
  const removing =
    [...shown.clusters, ...shown.slots, ...shown.findings].some((entry) => entry.state === 'removing') ||
    shown.deliveries.some((delivery) => objectsOf(delivery).removing);
  const withAws = status.aws && isHere(AWS_CLUSTER) && (!byName || hosts.has(AWS_CLUSTER)) && isInState(status.aws);
  return {
    ...shown,
    heldRemovals: removing ? status.heldRemovals : 0,
    outageMargin: outageMarginOf(shown, snapshot.at),
    ...(withAws && { aws: status.aws }),
  };
}
