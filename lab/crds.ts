import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { isRefused, Unreachable } from '../shared/model/errors.ts';
import type { Resource } from '../shared/model/kube.ts';
import type { Kube } from '../shared/ports/services/kube.ts';

// The CRDs in crds/ are small stand-ins. With TOKENWHEEL_UPSTREAM set, upstream's own are installed in their place.

const CRD: Resource = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};
const PATIENCE = 60_000;

const documentSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string(), namespace: z.string().optional() }),
});
export type Document = z.infer<typeof documentSchema>;

const crdSchema = z.object({
  group: z.string(),
  names: z.object({ kind: z.string(), plural: z.string() }),
  versions: z.array(z.object({ name: z.string(), served: z.boolean() })),
});

/** The folder that `npm run conformance` was given, with `crds/` and `samples/` in it. */
export const upstream: string | undefined = process.env.TOKENWHEEL_UPSTREAM || undefined;

/** Every Kubernetes object in the YAML files under a folder. */
export function documentsIn(folder: string): Document[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.ya?ml$/.test(file))
    .sort()
    .flatMap((file) => parseAllDocuments(readFileSync(join(folder, file), 'utf8')))
    .flatMap((document) => documentSchema.safeParse(document.toJS()).data ?? []);
}

let known: { resource: Resource; crd: Document }[] | undefined;

/** Each version that some CRD serves. */
export function knownCrds(): { resource: Resource; crd: Document }[] {
  const folder = upstream ? join(upstream, 'crds') : fileURLToPath(new URL('crds', import.meta.url));
  known ??= documentsIn(folder)
    .filter(({ kind }) => kind === CRD.kind)
    .flatMap((crd) => {
      const { group, names, versions } = crdSchema.parse(crd.spec);
      return versions
        .filter(({ served }) => served)
        .map(({ name }) => ({ resource: { apiVersion: `${group}/${name}`, ...names }, crd }));
    });
  return known;
}

async function install(kube: Kube, resource: Resource): Promise<void> {
  const { apiVersion, plural } = resource;
  const found = knownCrds().find((own) => own.resource.apiVersion === apiVersion && own.resource.plural === plural);
  if (!found) throw new Error(`no CRD in ${upstream ?? 'lab'}/crds serves ${plural} as ${apiVersion}. Add one.`);
  const { metadata, spec } = found.crd;
  for (const deadline = Date.now() + PATIENCE; ; await sleep(100)) {
    try {
      await kube.apply(CRD, { metadata: { name: metadata.name }, spec });
      return void (await kube.list(resource, { namespace: 'default' }));
    } catch (error) {
      // It takes a moment to be served, another test may be installing it too, and upstream's are slow to apply.
      const passing = isRefused(error, 404, 409) || error instanceof Unreachable;
      if (!passing || Date.now() > deadline) throw error;
    }
  }
}

/** Installs the CRDs that serve these resources, and waits until they do. Safe to repeat. */
export async function installCrds(kube: Kube, ...resources: Resource[]): Promise<void> {
  await Promise.all(resources.map((resource) => install(kube, resource)));
}
