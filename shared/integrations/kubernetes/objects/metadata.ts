import * as z from 'zod';
import type { KubeObject } from '../../../model/kube.ts';
import { MARK } from '../../../model/marks.ts';
import { labelKeySchema, type Labels } from '../../../model/names.ts';
import { mapSchema, type Problem } from '../../../model/schema.ts';
import { render, templateSchema, type VariableName, type Variables } from '../../../model/template.ts';
import { checkName, valid } from './checks.ts';
import { mapValues, nullsFor, pickKeys } from './maps.ts';
import { Quota } from './quota.ts';

// The names, labels and annotations that users give to delivered objects.

export const PLACE_VARIABLES: readonly VariableName[] = [
  'credential',
  'cluster',
  'sourceCluster',
  'labels',
  'sourceLabels',
  'namespace',
];

export const placeTemplate: z.ZodString = templateSchema(PLACE_VARIABLES);
/** No `fields`: metadata is shown to people who may not see the value. */
const metadataMap = mapSchema(labelKeySchema, templateSchema([...PLACE_VARIABLES, 'generation'])).default({});

export const metadataKeys = {
  labels: metadataMap.describe('Labels to set. Their values are templates.'),
  annotations: metadataMap.describe('Annotations to set. Their values are templates.'),
  literalAnnotations: mapSchema(labelKeySchema, z.string())
    .optional()
    .describe('Annotations whose values are taken as they are, `{{` included.'),
};
type DeclaredMetadata = z.infer<z.ZodObject<typeof metadataKeys>>;

export interface Metadata {
  labels: Labels;
  annotations: Labels;
}

const objectLabelSchema = z.string().regex(/^(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?$/, {
  error: (issue) =>
    `"${String(issue.input)}" is not a label value. Use up to 63 ASCII letters, digits, "-", "_" or ".", starting and ending with a letter or digit.`,
});

export function isMark(key: string): boolean {
  return key === MARK.managedBy || key.startsWith('tokenwheel.dev/');
}

export function renderMetadata(declared: DeclaredMetadata, variables: Variables): Metadata {
  const labels = mapValues(declared.labels, (template) => valid(objectLabelSchema, render(template, variables)));
  const quota = Quota.forAnnotations();
  const literal = mapValues(declared.literalAnnotations, (text, key) => quota.take(`literalAnnotations.${key}`, text));
  const annotations = mapValues(
    pickKeys(declared.annotations, (key) => !Object.hasOwn(literal, key)),
    (template, key) => quota.fill(`annotations.${key}`, (bound) => render(template, variables, bound)),
  );
  return {
    labels: pickKeys(labels, (key) => !isMark(key)),
    annotations: pickKeys({ ...annotations, ...literal }, (key) => !isMark(key)),
  };
}

/** The keys of the labels and annotations that we set, so that we can take them off and leave other people's. */
export const ownKeysSchema = z.object({ labels: z.array(z.string()), annotations: z.array(z.string()) });
export type OwnKeys = z.infer<typeof ownKeysSchema>;

export function keysOf({ labels, annotations }: Metadata): OwnKeys {
  return { labels: Object.keys(labels), annotations: Object.keys(annotations) };
}

export function metadataDrift({ metadata }: KubeObject, set: OwnKeys, wanted: Metadata): string | undefined {
  for (const part of ['labels', 'annotations'] as const) {
    const [key] = [
      ...Object.keys(wanted[part]).filter((key) => metadata[part]?.[key] !== wanted[part][key]),
      ...Object.keys(nullsFor(set[part], wanted[part])),
    ];
    if (key !== undefined) return `its ${part} differ at ${key}`;
  }
  return undefined;
}

export function checkMetadata(declared: DeclaredMetadata): Problem[] {
  const reserved = (['labels', 'annotations', 'literalAnnotations'] as const).flatMap((part) =>
    Object.keys(pickKeys(declared[part], isMark)).map((key) => ({
      path: ['metadata', part, key],
      message: 'tokenwheel sets this itself. Remove it.',
    })),
  );
  const labels = Object.entries(declared.labels).flatMap(([key, template]) =>
    checkName(objectLabelSchema, template, ['metadata', 'labels', key]),
  );
  return [...reserved, ...labels];
}
