import type { Action, History, Trap } from './history.ts';
import { SECOND_NAME } from './scenery.ts';
import {
  add,
  APPLY,
  copyIn,
  EMERGENCY,
  FLEET,
  remove,
  RESYNC,
  script,
  SWEEP,
  trap,
  wait,
  weather,
  web,
} from './script.ts';

const BY_LABEL = { ...FLEET, credentials: { web: web() }, ...copyIn('edge', { clusters: 'env=prod' }) };
const GIVEN = { ...BY_LABEL, clusters: FLEET.clusters.map((member) => ({ ...member, access: 'asIs' as const })) };
const HUB = { ...FLEET, clusters: FLEET.clusters.slice(0, 1) };
const STALE = weather('staleReads', 30);
const UNLABEL: Action = { do: 'label', cluster: 'edge', set: {}, unset: ['env'] };
const MOVE = add({ elsewhere: true });

function by(command: string, fault: Trap): Trap {
  return { ...fault, by: command };
}

/** Changes to the fleet that race each other, a pass or a stale read. Each turns on its timing, so play it with many seeds. */
export const FLEET_HISTORIES: Record<string, History> = {
  'a stale read does not bring a label back': script(BY_LABEL, APPLY, wait(6), STALE, UNLABEL, EMERGENCY, wait(2)),
  'a stale read does not bring back the label of a cluster that was added as it is': script(
    GIVEN,
    APPLY,
    wait(6),
    STALE,
    UNLABEL,
    EMERGENCY,
    wait(2),
  ),
  'the event of our own write does not drop a new cluster': script(
    HUB,
    APPLY,
    wait(6),
    STALE,
    add({ asIs: true }),
    wait(2),
  ),
  'an event does not bring back one that was removed': script(
    GIVEN,
    APPLY,
    wait(6),
    STALE,
    remove(),
    wait(2),
    RESYNC,
    wait(2),
  ),
  'an add that lands during a removal is not torn down': script(
    FLEET,
    APPLY,
    wait(6),
    by('remove', { ...trap('table.put', 'stallBefore', 3.3, 'lease'), skip: 6 }),
    remove(),
    wait(2),
    add(),
    wait(3),
  ),
  "a former cluster's pass leaves alone the role of an add that moves back": script(
    FLEET,
    APPLY,
    wait(6),
    MOVE,
    wait(22),
    trap('kube.delete', 'stallBefore', 3, 'clusterroles'),
    SWEEP,
    STALE,
    wait(1.5),
    add(),
    wait(5),
  ),
  'a stale read does not drop a cluster that was added with all contexts': script(
    HUB,
    APPLY,
    wait(6),
    STALE,
    add({ many: true }),
    RESYNC,
    wait(2),
  ),
  'the loser of two adds leaves nothing behind': script(
    HUB,
    APPLY,
    by('add', trap('secrets.create', 'stallBefore', 1)),
    add(),
    MOVE,
    wait(2),
    { do: 'uninstall' },
    wait(8),
  ),
  'an emergency ends the access to a former cluster': script(FLEET, APPLY, wait(1), MOVE, wait(1), EMERGENCY, wait(1)),
  'a rename leaves no gap': script(
    {
      ...FLEET,
      secrets: { copy: { from: 'web', metadata: { namespace: 'apps', name: 'copy' }, restart: ['deployment/web'] } },
    },
    APPLY,
    wait(1),
    add({ cluster: SECOND_NAME }),
    wait(10),
    remove(),
    wait(10),
  ),
};
