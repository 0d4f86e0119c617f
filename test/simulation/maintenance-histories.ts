import { type Action, type History, isRegistered, MINUTE, type Renewable, SECOND, type Step } from './history.ts';
import type { Random } from './random.ts';
import { FLEET, script, web } from './script.ts';

// Histories in which a cluster gets a new authority or signing key, or is restored from a backup.

function inserted(steps: readonly Step[], random: Random, ...actions: Action[]): Step[] {
  const all = [...steps];
  let at = all.findIndex((step) => step.do === 'apply');
  for (const action of actions) {
    at = random.between(at + 1, all.length);
    all.splice(at, 0, { ...action, after: random.between(1, random.pick([5 * SECOND, 12 * MINUTE])) });
  }
  return all;
}

/** It begins among the history's own steps or, so that they all come after it, is finished before them. */
export function withRenewal(history: History, random: Random): History {
  const { name: cluster, access } = random.pick(history.clusters);
  const has = (...actions: string[]): boolean => history.steps.some((step) => actions.includes(step.do));
  if (!(isRegistered({ name: cluster, access }) || access === 'configured') || has('rebuild')) return history;
  const what = random.pick<Renewable>(['authority', 'signingKey']);
  const clusters = history.clusters.map((member) => ({ ...member, private: member.name === cluster }));
  const begin: Action = { do: 'renew', what, phase: 'begin', cluster };
  // Only the table has the new authority of a login that someone else keeps.
  const epilogue = what === 'authority' && history.epilogue === 'loseTable' ? 'idle' : history.epilogue;
  if (has('loseTable') || history.document.rights || random.chance(0.6))
    return { ...history, clusters, epilogue, steps: inserted(history.steps, random, begin) };
  const calm = (history.climate?.resync ?? 30 * MINUTE) + 15 * MINUTE;
  const prologue: Step[] = [
    { do: 'apply', after: 0 },
    { ...begin, after: 2 * MINUTE },
    { ...begin, phase: 'finish', after: calm },
    { do: 'wait', after: calm },
  ];
  return { ...history, clusters, epilogue, steps: [...prologue, ...history.steps] };
}

/** A fixed fleet, with the history's own faults and rotations between a backup and its restore, and after. */
export function withRestore(history: History, random: Random): History {
  const kept = [
    'apply',
    'wait',
    'resync',
    'run',
    'sweep',
    'rotate',
    'revokeNow',
    'rotateAccess',
    'trap',
    'weather',
    'ail',
  ];
  const cluster = random.pick(['hub', 'edge']);
  const credentials = { web: web({ clusters: '*', overlap: random.maybe(0.5, '0m') }) };
  const slot = { credential: 'web', cluster, local: false };
  const steps = inserted(
    history.steps.filter((step) => kept.includes(step.do)),
    random,
    { do: 'wait', lasts: 8 * MINUTE },
    { do: 'backUp', cluster },
    { do: random.pick(['rotate', 'revokeNow'] as const), ...slot },
    { do: 'wait', lasts: random.pick([1, 12, 150]) * MINUTE },
    { do: 'restore', what: random.pick(['namespace', 'etcd'] as const), cluster },
  );
  return { ...script({ ...FLEET, credentials }), seed: history.seed, climate: history.climate, steps };
}
