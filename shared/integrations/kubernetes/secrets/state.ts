import { createHmac } from 'node:crypto';
import * as z from 'zod';
import { digest, isSameJson } from '../../../lib/hash.ts';
import { stampSchema } from '../../../model/delivery.ts';
import { refText, type KubeObject } from '../../../model/kube.ts';
import { ownerLabels } from '../../../model/marks.ts';
import type { Deployment } from '../../../model/names.ts';
import { dataMap, parseAs } from '../../../model/schema.ts';
import { teamMark } from '../../../model/teams.ts';
import type { Content, Parcel } from '../../../ports/delivery.ts';
import { entryOf, entrySchema } from '../objects/entry.ts';
import { pickKeys } from '../objects/maps.ts';
import { keysOf, metadataDrift, ownKeysSchema, renderMetadata, type Metadata } from '../objects/metadata.ts';
import { noteOn, slotMarks } from '../objects/own-objects.ts';
import { Quota } from '../objects/quota.ts';
import { formatLabels, recipeOf, renderData, renderMap, type SecretData } from './data.ts';
import { unpackMemo, type SecretMemo } from './memo.ts';
import { OPAQUE, WRITE_ONLY_MAPS, type SecretSpec } from './schema.ts';

// What a delivered Secret should be, and the note on it by which a listing shows whether it still is. All pure.
import { typeOf } from './type.ts';

const STATE_ANNOTATION = 'tokenwheel.dev/delivery';

const writeOnlySchema = z.object({ revision: z.number(), keys: z.array(z.string()) }).optional();
const stateSchema = ownKeysSchema.extend({
  owner: z.string(),
  holds: stampSchema.optional(),
  /** Someone else made it, so a format changes only the login in it. */
  imported: z.boolean().optional(),
  /** Our keys, but for the write-only ones, and a seal of their values. */
  keys: z.array(z.string()),
  seal: z.string(),
  dataWo: writeOnlySchema,
  binaryDataWo: writeOnlySchema,
  entry: entrySchema.optional(),
  /** A seal of the declaration. */
  recipe: z.string(),
  /** Changes when workloads must restart. */
  value: z.string(),
  /** The same, but not derived from the data, so that the table may have it. */
  edition: z.string().optional(),
});
export type SecretState = z.infer<typeof stateSchema>;

/** Our share of a Secret. */
export interface SecretContent extends Metadata {
  type: string;
  immutable: boolean;
  data: SecretData;
}

const bodySchema = z.object({
  type: z.string().default(OPAQUE),
  immutable: z.boolean().default(false),
  data: dataMap.default({}),
});

export function contentOf(secret: KubeObject): SecretContent {
  const { labels = {}, annotations = {} } = secret.metadata;
  return { ...parseAs(bodySchema, secret, `Secret ${refText(secret.metadata)}`), labels, annotations };
}

/** Most steps ask for it, and a fan-out takes each step thousands of times. */
const states = new WeakMap<KubeObject, SecretState | undefined>();

export function stateOf(secret: KubeObject | undefined): SecretState | undefined {
  if (secret && !states.has(secret)) states.set(secret, noteOn(secret, STATE_ANNOTATION, stateSchema));
  return secret && states.get(secret);
}

export function dataKeysOf(state: SecretState | undefined): string[] {
  return [state, state?.dataWo, state?.binaryDataWo].flatMap((part) => part?.keys ?? []);
}

export function editionOf({ edition, holds, recipe }: SecretState): string {
  return edition ?? digest([holds, recipe]);
}

/** What the table remembers of this very Secret. One that was made anew has another UID. */
export function memoFor({ memo }: Pick<Parcel, 'memo'>, secret: KubeObject | undefined): SecretMemo | undefined {
  const remembered = unpackMemo(memo);
  return remembered?.uid === secret?.metadata.uid ? remembered : undefined;
}

/** A plain digest would let anyone who sees metadata test guesses at a password. */
function seal({ sealKey = '' }: Parcel, value: unknown): string {
  return createHmac('sha256', sealKey).update(digest(value)).digest('hex').slice(0, 16);
}

function declaredMetadata(deployment: Deployment, parcel: Parcel<SecretSpec>, generation?: string): Metadata {
  const { labels, annotations } = renderMetadata(parcel.spec.metadata, { ...parcel.variables, generation });
  return {
    labels: { ...labels, ...formatLabels(parcel.spec), ...ownerLabels(deployment) },
    annotations: { ...annotations, ...teamMark(parcel.place.team) },
  };
}

export function hasItsType(spec: SecretSpec, secret: KubeObject): boolean {
  const { type } = contentOf(secret);
  return type === typeOf(spec, dataKeysOf(stateOf(secret)), type);
}

