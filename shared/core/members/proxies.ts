import type { Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { chosenMark } from '../../model/marks.ts';
import { nameBehind, type Labels } from '../../model/names.ts';
import type { Settings } from '../../model/settings.ts';
import { placeholdersOf, render } from '../../model/template.ts';

type Routed = Pick<Cluster, 'name' | 'labels' | 'origin' | 'chosen'>;

/** With any other label, a cluster could steer our calls, and its tokens, to a proxy or a port of its choosing. */
export function administratorsLabels({ labels, origin, chosen = [] }: Routed): Labels {
  if (origin === 'discovered') return {};
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !chosen.includes(chosenMark(key))));
}

/** The proxy that `settings.proxies` gives a cluster, if it gives one. */
export function proxyOf({ proxies }: Settings, cluster: Routed): string | undefined {
  if (proxies.length === 0) return undefined;
  const [name, labels] = [nameBehind(cluster.name) ?? cluster.name, administratorsLabels(cluster)];
  const url = proxies.find(({ picks }) => picks({ name, labels }))?.url;
  const key = placeholdersOf(url ?? '')[0]?.slice('labels.'.length);
  if (url === undefined || key === undefined) return url;
  const port = Object.hasOwn(labels, key) ? (labels[key] ?? '') : '';
  if (/^[1-9]\d*$/.test(port) && Number(port) <= 65_535) return render(url, { labels });
  throw new InputError(
    `settings.proxies takes the port for ${name} from its label "${key}", and no administrator has set that to a port. Give it ${key}=PORT.`,
  );
}
