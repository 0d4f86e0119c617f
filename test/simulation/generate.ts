import { AWS } from './checker/wishes.ts';
import { drawCredential } from './draw-credential.ts';
import { drawLabels, fleetMoves, type Move } from './draw-fleet.ts';
import {
  type Action,
  type Delivery,
  type Document,
  edited,
  type Effect,
  FINDERS,
  type History,
  HOUR,
  type Member,
  MINUTE,
  REMOVE_AFTER,
  SECOND,
  type Selector,
  type SlotName,
  type Step,
  type Trap,
} from './history.ts';
import { Random } from './random.ts';
import { ADOPTED, WORKLOAD, type Adopted } from './scenery.ts';
import { varied } from './vary.ts';

const GAPS = [
  [3, 300],
  [2, 5 * SECOND],
  [3, 2 * MINUTE],
  [4, 8 * MINUTE],
  [1, 30 * MINUTE],
] as const;
const EFFECTS: (readonly [number, Effect])[] = [
  [2, 'crashBefore'],
  [2, 'crashAfter'],
  [5, 'stallBefore'],
  [2, 'stallAfter'],
  [1, 'lostRequest'],
  [2, 'lostReply'],
  [2, 'lateLanding'],
  [1, 'throttle'],
];
/** The calls on which most turns, and how many of each may pass first. */
const TARGETS = [
  [5, ['write', 14]],
  [3, ['', 40]],
  [4, ['secrets.promote', 0]],
  [1, ['secrets.put', 0]],
  [1, ['secrets.create', 1]],
  [1, ['secrets.describe', 2]],
  [2, ['kube.delete', 1]],
  [2, ['kube.apply', 1]],
  [2, ['kube', 8]],
  [2, ['table.put', 8]],
] as const;

/** Nobody here could take a kept certificate out of the way when its cluster comes back. */
function withoutKeep(step: Step): Step {
  return step.do === 'remove' && step.how === 'keep' ? { ...step, how: undefined } : step;
}

/** Draws one history. Most are small, since most bugs need one slot, and each leaves out some kinds of step altogether. */
class Author {
  private readonly random: Random;
  private readonly clusters: Member[];
  private readonly adopted: Adopted[];
  /** In this history clusters come and go, or have their labels or tokenwheel's rights changed. */
  private readonly administered: boolean;
  private document: Document;

  constructor(random: Random) {
    this.random = random;
    this.administered = random.chance(0.5);
    this.clusters = ['hub', 'edge', 'far']
      .slice(
        0,
        random.weighted([
          [this.administered ? 1 : 7, 1],
          [4, 2],
          [1, 3],
        ]),
      )
      .map((name) => this.member(name));
    this.adopted = (Object.keys(ADOPTED) as Adopted[]).filter(() => random.chance(0.06));
    this.document = {
      maxRemovals: random.pick([0, 1, 10, 10]),
      credentials: {},
      secrets: {},
      certificateIn: this.cluster(),
    };
    for (
      let more = random.weighted([
        [5, 1],
        [2, 2],
        [1, 3],
      ]);
      more > 0;
      more--
    )
      this.declare(this.credentialName());
    for (
      let more = random.weighted([
        [3, 0],
        [5, 1],
        [1, 2],
      ]);
      more > 0;
      more--
    )
      this.deliver();
  }