export function driftOf(deployment: Deployment, parcel: Parcel<SecretSpec>, secret: KubeObject): string | undefined {
  const { spec } = parcel;
  const [state, { type, immutable, data }] = [stateOf(secret), contentOf(secret)];
  if (secret.metadata.deletionTimestamp) return 'it is being deleted';
  if (!hasItsType(spec, secret)) return `its type is ${type}, so it must be replaced`;
  if (!state) return memoFor(parcel, secret) ? 'our marks were taken off it' : 'it is to be taken over';
  if (immutable !== spec.immutable)
    return immutable ? 'it is immutable, so it must be replaced' : 'it is not immutable';
  if (state.recipe !== seal(parcel, recipeOf(parcel))) return 'its configuration changed';
  if (state.entry && !isSameJson(state.entry, entryOf(parcel))) return 'its entry changed';
  const sealed = pickKeys(data, (key) => state.keys.includes(key));
  if (state.seal !== seal(parcel, sealed)) return 'its data was edited';
  if (spec.from !== undefined && !state.holds) return 'it has no value yet';
  return metadataDrift(secret, state, declaredMetadata(deployment, parcel, state.holds?.generation));
}

/** The table's memo stands in for a note that is gone, or that a restore or an earlier manifest has put back. */
function standIn(parcel: Parcel, secret: KubeObject | undefined): SecretMemo | undefined {
  const [state, memo] = [stateOf(secret), unpackMemo(parcel.memo)];
  return !state || (state.holds?.number ?? 0) < (memo?.holds?.number ?? 0) ? memo : undefined;
}

/** The write-only keys of a Secret whose note is gone, if it still has them all. */
function stillWritten(
  parcel: Parcel<SecretSpec>,
  map: (typeof WRITE_ONLY_MAPS)[number],
  secret: KubeObject | undefined,
): SecretState['dataWo'] {
  const [revision, keys] = [parcel.spec[`${map}Revision`], Object.keys(parcel.spec[map] ?? {})];
  if (!secret || revision === undefined || memoFor(parcel, secret)?.recipe !== seal(parcel, recipeOf(parcel)))
    return undefined;
  const { data } = contentOf(secret);
  return keys.every((key) => Object.hasOwn(data, key) && data[key]) ? { revision, keys } : undefined;
}

function isImported(spec: SecretSpec, secret: KubeObject | undefined): boolean {
  if (!secret || spec.format === undefined) return false;
  const state = stateOf(secret);
  if (!state) return spec.import;
  // A note may be from before `imported` was among its keys. Then an address that is not ours says the same.
  const hasTheirAddress = Boolean(contentOf(secret).data.server) && !state.keys.includes('server');
  return state.imported ?? (spec.import && spec.format === 'argoCd' && hasTheirAddress);
}

/** What we are to put in the Secret, given the one that is there. */
export function wantedContent(
  deployment: Deployment,
  parcel: Parcel<SecretSpec>,
  content: Content | undefined,
  secret: KubeObject | undefined,
): SecretContent {
  const { spec, variables } = parcel;
  const [before, present] = [stateOf(secret), secret ? contentOf(secret).data : {}];
  const quota = Quota.forData();
  const imported = isImported(spec, secret);
  const plain = renderData(parcel, content, { data: present, ours: before?.keys ?? [], imported }, quota);
  const writeOnly: Pick<SecretState, (typeof WRITE_ONLY_MAPS)[number]> = {};
  let [data, rewritten] = [plain, false];
  for (const map of WRITE_ONLY_MAPS) {
    const [revision, written] = [spec[`${map}Revision`], before ? before[map] : stillWritten(parcel, map, secret)];
    if (revision === undefined) continue;
    const values =
      written?.revision === revision
        ? pickKeys(present, (key) => written.keys.includes(key))
        : renderMap(parcel, map, content, quota);
    rewritten ||= written?.revision !== revision;
    writeOnly[map] = { revision, keys: Object.keys(values) };
    data = { ...values, ...data };
  }

  // The second test is for a repair, the first for when the key of the seals was lost with the table.
  const sameValue =
    (before?.holds?.number === content?.stamp.number &&
      digest(data) === digest(pickKeys(present, (key) => dataKeysOf(before).includes(key)))) ||
    (before?.seal === seal(parcel, plain) &&
      WRITE_ONLY_MAPS.every((map) => before[map]?.revision === writeOnly[map]?.revision));
  const [recipe, memo] = [seal(parcel, recipeOf(parcel)), standIn(parcel, secret)];
  // Pods may have started with what was put back, so no restart counts as done.
  const asRemembered =
    !before &&
    memo?.recipe === recipe &&
    !rewritten &&
    (isSameJson(memo.holds, content?.stamp) || Object.keys(plain).length === 0);
  const earlier = memo?.edition ?? (before && editionOf(before));
  const declared = declaredMetadata(deployment, parcel, content?.stamp.generation);
  const annotations = { ...declared.annotations, ...slotMarks(variables, content) };
  const state: SecretState = {
    owner: deployment.owner,
    entry: entryOf(parcel),
    holds: content?.stamp,
    imported: imported || undefined,
    keys: Object.keys(plain),
    seal: seal(parcel, plain),
    ...writeOnly,
    ...keysOf(declared),
    recipe,
    value: before && sameValue ? before.value : seal(parcel, [data, content?.stamp.number]),
    edition: (memo ? asRemembered : before && sameValue) ? earlier : digest([earlier, content?.stamp, recipe]),
  };
  return {
    type: typeOf(spec, Object.keys(data), secret && contentOf(secret).type),
    immutable: spec.immutable,
    data,
    labels: declared.labels,
    annotations: { ...annotations, [STATE_ANNOTATION]: JSON.stringify(state) },
  };
}
