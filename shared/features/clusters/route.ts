import type { Inventory } from '../../core/members/inventory.ts';
import { proxyOf } from '../../core/members/proxies.ts';
import type { Endpoint, Login } from '../../model/cluster.ts';
import { InputError, messageOf, reasonOf, Unreachable } from '../../model/errors.ts';
import { checkEndpoint } from '../../model/formats/kubeconfig.ts';
import { NAMESPACE } from '../../model/kube.ts';
import { chosenMark } from '../../model/marks.ts';
import type { Labels } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { dialBriefly } from './survey.ts';

// The administrator and the functions may reach one cluster by different ways.

export interface Route {
  /** The login that was given, by a way that is open from here. */
  login: Login;
  /** What is stored for the functions. */
  endpoint: Endpoint;
  warnings: string[];
}

/** The marks of the labels that a cluster chose, once an administrator has set these. */
export function stillChosen(chosen: readonly string[] = [], set: Labels): string[] | undefined {
  const left = chosen.filter((mark) => !Object.keys(set).some((key) => chosenMark(key) === mark));
  return left.length > 0 ? left : undefined;
}

/** The proxy that the cluster will have, once it is registered with these labels besides. */
export function proxyWith(
  { config, clusters }: Inventory,
  name: string,
  set: Labels,
  chosenKeys: readonly string[] = [],
): string | undefined {
  const known = clusters.get(name);
  const labels = { ...known?.labels, ...set };
  const chosen = [...(stillChosen(known?.chosen, set) ?? []), ...chosenKeys.map(chosenMark)];
  return proxyOf(config.settings, { name, labels, chosen, origin: 'registered' });
}

/** Why nothing answers there, if nothing does. It sends no credential, since the address may be a typo. */
async function silenceOf(deps: EngineDeps, endpoint: Endpoint, via: string | undefined): Promise<string | undefined> {
  const kube = await dialBriefly(deps, { endpoint, via });
  return kube.get(NAMESPACE, { name: 'kube-system' }).then(
    () => undefined,
    (error: unknown) => {
      if (messageOf(error).startsWith('TLS ')) throw new InputError(`${reasonOf(error)} Nothing was changed.`);
      return error instanceof Unreachable ? reasonOf(error) : undefined;
    },
  );
}

/** `server`: where the functions reach it, if not where this login does. */
export async function routeOf(
  deps: EngineDeps,
  inventory: Inventory,
  { name, labels }: { name: string; labels: Labels },
  login: Login,
  server?: string,
): Promise<Route> {
  if (server !== undefined && !/^https:\/\//i.test(server))
    throw new InputError('--server is not an https URL. Write it as https://HOST[:PORT].');
  // The kubeconfig's proxy leads to the kubeconfig's address.
  const endpoint =
    server === undefined ? login.endpoint : checkEndpoint({ ...login.endpoint, server, proxyUrl: undefined });
  const via = proxyWith(inventory, name, labels);
  if (via === undefined && server === undefined) return { login, endpoint, warnings: [] };
  const silence = await silenceOf(deps, endpoint, via);
  if (silence === undefined) return { login: server === undefined ? { ...login, via } : login, endpoint, warnings: [] };
  const warning = `the functions' way to ${name} could not be tried from here: ${silence} \`tokenwheel check --cluster ${name} --remote\` tries it from there.`;
  return { login, endpoint, warnings: [warning] };
}
