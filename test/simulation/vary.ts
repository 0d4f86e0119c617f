import { AWS } from './checker/wishes.ts';
import {
  type Action,
  type Credential,
  type Delivery,
  type History,
  isRegistered,
  MINUTE,
  REMOVE_AFTER,
  SECOND,
  type Selector,
} from './history.ts';
import { withRenewal, withRestore } from './maintenance-histories.ts';
import type { Random } from './random.ts';
import { SECOND_NAME, TEAM_LABEL, TEAM_NAMESPACES, WORKLOAD } from './scenery.ts';
import { add, FLEET, script } from './script.ts';

// Turns a drawn history into one with bootstrap tokens, ECR logins, fan-out, a team, a rename or minimal rights. It has a stream of its
// own, so that the faults and the steps of a seed are the same either way.

interface Rewrite {
  credentials?: (value: Credential, name: string) => Credential;
  secrets?: (value: Delivery, name: string) => Delivery;
}

/** Changes each declaration: those that it starts with, and those of later edits. */
function rewritten(history: History, rewrite: Rewrite): History {
  const one = (section: keyof Rewrite, name: string, value) => (value && rewrite[section]?.(value, name)) ?? value;
  const all = (section: keyof Rewrite) =>
    Object.fromEntries(
      Object.entries(history.document[section]).map(([name, value]) => [name, one(section, name, value)]),
    );
  return {
    ...history,
    document: { ...history.document, credentials: all('credentials'), secrets: all('secrets') },
    steps: history.steps.map((step) =>
      step.do === 'edit' ? { ...step, value: one(step.section, step.name, step.value) } : step,
    ),
  };
}

/** Now and then an edit changes the source, in either direction. */
function withBootstrapTokens(history: History, random: Random): History {
  return rewritten(history, {
    credentials: (value) =>
      value.serviceAccountToken && random.chance(0.85)
        ? { ...value, serviceAccountToken: undefined, bootstrapToken: {} }
        : value,
  });
}

/** `web` becomes a login. Its role is named after it, by which the checker knows whose each login is. */
function withEcrLogin(history: History, random: Random): History {
  const changed = rewritten(history, {
    credentials: ({ mirror, ...rest }, name) =>
      name === 'web'
        ? {
            ecrLogin: { region: 'eu-west-1', roleArn: `arn:aws:iam::123456789012:role/${name}` },
            renewAt: random.maybe(0.3, '100m'),
            mirror: { ...mirror, field: mirror?.field && 'password' },
          }
        : { ...rest, mirror },
    secrets: (value, name) =>
      value.from === 'web'
        ? { ...value, clusters: value.clusters ?? '*', metadata: { ...value.metadata, name } }
        : value,
  });
  const steps = changed.steps.map((step) =>
    'credential' in step && step.credential === 'web' ? { ...step, cluster: AWS } : step,
  );
  return { ...changed, steps };
}

function namespaceMove(random: Random): Action[] {
  const name = random.pick(TEAM_NAMESPACES);
  const turn = (to: boolean | null, which: string = name): Action => ({ do: 'namespace', name: which, to });
  const seen: Action[] = random.chance(0.6) ? [{ do: 'resync' }] : [];
  const ripe: Action = { do: 'wait', lasts: REMOVE_AFTER + MINUTE };
  const sweep: Action = { do: 'sweep', confirm: random.chance(0.2) };
  return random.pick<Action[]>([
    [turn(true), ...seen],
    [turn(false), ...seen],
    [turn(null), ...seen],
    [turn(null), ...seen, turn(random.chance(0.7))],
    [turn(false), ...seen, ripe, turn(true), sweep],
    [...TEAM_NAMESPACES.map((each) => turn(false, each)), ...seen, ripe, sweep],
  ]);
}

function withFanOut(history: History, random: Random): History {
  const changed = rewritten(history, {
    secrets: (value) =>
      random.chance(0.85)
        ? {
            ...value,
            metadata: { name: value.metadata.name },
            namespaces: random.chance(0.75) ? TEAM_LABEL : ['team-*'],
            restart: undefined,
          }
        : value,
  });
  const steps = [...changed.steps];
  for (let more = random.between(1, 3); more > 0; more--) {
    const gap = (): number => random.between(1, random.pick([5 * SECOND, 2 * MINUTE, 8 * MINUTE]));
    const at = random.between(steps.findIndex((step) => step.do === 'apply') + 1, steps.length);
    steps.splice(at, 0, ...namespaceMove(random).map((action) => ({ ...action, after: gap() })));
  }
  return {
    ...changed,
    steps,

    teams: { 'team-a': true, 'team-b': random.chance(0.7) },
  };
}

function withSteps(history: History, random: Random, ...actions: Action[]): History {
  const steps = [...history.steps];
  let at = steps.findIndex((step) => step.do === 'apply');
  for (const action of actions) {
    at = random.between(at + 1, steps.length);
    steps.splice(at, 0, { ...action, after: random.between(1, random.pick([5 * SECOND, 8 * MINUTE])) });
  }
  return { ...history, steps };
}

