import { type Action, isRegistered, type Labels, type Member, MINUTE, REMOVE_AFTER, type Trap } from './history.ts';
import type { Random } from './random.ts';

export type Move = readonly [weight: number, draw: () => Action[]];

const WITHHELD = ['secrets', 'secrets', 'serviceaccounts/token', 'serviceaccounts', 'rolebindings', 'tokenreviews'];

export function drawLabels(random: Random): Labels {
  return random.pick<Labels>([{}, { env: 'prod' }, { env: 'prod' }, { env: 'test' }, { tier: 'gold' }]);
}

/** What administrators do to the fleet. `edge` comes, goes and moves, `shop` joins, and `hub` stays to the end. */
export function fleetMoves(random: Random, clusters: readonly Member[]): Move[] {
  const registered = clusters.filter(isRegistered);
  const free = Number(!clusters.some((member) => member.name === 'edge' && !registered.includes(member)));
  const add = (elsewhere: boolean = false): Action => ({
    do: 'add',
    cluster: 'edge',
    asIs: random.chance(0.25),
    labels: drawLabels(random),
    elsewhere,
    many: random.maybe(0.2, true),
  });
  const how = (): 'keep' | 'abandon' | undefined => random.pick([undefined, undefined, 'keep', 'abandon']);
  const remove = (cluster: string = 'edge'): Action => ({ do: 'remove', cluster, how: how() });
  const killed = (action: Action, writes: number): Action[] => {
    const effect = random.pick(['crashBefore', 'crashAfter'] as const);
    const trap: Trap = { do: 'trap', on: 'write', by: action.do, skip: random.between(0, writes), effect };
    return [trap, action, ...(random.chance(0.5) ? [{ do: 'repeat' } as const] : [])];
  };
  const join = (): Action => ({ do: 'join', cluster: 'shop', labels: drawLabels(random) });
  const label = (): Action => {
    const set = drawLabels(random);
    return { do: 'label', cluster: random.pick(registered)?.name ?? 'edge', set, unset: set.env ? [] : ['env'] };
  };
  const edit = (): Action => {
    const labels = drawLabels(random);
    return random.weighted<Action>([
      [3, { do: 'retag', cluster: random.pick(clusters).name, set: labels, unset: labels.env ? [] : ['env'] }],
      [3, { do: 'register', cluster: 'edge', labels, elsewhere: random.chance(0.4) }],
      [1, { do: 'deregister', cluster: 'edge' }],
    ]);
  };
  /** The second starts while the first is under way. */
  const together = (): Action[] => {
    const [first, second] = [0, 1].map(() => random.pick([add, () => add(true), remove, label])());
    return [first, { ...second, after: random.between(1, random.pick([300, 3000])) }];
  };
  const afterMove = (): Action[] =>
    random.pick<Action[]>([
      [],
      [{ do: 'emergency' }],
      [add()],
      [{ do: 'remove', cluster: 'edge', formerOnly: random.chance(0.5) }],
      [{ do: 'wait', lasts: REMOVE_AFTER + MINUTE }, { do: 'sweep', confirm: false }, add()],
    ]);
  const withhold = (): Action => ({
    do: 'withhold',
    cluster: random.pick(clusters).name,
    resource: random.pick(WITHHELD),
    lasts: random.between(MINUTE, 25 * MINUTE),
  });
  return [
    [3 * free, () => [add()]],
    [2 * free, () => [add(), add()]],
    [3 * free, () => killed(add(random.chance(0.3)), 16)],
    [1 * free, () => [{ do: 'add', cluster: 'edge', asIs: random.chance(0.3), labels: {}, oversized: true }]],
    [6 * free, () => [add(true), ...afterMove()]],
    [3 * free, () => [remove()]],
    [3 * free, () => killed(remove(), 50)],
    [2 * free, () => [{ do: 'remove', cluster: 'edge' }, ...killed(add(random.chance(0.3)), 12)]],
    [1 * free, () => [{ do: 'ail', kind: 'down', cluster: 'edge', lasts: 20 * MINUTE }, remove()]],
    [3, () => [join(), ...(random.chance(0.3) ? [random.pick([join(), remove('shop')])] : [])]],
    [1, () => killed(join(), 10)],
    [5, () => [label(), ...(random.chance(0.3) ? [{ do: 'emergency' } as const] : [])]],
    [1, () => killed(label(), 8)],
    [5 * free, together],
    [6, () => [edit(), ...(random.chance(0.5) ? [edit()] : [])]],
    [registered.length === clusters.length ? 1 : 0, () => killed({ do: 'uninstall', how: how() }, 80)],
    [clusters.some(({ access }) => access === 'own') ? 4 : 0, () => [withhold()]],
  ];
}