  history(seed: number): History {
    const { random, clusters, adopted, document } = this;
    const some = (all: Move[], share: number): Move[] => all.filter(([weight]) => weight > 0 && random.chance(share));
    const moves = this.administered
      ? [...some(this.moves(), 0.3), ...some(fleetMoves(random, clusters), 0.6)]
      : some(this.moves(), 0.6);
    const steps: Step[] = [...(random.chance(0.2) ? [this.trap()] : []), { do: 'apply' } as const].map((action) => ({
      ...action,
      after: 0,
    }));
    if (this.administered && random.chance(0.5))
      steps.push({ do: 'weather', kind: 'staleReads', lasts: random.between(5, 90) * MINUTE, after: SECOND });
    for (let more = moves.length > 0 ? random.between(2, 9) : 0; more > 0; more--) {
      const actions = [...(random.chance(0.45) ? [this.trap()] : []), ...random.weighted(moves)()];
      steps.push(
        ...actions.map((action, index) => ({
          ...action,
          after:
            'after' in action
              ? action.after
              : index > 0 && actions[index - 1]?.do === 'trap'
                ? 0
                : random.between(1, random.weighted(GAPS)),
        })),
      );
    }
    const staysDown =
      clusters.length > 1 && !this.administered && random.chance(0.1) ? clusters.at(-1)?.name : undefined;
    return {
      seed,
      clusters,
      adopted,
      spent: adopted.length === 0 ? random.maybe(0.06, random.pick([1, 2, 11])) : undefined,
      document,
      steps: JSON.stringify([document, steps]).includes('"tls"') ? steps.map(withoutKeep) : steps,
      staysDown,
      careless: this.administered && random.chance(0.5) ? true : undefined,
      climate: {
        settle: random.pick([3, 4, 5, 5]) * MINUTE,
        resync: random.pick([15, 30, 30, 45]) * MINUTE,
        stale: random.pick([0.2, 0.6, 0.9]),
        throttled: random.pick([0.03, 0.12, 0.25]),
        flaky: random.pick([0.02, 0.06, 0.12]),
      },
      epilogue: random.pick([undefined, 'idle', 'loseTable']),
    };
  }

  private member(name: string): Member {
    const { random, administered } = this;
    if (name !== 'hub' && random.chance(administered ? 0.1 : 0.4)) return { name, access: random.pick(FINDERS) };
    const labels = drawLabels(random);
    if (random.chance(0.12)) return { name, access: random.pick(['configured', 'keyless'] as const), labels };
    return { name, access: random.chance(administered ? 0.6 : 0.2) ? 'own' : 'asIs', labels };
  }

  private moves(): Move[] {
    const { random } = this;
    const lasts = (): number => random.between(MINUTE, 25 * MINUTE);
    const command =
      (...names: ('rotate' | 'revokeNow' | 'rollback' | 'revoke' | 'pause' | 'resume')[]) =>
      (): Action[] => {
        const slot = this.anySlot();
        return names.map((name) => ({ do: name, ...slot, local: random.chance(0.15) }));
      };
    return [
      [8, command('rotate')],
      [2, command('revokeNow')],
      [3, command('rotate', 'rollback')],
      [1, command('rollback')],
      [1, command('revoke')],
      [1, command('pause')],
      [1, command('revoke', 'resume')],
      [1, command('resume')],
      [2, () => [{ do: 'webhook', ...this.slot(), revokeNow: random.chance(0.3), message: random.between(1, 2) }]],
      [1, () => [{ do: 'revokeOne', ...this.anySlot(), back: random.between(0, 1) }]],
      [
        this.clusters.some(({ access }) => access === 'own') ? 5 : 0,
        () => [{ do: 'rotateAccess', cluster: this.cluster() }],
      ],
      [2, () => [{ do: 'wait' }]],
      [1, () => [{ do: 'resync' }]],
      [1, () => [{ do: 'emergency' }]],
      [
        1,
        () => [
          { do: 'trap', on: 'table.put', holding: 'requests', skip: 0, effect: 'crashAfter' },
          ...command(random.pick(['rotate', 'revokeNow']))(),
          { do: 'run' },
        ],
      ],
      [
        1,
        () => [
          { do: 'weather', kind: 'noSchedule', lasts: 2 * HOUR },
          { do: 'wait', lasts: 2 * HOUR },
        ],
      ],
      [4, () => this.mistake()],
      [2, () => [{ do: 'sweep', confirm: random.chance(0.3) }]],
      [1, () => [{ do: 'loseTable' }, { do: 'apply' }]],
      [3, () => [{ do: 'weather', kind: 'staleReads', lasts: 2 * lasts() }]],
      [
        3,
        () => [
          {
            do: 'weather',
            kind: random.pick(['skew', 'badQueue', 'throttling', 'flakyNetwork', 'shortLists']),
            lasts: lasts(),
          },
        ],
      ],
      [
        3,
        () => [
          {
            do: 'ail',
            kind: random.pick(['down', 'down', 'slow', 'issuingDuds', 'readOnly', 'fleetStalled']),
            cluster: this.cluster(),
            lasts: lasts(),
          },
        ],
      ],
      [1, () => [{ do: 'rebuild', cluster: this.cluster() }]],
      [3, () => [this.declare(this.credentialName())]],
      [2, () => [this.deliver()]],
      [2, () => [this.drop()]],
      [this.clusters.length - 1, () => [{ do: 'depart', cluster: this.cluster() }]],
      [2 * this.adopted.length, () => [{ do: 'deleteAdopted', adopted: random.pick(this.adopted) }]],
      // Sequences that chance alone would seldom put together.
      [1, () => this.removalRace()],
      [3, () => this.race()],
      [1, () => this.restoration()],
      [
        3,
        () => [
          {
            do: random.pick(['deleteMark', 'invalidateValue', 'deleteAccount', 'replaceAccount', 'changeSource']),
            ...this.anySlot(),
          },
        ],
      ],
      [
        this.document.credentials.tls || this.document.credentials.wildcard || this.document.credentials.registry
          ? 8
          : 0,
        () => [
          { do: random.pick(['changeSource', 'changeSource', 'emptySource', 'expireSource']), ...this.slot() },
          { do: 'resync' },
          ...(random.chance(0.15) ? command('force')() : []),
        ],
      ],
      [
        2,
        () => [
          { do: random.pick(['deleteMirror', 'destroyMirror', 'overwriteMirror', 'squatMirror']), ...this.slot() },
        ],
      ],
      [2, () => [{ do: random.pick(['deleteObject', 'editObject', 'squatObject']), nth: random.between(0, 5) }]],
    ];
  }