/** `web` becomes a team's, and so does a delivery that only it fills. Then the team gains or loses clusters. */
function withTeam(history: History, random: Random): History {
  const foreign = new Set<string>();
  const plain = rewritten(history, {
    credentials: ({ mirror, serviceAccountToken: account, ...rest }) => ({
      ...rest,
      mirror: mirror && { name: mirror.name, field: mirror.field },
      serviceAccountToken: account && { ...account, audiences: undefined },
    }),
    secrets(value, name) {
      if (value.from !== 'web') foreign.add(name);
      return { ...value, import: undefined };
    },
  });
  // A team's files are refused if they go beyond its limits, so most typos never reach the table.
  const steps = plain.steps.filter((step) => step.do !== 'type');
  const text = JSON.stringify({ ...plain, steps }).replace(/"(web|one|two)"/g, (all, name) =>
    foreign.has(name) ? all : `"crew-${name}"`,
  );
  const renamed: History = JSON.parse(text);
  const limit = (): Selector => random.pick<Selector>(['*', 'env=prod', ['hub']]);
  return withSteps(
    { ...renamed, document: { ...renamed.document, maxRemovals: 50, crew: random.pick(['*', limit()]) } },
    random,
    { do: 'limit', clusters: limit() },
  );
}

/** `edge` gets a second name, under which the same Secret is wanted, and may then lose either. */
function withRename(history: History, random: Random): History {
  const secrets = {
    copy: {
      from: 'web',
      metadata: { namespace: 'apps', name: 'copy' },
      restart: random.maybe(0.5, [`deployment/${WORKLOAD.name}`]),
    },
  };
  const kept = [
    'apply',
    'wait',
    'resync',
    'run',
    'sweep',
    'rotate',
    ...(random.chance(0.6) ? ['trap', 'weather', 'ail', 'emergency', 'revokeNow'] : []),
  ];
  const scene = script({ ...FLEET, secrets });
  const leaving: Action[] = random.chance(0.8)
    ? [
        { do: 'wait', lasts: MINUTE },
        { do: 'remove', cluster: random.pick(['edge', 'edge', SECOND_NAME]) },
      ]
    : [];
  return withSteps(
    {
      ...scene,
      seed: history.seed,
      climate: history.climate,
      epilogue: 'idle',
      steps: history.steps.filter((step) => kept.includes(step.do)),
    },
    random,
    add({ cluster: SECOND_NAME }),
    ...leaving,
  );
}

/** Every cluster goes from full rights to minimal ones, an edit may wait for more, and a thief has the login. */
function withMinimalRights(history: History, random: Random): History {
  const elsewhere = [
    'add',
    'join',
    'label',
    'remove',
    'uninstall',
    'register',
    'retag',
    'deregister',
    'loseTable',
    'withhold',
    'rebuild',
  ];
  const clusters = history.clusters.map((member) => ({ ...member, access: 'own' as const }));
  const grants = clusters.map(({ name }) => ({ ...add({ cluster: name }), after: random.between(1, 20 * SECOND) }));
  const first = history.steps.findIndex((step) => step.do === 'apply');
  const steps = history.steps.flatMap((step, index) => {
    // No one can find an anchor that a list leaves out without a word.
    if (elsewhere.includes(step.do) || (step.do === 'weather' && step.kind === 'shortLists')) return [];
    return index === first || (step.do === 'edit' && random.chance(0.6)) ? [step, ...grants] : [step];
  });
  const document = { ...history.document, rights: 'minimal' as const };
  const confined = {
    ...history,
    clusters,
    steps,
    document,
    epilogue: 'idle' as const,
    staysDown: undefined,
    careless: false,
  };
  return withSteps(confined, random, { do: 'steal', cluster: random.pick(clusters).name }, { do: 'emergency' });
}

export function varied(history: History, random: Random): History {
  const drawn = withFeatures(history, random);
  const canBeConfined =
    drawn.clusters.every(isRegistered) &&
    drawn.adopted.length === 0 &&
    !drawn.spent &&
    !JSON.stringify(drawn).includes(SECOND_NAME);
  const confined = canBeConfined && random.chance(0.12) ? withMinimalRights(drawn, random) : drawn;
  if (random.chance(0.03)) return withRestore(history, random);
  return random.chance(0.06) ? withRenewal(confined, random) : confined;
}

function withFeatures(history: History, random: Random): History {
  if (random.chance(0.04)) return withRename(history, random);
  if (history.document.credentials.web && random.chance(0.08)) return withTeam(history, random);
  const source = random.weighted([
    [15, undefined],
    [3, withBootstrapTokens],
    [2, withEcrLogin],
  ]);
  const sourced = source?.(history, random) ?? history;
  const delivers = Object.keys(history.document.secrets).length > 0;
  return delivers && random.chance(0.35) ? withFanOut(sourced, random) : sourced;
}
