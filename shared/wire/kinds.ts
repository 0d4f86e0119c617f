import * as integrations from '../integrations/index.ts';
import type { Kinds, Integration } from '../ports/integration.ts';

const { kubernetes, ...others } = integrations;

function kindsOf(integrations: readonly Integration[]): Kinds {
  const all = <T>(part: (integration: Integration) => readonly T[] | undefined): T[] =>
    integrations.flatMap((integration) => part(integration) ?? []);
  const access = integrations.find(({ ownAccess }) => ownAccess)?.ownAccess;
  if (!access) throw new Error('no integration has `ownAccess`');
  return {
    sources: all(({ sources }) => sources),
    deliveries: all(({ deliveries }) => deliveries),
    finders: all(({ finders }) => finders),
    connectors: all(({ connectors }) => connectors),
    exposers: all(({ exposers }) => exposers),
    logins: { plugins: all(({ loginPlugins }) => loginPlugins), formats: all(({ loginFormats }) => loginFormats) },
    keepers: all(({ loginKeepers }) => loginKeepers),
    access,
    rights: all(({ rights }) => Object.entries(rights ?? {})).flatMap(([apiGroup, resources]) =>
      Object.entries(resources).map(([resource, verbs]) => ({ apiGroup, resource, verbs: [...verbs] })),
    ),
    iam: (config, arn) => all((integration) => integration.iam?.(config, arn)),
  };
}

/** The reference and the messages list kinds in this order, so the common ones come first. */
export const kinds: Kinds = kindsOf([kubernetes, ...Object.values(others)]);