  private trap(): Trap {
    const { random } = this;
    const [on, most] = random.weighted<readonly [string, number]>(TARGETS);
    const effect = random.weighted(EFFECTS);
    const lasts = effect.startsWith('stall') ? random.between(MINUTE, random.pick([3, 15, 50]) * MINUTE) : undefined;
    return { do: 'trap', on, skip: random.between(0, most), effect, lasts };
  }

  /** A worker freezes in mid-rotation, others go on, and it thaws at some point of what they do. */
  private race(): Action[] {
    const { random } = this;
    const order = { ...this.slot(), local: false };
    const on = random.pick([
      'secrets.promote',
      'secrets.promote',
      'secrets.put',
      'kube.apply',
      'kube.ask',
      'kube.list',
      'table.put',
    ]);
    const effect = random.pick(['stallBefore', 'stallBefore', 'stallAfter'] as const);
    return [
      {
        do: 'trap',
        on,
        skip: random.between(0, { 'table.put': 5, 'kube.list': 3 }[on] ?? 0),
        effect,
        lasts: random.between(MINUTE, 25 * MINUTE),
      },
      { do: 'rotate', ...order },
      { do: random.pick(['wait', 'wait', 'rotate', 'rollback']), ...order },
      { do: random.pick(['wait', 'rotate']), ...order },
    ];
  }

  /** A typo stands long enough for a sweep to act on it. */
  private mistake(): Action[] {
    const { random, document } = this;
    const name = random.pick([...Object.keys(document.credentials), ...Object.keys(document.secrets)]) ?? 'none';
    const bound = document.credentials[name]?.serviceAccountToken?.bindings;
    const place = bound && random.chance(0.7) ? 'role' : random.pick(['namespace', 'clusters'] as const);
    return [
      { do: 'type', typo: { name, in: place } },
      ...(random.chance(0.3) ? [{ do: 'rotate', ...this.slot(), local: false } as const] : []),
      { do: 'wait', lasts: REMOVE_AFTER + MINUTE },
      { do: 'sweep', confirm: random.chance(0.4) },
      ...(random.chance(0.6) ? [{ do: 'type', typo: undefined } as const] : []),
    ];
  }

