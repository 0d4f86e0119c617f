import { type Inventory, lastInventory } from '../../core/members/inventory.ts';
import { openFleet } from '../../core/members/refresh.ts';
import { loadAllStates, loadState } from '../../core/members/states.ts';
import type { Login } from '../../model/cluster.ts';
import { isRejectedLogin, reasonOf } from '../../model/errors.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { type Labels, nameSchema } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { whoIs } from '../../ports/services/kube.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkValid } from '../commands/valid.ts';
import type { Installed } from '../rights/install.ts';
import { isReachedByIam, regrant } from '../rights/regrant.ts';
import type { Identifier } from '../rights/subject.ts';
import { rightsFor, withMember } from '../rights/wanted.ts';
import { enrol, type Enrolment, rejectedKubeconfig } from './enrol.ts';
import type { States } from './leave-preview.ts';
import { checkStorable, givenLogin, ownLogin } from './make-login.ts';
import { type Added, type Application, checkRegistrable, type LoginMaker, register } from './register.ts';
import { type Route, routeOf } from './route.ts';
import { aliasWarnings, dialBriefly, glimpse, openMembersOf } from './survey.ts';

/** Room for the token that is yet to be minted. One is about 1.2 KB. */
const TOKEN_ROOM = 'x'.repeat(4096);

export interface AddOptions extends Pick<Application, 'confirm'> {
  /** Where the functions reach it. Omitted: where the login does. */
  server?: string | undefined;
  /** Told whom the cluster takes the given login for, before anything is changed. */
  onIdentity?: ((user: string) => void) | undefined;
  /** For a keyless cluster. Omitted: it is to let in whoever asks. */
  identifier?: Identifier | undefined;
  /** Every cluster's records, for a caller that adds many. */
  states?: States | undefined;
}

/** What can be checked before the cluster is called. */
function prepare(
  deps: EngineDeps,
  inventory: Inventory,
  { name, labels }: { name: string; labels: Labels },
  login: Login,
  { server }: AddOptions,
): Promise<Route> {
  checkRegistrable(inventory, name, labels);
  return routeOf(deps, inventory, { name, labels }, login, server);
}

function fleetFor(deps: EngineDeps, name: string): Promise<Inventory> {
  checkValid(nameSchema, name);
  return openFleet(deps, { names: [name], listing: false });
}

async function add(
  context: CommandContext,
  inventory: Inventory,
  route: Route,
  application: Omit<Application, 'endpoint'>,
  maker: LoginMaker,
  states: States | undefined,
): Promise<Added> {
  const [added, known] = await Promise.all([
    register(context, inventory, { ...application, endpoint: route.endpoint }, maker),
    // Only for a warning, which must not end the command in mid-add.
    states ?? loadAllStates(context.deps, inventory).catch((): States => new Map()),
  ]);
  const aliases = aliasWarnings(lastInventory(context.deps) ?? inventory, known, application.name, application.seen);
  return { ...added, warnings: [...route.warnings, ...aliases, ...added.warnings] };
}

/** Uses an administrator's login once, and registers the cluster with tokenwheel's own access. Repeating it repairs, and sets the rights anew. */
export async function addCluster(
  context: CommandContext,
  name: string,
  login: Login,
  labels: Labels,
  options: AddOptions = {},
): Promise<Added & { expiresAt?: number | undefined; rights: Installed | undefined }> {
  const { deps } = context;
  const { confirm, onIdentity, identifier } = options;
  const inventory = await fleetFor(deps, name);
  const known = inventory.clusters.get(name);
  const given = { ...known?.labels, ...labels };
  const isConfined = async (): Promise<boolean> =>
    inventory.config.settings.rights === 'minimal' || (await loadState(deps, name)).record?.holder !== undefined;
  if (isReachedByIam(deps.kinds, known) && (await isConfined()))
    return { cluster: known, ...(await regrant(context, inventory, known, login, { labels, identifier })) };
  const route = await prepare(deps, inventory, { name, labels }, login, options);
  const { accessTtl: ttl, labels: marks, rights: mode } = inventory.config.settings;
  const { login: admin, endpoint } = route;
  // Safeguard: a context is measured before anything is made.
  checkStorable(formatKubeconfig(name, { endpoint, token: TOKEN_ROOM }));
  const [seen, members, states, user] = await Promise.all([
    glimpse(deps, admin),
    openMembersOf(deps, inventory, name, options.states),
    options.states ?? (mode === 'minimal' ? loadAllStates(deps, inventory) : undefined),
    onIdentity && whoIs(await dialBriefly(deps, admin)).catch(() => undefined),
  ]);
  if (user !== undefined) onIdentity?.(user);
  const rights =
    states && mode === 'minimal'
      ? rightsFor(deps, withMember(inventory, name, given), states, { name, holder: 'account', seenUid: seen.uid })
      : undefined;
  let enrolment = undefined as Enrolment | undefined;
  const mint = async (generation: string): Promise<Enrolment> =>
    (enrolment = await enrol(deps, name, admin, { generation, ttl, labels: marks, endpoint, rights }));
  const added = await add(
    context,
    inventory,
    route,
    { name, labels, seen, members, confirm },
    ownLogin(deps, name, mint, admin),
    states,
  );
  return { ...added, expiresAt: enrolment?.expiresAt, rights: enrolment?.rights };
}

/** Registers a cluster with the identity that was given. One that does not answer is registered all the same, with a warning. */
export async function addClusterAsIs(
  context: CommandContext,
  name: string,
  identity: Login,
  labels: Labels,
  options: AddOptions = {},
): Promise<Added & { warning?: string | undefined }> {
  const { deps } = context;
  const { confirm, onIdentity, states } = options;
  const inventory = await fleetFor(deps, name);
  const route = await prepare(deps, inventory, { name, labels }, identity, options);
  const { login, endpoint } = route;
  const kubeconfig = formatKubeconfig(name, { ...login, endpoint });
  checkStorable(kubeconfig);
  const untried = await whoIs(await dialBriefly(deps, login)).then(
    (user) => void onIdentity?.(user),
    (error: unknown) => {
      if (isRejectedLogin(error)) throw rejectedKubeconfig(error);
      return `it could not be tried from here: ${reasonOf(error)}`;
    },
  );
  const seen = untried === undefined ? await glimpse(deps, login) : { uid: undefined, access: undefined };
  const added = await add(
    context,
    inventory,
    route,
    { name, labels, seen, confirm },
    givenLogin(deps, inventory, name, kubeconfig),
    states,
  );
  const replacesOwn = inventory.clusters.get(name)?.managed && !added.former;
  return {
    ...added,
    warning: replacesOwn ? 'the next reconcile ends the access that tokenwheel had of its own.' : untried,
  };
}
