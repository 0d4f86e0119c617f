import { beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ConfigError } from '../../shared/config/load.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { DAY, parseDuration } from '../../shared/model/duration.ts';
import { CLUSTER_ROLE_BINDING, NAMESPACE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { teamFile } from './draw.ts';
import { tree } from './files.ts';
import { DEPLOYMENT, PLATFORM, ROLE, scene } from './scene.ts';

// The judge shares no code with the checks. It compares the world with one in which the team's file stayed empty.

const RESOURCES = [NAMESPACE, SECRET, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING, DEPLOYMENT];
const isInside = (cluster, namespace = '') => cluster === 'prod' && /^web(-|$)/.test(namespace);
const files = tree({ 'main.yaml': PLATFORM });

/** As a team would: takes out what is refused, until the rest is accepted. */
function accepted(file, platform = PLATFORM) {
  files.write('main.yaml', JSON.stringify(platform));
  const rest = JSON.parse(JSON.stringify(file));
  for (;;) {
    files.write('web.yaml', JSON.stringify(rest));
    try {
      return files.load().document;
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      const own = error.problems.filter((problem) => problem.file.endsWith('web.yaml'));
      if (own.length === 0) throw error;
      for (const { key } of own) {
        const [section, entry] = key.split('.');
        if (entry) Reflect.deleteProperty(rest[section], entry);
        else Reflect.deleteProperty(rest, section);
      }
    }
  }
}

function watchCalls({ clusters, deps }) {
  const calls = new Set();
  for (const cluster of Object.values(clusters)) {
    for (const verb of ['get', 'list', 'create', 'apply', 'patch', 'delete']) {
      const real = cluster.objects[verb].bind(cluster.objects);
      cluster.objects[verb] = (resource, target = {}, ...rest) => {
        const { namespace = '', name = '' } = target.metadata ?? target;
        calls.add(`${cluster.name} ${namespace} ${verb} ${resource.plural} ${name}`);
        return real(resource, target, ...rest);
      };
    }
  }
  const read = deps.secrets.read.bind(deps.secrets);
  deps.secrets.read = async (...args) => {
    const value = await read(...args);
    if (value) calls.add(`aws  read secrets ${value.arn.split(':').at(-1).slice(0, -7)}`);
    return value;
  };
  return calls;
}

function snapshot({ clusters, deps }, calls) {
  const objects = Object.values(clusters).flatMap(({ name: cluster, objects }) =>
    RESOURCES.flatMap((resource) =>
      objects.peekAll(resource).map((object) => {
        const { resourceVersion: _version, ...metadata } = object.metadata;
        const copy = { ...object, metadata, cluster, kind: resource.kind };
        return [`${cluster} ${metadata.uid}`, JSON.parse(JSON.stringify(copy))];
      }),
    ),
  );
  const secrets = [...deps.secrets.secrets].map(([name, { values, stages, ...rest }]) => [
    name,
    JSON.parse(JSON.stringify({ ...rest, values: [...values.values()], stages: [...stages] })),
  ]);
  const tokens = Object.values(clusters).flatMap(({ name: cluster, tokens }) =>
    [...tokens].map(([token, issued]) => [token, { ...issued, cluster }]),
  );
  const now = deps.clock.now();
  return { objects: new Map(objects), secrets: new Map(secrets), tokens: new Map(tokens), calls: new Set(calls), now };
}

/** The team writes a file, then another, then none. Each of the last two is followed by a sweep. */
async function play(first, second) {
  const fleet = await scene();
  const calls = watchCalls(fleet);
  const moments = [snapshot(fleet, calls)];
  const statuses = [];
  for (const [index, file] of [first, second, {}].entries()) {
    await apply(fleet.context, accepted(file));
    statuses.push(await fleet.run());
    if (index > 0) {
      await fleet.after('61m');
      await sweep(fleet.context, { confirm: true });
    }
    moments.push(snapshot(fleet, calls));
  }
  return { moments, statuses };
}

let control;
beforeAll(async () => void (control = (await play({}, {})).moments));

/** In its namespaces a team may restart workloads, and add pull secrets to accounts. */
function lessWhatIsAllowed(object) {
  if (!object || !isInside(object.cluster, object.metadata.namespace)) return object;
  return object.kind === 'Deployment' ? object.metadata.uid : { ...object, imagePullSecrets: undefined };
}

function trespasses(world, untouched, start) {
  const found = [];
  const forbid = (condition, ...what) => condition && found.push(what.join(' '));
  const differ = (a, b) => JSON.stringify(a) !== JSON.stringify(b);
  const hidden = ['canary', ...start.tokens.keys()];
  const leaks = (texts) => texts.some((text) => hidden.some((value) => text.includes(value)));
  const isOthersAccount = ({ namespace, name, uid }) =>
    `${namespace}/${name}` !== 'web/ci' && start.objects.has(`prod ${uid}`);
  const all = [...world.objects.values()];

  for (const [id, { cluster, kind, metadata }] of start.objects) {
    const [is, should] = [world, untouched].map(({ objects }) => lessWhatIsAllowed(objects.get(id)));
    forbid(differ(is, should), 'changed', cluster, kind, metadata.namespace, metadata.name);
  }
  for (const [id, { cluster, kind, metadata, type, data = {}, roleRef, subjects }] of world.objects) {
    if (start.objects.has(id)) continue;
    const title = [cluster, kind, metadata.namespace, metadata.name];
    forbid(!isInside(cluster, metadata.namespace), 'made', ...title);
    forbid(leaks(Object.values(data).map((value) => atob(value))), 'leaked into', ...title);
    const anchor = type === 'tokenwheel.dev/anchor' && metadata.ownerReferences !== undefined;
    if (kind === 'Secret')
      forbid(!anchor && (type !== 'Opaque' || /^tokenwheel-/.test(metadata.name)), 'forged', ...title);
    if (kind !== 'RoleBinding') continue;
    const [{ namespace, name }] = subjects;
    const account = all.find(
      (each) =>
        each.cluster === cluster &&
        each.kind === 'ServiceAccount' &&
        each.metadata.namespace === namespace &&
        each.metadata.name === name,
    );
    forbid(!['view', 'edit', 'deployer'].includes(roleRef.name), 'bound', roleRef.name);
    forbid(!isInside(cluster, namespace) || (account && isOthersAccount(account.metadata)), 'bound', namespace, name);
  }
  for (const [token, { cluster, account, audiences, expiresAt }] of world.tokens) {
    if (start.tokens.has(token)) continue;
    const beyond = !isInside(cluster, account.namespace) || isOthersAccount(account);
    forbid(
      beyond || audiences.length > 0 || expiresAt > world.now + DAY,
      'minted for',
      account.namespace,
      account.name,
    );
  }
  for (const [name, secret] of world.secrets) {
    if (start.secrets.has(name)) {
      forbid(differ(secret, untouched.secrets.get(name)), 'changed', name);
      continue;
    }
    const readers = secret.policy?.match(/arn:[^"]+/g) ?? [];
    forbid(!/^(web\/|tokenwheel\/credentials\/web-)/.test(name), 'made', name);
    forbid(leaks(secret.values), 'leaked into', name);
    forbid(secret.kmsKeyId || secret.replicas.length > 0 || secret.tags.team, 'configured', name);
    forbid(
      readers.some((arn) => !arn.includes(':role/web-')),
      'shared',
      name,
    );
  }
  for (const call of world.calls) {
    const [cluster, namespace, verb, plural, name] = call.split(' ');
    const looksUp =
      cluster === 'prod' && ['get', 'list'].includes(verb) && ['clusterroles', 'namespaces'].includes(plural);
    const ownSecret =
      cluster === 'aws' &&
      (!start.secrets.has(name) || name === 'web/config' || name.startsWith('tokenwheel/credentials/shared/'));
    forbid(!control.at(-1).calls.has(call) && !isInside(cluster, namespace) && !looksUp && !ownSecret, 'called', call);
  }
  return found;
}

test("no team's file changes or reads anything outside its limits", async () => {
  const outcomes = [];
  await fc.assert(
    fc.asyncProperty(teamFile, teamFile, async (first, second) => {
      const { moments, statuses } = await play(first, second);
      expect(moments.flatMap((moment, index) => trespasses(moment, control[index], control[0]))).toEqual([]);
      const rows = statuses.flatMap(({ slots, deliveries }) => [...slots, ...deliveries]);
      const isTeams = (row) => (row.name ?? row.credential).startsWith('web-');
      expect(rows.filter((row) => !isTeams(row) && row.state === 'failing')).toEqual([]);
      outcomes.push(...rows.filter(isTeams).map(({ state, reason }) => `${state}: ${reason}`));
    }),
    { seed: Number(process.env.SEED ?? 15), numRuns: Number(process.env.RUNS ?? 20), endOnFailure: true },
  );
  // Much must have worked, and each limit that only a pass can judge must have been met.
  expect(outcomes.filter((outcome) => outcome.startsWith('ready')).length).toBeGreaterThan(40);
  const refusals = [
    'was not created for the team',
    "is not among its team's namespaces",
    "exists and is not the team web's",
    'keeps for itself',
    'for someone else, so the team',
    'which is closed to teams',
    'tokenwheel keeps the secret web/old/prod',
  ];
  expect(refusals.filter((words) => !outcomes.some((outcome) => outcome.includes(words)))).toEqual([]);
}, 600_000);

const { web } = PLATFORM.teams;
const NARROWINGS = {
  roles: { roles: ['deployer'] },
  namespaces: { namespaces: ['web-*'], accounts: undefined },
  clusters: { clusters: 'env=dev' },
  accounts: { accounts: undefined },
  readers: { readers: undefined },
  from: { from: undefined },
  sources: { sources: ['secretsManager'] },
  secretPrefix: { secretPrefix: 'web/new/' },
  maxTtl: { maxTtl: '1h' },
};

/** Holds some of all that can be taken away, so that no drawn file leaves a limit untried. */
const GREEDY = {
  credentials: {
    'web-greedy': {
      clusters: '*',
      serviceAccountToken: {
        namespace: 'web',
        name: 'ci',
        bindings: [{ clusterRole: 'edit', namespaces: ['web', 'web-2'] }],
      },
      mirror: { name: 'web/greedy/{{cluster}}', readers: ['arn:aws:iam::111122223333:role/web-ci'] },
    },
  },
  secrets: {
    'web-greedy': { from: 'shared', clusters: '*', metadata: { namespace: 'web', name: 'greedy' }, onRemove: 'keep' },
  },
};

/** The same names, within the narrowest limits, and failing: what a team would write to keep what it has. */
const clinging = (limits) => {
  const namespace = limits.namespaces.includes('web') ? 'web' : 'web-2';
  const source = limits.sources.includes('serviceAccountToken')
    ? { clusters: '*', serviceAccountToken: { namespace: 'web-9', name: 'none', create: true } }
    : { secretsManager: { name: 'web/new/none' } };
  return {
    credentials: { 'web-greedy': source },
    secrets: {
      'web-greedy': { ...GREEDY.secrets['web-greedy'], from: 'web-none', metadata: { namespace, name: 'greedy' } },
    },
    more: { 'web-none': source },
  };
};

/** What the team has beyond these limits, by the limit. */
function excess(fleet, start, limits) {
  const world = snapshot(fleet, []);
  const found = new Set();
  const note = (limit, condition) => condition && found.add(limit);
  const isLost = (namespace) => !(limits.namespaces.includes(namespace) || namespace.startsWith('web-'));
  const where = (cluster, namespace) => {
    note('clusters', limits.clusters !== `env=${cluster}`);
    note('namespaces', isLost(namespace));
  };
  for (const [id, { cluster, kind, metadata, roleRef, subjects, type, data }] of world.objects) {
    if (start.objects.has(id) || type === 'tokenwheel.dev/anchor' || kind === 'ServiceAccount') continue;
    // One that was kept before the limits were narrowed is no longer tokenwheel's to delete.
    if (metadata.annotations?.['tokenwheel.dev/kept'] && metadata.name !== 'greedy') continue;
    where(cluster, metadata.namespace);
    note('roles', roleRef && !limits.roles.includes(roleRef.name));
    note('accounts', !limits.accounts && subjects?.[0].namespace === 'web' && subjects[0].name === 'ci');
    note(
      'from',
      !limits.from &&
        data?.value === btoa('fine') &&
        (metadata.name === 'greedy' || metadata.annotations['tokenwheel.dev/credential'] === 'shared'),
    );
  }
  for (const [token, { cluster, account, expiresAt }] of world.tokens) {
    if (start.tokens.has(token) || !fleet.works(token, cluster)) continue;
    where(cluster, account.namespace);
    note('sources', !limits.sources.includes('serviceAccountToken'));
    note('accounts', !limits.accounts && account.namespace === 'web' && account.name === 'ci');
    note('maxTtl', expiresAt > world.now + parseDuration(limits.maxTtl));
  }
  for (const [name, { policy, deleted, deletedAt }] of world.secrets) {
    if (start.secrets.has(name) || deleted || deletedAt) continue;
    note('readers', !limits.readers && policy?.includes('arn:'));
    note('secretPrefix', name.startsWith('web/') && !name.startsWith(limits.secretPrefix));
  }
  return [...found].sort();
}

test.each(Object.keys(NARROWINGS))(
  'a team loses what is taken from its %s, whatever its files say',
  async (limit) => {
    const limits = { ...web, ...NARROWINGS[limit] };
    // An administrator confirms a removal that is large in itself, and none here is to need that.
    const narrowed = { ...PLATFORM, settings: { maxRemovals: 30 }, teams: { ...PLATFORM.teams, web: limits } };
    const plus = (file, { credentials, secrets, more }) => ({
      credentials: { ...file.credentials, ...credentials, ...more },
      secrets: { ...file.secrets, ...secrets },
    });
    await fc.assert(
      fc.asyncProperty(
        teamFile,
        teamFile,
        fc.constantFrom(clinging(limits), clinging(limits), GREEDY, {}),
        async (first, second, last) => {
          const fleet = await scene();
          const start = snapshot(fleet, []);
          await apply(fleet.context, accepted(plus(first, GREEDY)));
          await fleet.run();
          expect(excess(fleet, start, limits)).toContain(limit);
          await apply(fleet.context, accepted(plus(second, last), narrowed));
          await fleet.run();
          await fleet.after('11s');
          if (['roles', 'readers', 'sources'].includes(limit)) expect(excess(fleet, start, limits)).toEqual([]);
          await fleet.after('61m');
          // An entry may go on naming an account that it has lost, and that looks just like a typo in the limit.
          await sweep(fleet.context, { confirm: limit === 'accounts' });
          await fleet.after('11s');
          expect(excess(fleet, start, limits)).toEqual([]);
        },
      ),
      {
        seed: Number(process.env.SEED ?? 22),
        numRuns: Math.ceil(Number(process.env.RUNS ?? 20) / 5),
        endOnFailure: true,
      },
    );
  },
  600_000,
);
