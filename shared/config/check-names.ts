import { AWS_HOST, type Host } from '../model/cluster.ts';
import { parcelVariables } from '../model/delivery.ts';
import { unlessInvalid } from '../model/errors.ts';
import { secretNameSchema } from '../model/names.ts';
import type { Problem } from '../model/schema.ts';
import { teamOf } from '../model/teams.ts';
import { render } from '../model/template.ts';
import type { Config } from '../ports/config.ts';
import { deliveryKindOf, type Kinds } from '../ports/integration.ts';
import { secretsRead } from './secrets-read.ts';

// A label may be missing now and there later, so a name that cannot be rendered yet fails only its own slot.

function hostsOf(config: Config, credential: string, clusters: readonly Host[]): readonly Host[] {
  const declaration = config.credentials.get(credential);
  if (!declaration) return [];
  return declaration.picks ? clusters.filter(declaration.picks) : [AWS_HOST];
}

function checkMirrors(config: Config, kinds: Kinds, clusters: readonly Host[]): Problem[] {
  // A mirror must never overwrite a secret that is read.
  const taken = new Map(secretsRead(config, kinds).map(({ id, title }) => [id, title]));
  return [...config.credentials.values()].flatMap(({ name: credential, mirror }) => {
    const template = mirror?.name;
    if (template === undefined) return [];
    const path = ['credentials', credential, 'mirror', 'name'];
    if (!secretNameSchema.safeParse(template.replace(/\{\{[^{}]*\}\}/g, 'x')).success) {
      return [
        { path, message: `"${template}" is not a Secrets Manager name. Use ASCII letters, digits or any of /_+=.@-` },
      ];
    }
    for (const { name: cluster, labels } of hostsOf(config, credential, clusters)) {
      const name = unlessInvalid(() => render(template, { credential, cluster, labels }));
      const holder = name === undefined ? undefined : taken.get(name);
      if (holder)
        return [
          {
            path,
            message: `In ${cluster} this is "${name ?? ''}", which is also ${holder}. Give each its own name, with {{cluster}} for example.`,
          },
        ];
      if (name !== undefined) taken.set(name, `the mirror of ${credential} in ${cluster}`);
    }
    return [];
  });
}

function checkPlaces(config: Config, kinds: Kinds, clusters: readonly Host[]): Problem[] {
  const taken = new Map<string, { title: string; team: string | undefined }>();
  return config.deliveries.flatMap(({ section, name, spec, picks, limits }) => {
    const team = teamOf(config, name);
    for (const source of spec.from === undefined ? [undefined] : hostsOf(config, spec.from, clusters)) {
      for (const host of picks ? clusters.filter(picks) : source ? [source] : []) {
        if (limits?.clusters(host) === false) continue;
        const variables = parcelVariables(spec, host, source);
        const place = unlessInvalid(() => deliveryKindOf(kinds, section).locate(name, spec, variables));
        if (!place) continue;
        const key = `${host.name} ${section} ${place.key}`;
        const holder = taken.get(key);
        const message = `In ${host.name} this is ${place.namespace}/${place.name}, and so is ${holder?.title ?? ''}. Give each its own name, with {{sourceCluster}} for example.`;
        // Teams come last, and a collision with someone else's entry fails only a team's own.
        if (holder) return [{ path: [section, name], message, warning: holder.team !== team }];
        taken.set(key, { title: source ? `"${name}" from ${source.name}` : `"${name}"`, team });
      }
    }
    return [];
  });
}

/** Two things that render one name, among these clusters. */
export function checkNames(config: Config, kinds: Kinds, clusters: readonly Host[]): Problem[] {
  return [...checkMirrors(config, kinds, clusters), ...checkPlaces(config, kinds, clusters)];
}