  /** A cluster is rebuilt just after a rotation, and takes no writes for a while. */
  private restoration(): Action[] {
    const cluster = this.cluster();
    return [
      { do: 'rotate', ...this.slot(), local: false },
      { do: 'ail', kind: 'readOnly', cluster, lasts: 25 * MINUTE },
      { do: 'rebuild', cluster },
      { do: 'resync' },
    ];
  }

  /** Something changes while a removal is under way. */
  private removalRace(): Action[] {
    const { random } = this;
    const slot = this.slot();
    const drop = this.drop();
    const meanwhile = random.pick<() => Action>([
      () => ({ do: 'squatObject', nth: random.between(0, 5) }),
      () => ({ do: 'replaceAccount', ...slot }),
      () => this.declare(slot.credential),
    ]);
    const on = random.pick(['kube.delete', 'kube.delete', 'secrets', 'write']);
    return [
      drop,
      { do: 'wait', lasts: REMOVE_AFTER + MINUTE },
      {
        do: 'trap',
        on,
        skip: random.between(0, on === 'write' ? 12 : 1),
        effect: random.pick(['stallBefore', 'stallBefore', 'crashAfter']),
        lasts: 10 * MINUTE,
      },
      { do: 'sweep', confirm: true },
      meanwhile(),
    ];
  }

  private cluster(): string {
    return this.random.pick(this.clusters).name;
  }

  private selector(): Selector {
    if (this.random.chance(this.administered ? 0.35 : 0.08)) return 'env=prod';
    return this.random.chance(this.administered ? 0.5 : 0.3) ? '*' : [this.cluster()];
  }

  private anySlot(): SlotName {
    const credential = this.random.pick(this.adopted);
    return credential && this.random.chance(0.6) ? { credential, cluster: 'hub' } : this.slot();
  }

  private slot(): SlotName {
    const [credential, { clusters }] = this.random.pick(Object.entries(this.document.credentials)) ?? ['web', {}];
    return { credential, cluster: typeof clusters === 'string' ? this.cluster() : (clusters?.[0] ?? AWS) };
  }

  private credentialName(): string {
    return this.random.weighted([
      [10, 'web'],
      [2, 'ci'],
      [2, 'storage'],
      [2, 'join'],
      [1, 'wildcard'],
      [1, 'registry'],
      [1, 'tls'],
    ]);
  }

  private edit(edit: Extract<Action, { do: 'edit' }>): Action {
    this.document = edited(this.document, edit);
    return edit;
  }

  private declare(name: string): Action {
    return this.edit({
      do: 'edit',
      section: 'credentials',
      name,
      value: drawCredential(this.random, name, this.selector(), this.cluster()),
    });
  }

  private deliver(): Action {
    const name = this.random.pick(['one', 'one', 'two']);
    const { credential: from, cluster } = this.slot();
    const value: Delivery = {
      from,
      clusters: cluster === AWS || this.random.chance(0.6) ? this.selector() : undefined,
      metadata: { namespace: 'apps', name: cluster === AWS ? name : `${name}-{{sourceCluster}}` },
      immutable: this.random.maybe(0.15, true),
      import: this.random.maybe(0.1, true),
      restart: this.random.maybe(0.15, [`deployment/${WORKLOAD.name}`]),
    };
    return this.edit({ do: 'edit', section: 'secrets', name, value });
  }

  private drop(): Action {
    const section = this.random.pick(['credentials', 'secrets'] as const);
    return this.edit({
      do: 'edit',
      section,
      name: this.random.pick(Object.keys(this.document[section])) ?? 'none',
      value: null,
    });
  }
}

export function generate(seed: number): History {
  return varied(new Author(new Random(seed ^ 0x51ed270b)).history(seed), new Random(seed ^ 0x2f6b1c93));
}
