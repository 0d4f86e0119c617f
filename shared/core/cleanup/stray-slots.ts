import { ACCESS_CREDENTIAL, defaultMirrorName } from '../../model/names.ts';
import type { Origin } from '../../model/slot.ts';
import { canRevoke, type RevocableMinter, type SlotRef } from '../../ports/source.ts';
import { type Attempt, tryStep } from '../pass/progress.ts';
import { lackedAmong } from '../pass/rights.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { AWAITING_REFUSAL } from '../slots/revoke-generation.ts';
import type { SlotRecord } from '../store/records.ts';
import { newSlotRecord } from '../store/slot-record.ts';
import { aliasesOf } from './release.ts';
import { looksForStrays, STRAY, wordSchema } from './strays.ts';
import { knowsWhatIsWanted } from './unwanted.ts';

/** Forged marks must not fill a cluster's records. */
const MOST_STRAYS = 1000;
const MOST_ORIGINS = 20;

/** Where the slots of one name mint, or have minted. */
function originsOf({ wanted, state }: Pick<PassReader, 'wanted' | 'state'>): { credential: string; origin: Origin }[] {
  return [
    ...[...wanted.slots.values()].map(({ credential, declaration }) => ({ credential, origin: declaration.source })),
    ...state.slots.entries().flatMap(([credential, { origins }]) => origins.map((origin) => ({ credential, origin }))),
  ];
}

function adopt(pass: PassWriter, credential: string, origin: Origin): void {
  const { slots } = pass.state;
  const [record, wanted, now] = [slots.get(credential), pass.wanted.slots.has(credential), pass.now()];
  if (
    credential === ACCESS_CREDENTIAL ||
    (wanted && !record?.origins.length) ||
    (record?.origins.length ?? 0) >= MOST_ORIGINS
  )
    return;
  const blank = {
    ...newSlotRecord(defaultMirrorName(pass.deps.deployment.name, credential, pass.name), now),
    selectedBy: STRAY,
  };
  const base = record?.origins.length ? record : { ...blank, ...record, selectedBy: STRAY };
  slots.set(credential, { ...base, origins: [...base.origins, wanted ? { ...origin, supersededAt: now } : origin] });
}

/** A revocation cannot wait for the sweep if its value works and no origin on record has its mark, as after a lost table. */
function missesMark({ waiting, condemned }: SlotRecord): boolean {
  return waiting?.reason === AWAITING_REFUSAL && condemned.some(({ deleted, stranded }) => !deleted && !stranded);
}

export function looksForStraySlots(pass: PassReader): boolean {
  return looksForStrays(pass) || pass.state.slots.values().some(missesMark);
}

/**
 * Gives a record to the tokens, accounts and bindings that have none, as after a lost table or a write that landed late.
 * They are then unwanted like any others: they wait, and count. Trouble here waits for the next sweep.
 */
export async function adoptStraySlots(pass: PassWriter): Promise<void> {
  const { deps, context, inventory, name, state, wanted } = pass;
  if (!inventory.clusters.has(name) || !knowsWhatIsWanted(inventory, name, state, wanted)) return;
  const search = async (
    source: RevocableMinter,
    known: readonly { credential: string; origin: Origin }[],
  ): Promise<SlotRef[]> => {
    const { marked, kind, schema } = source;
    if (!marked) return [];
    const refs = known
      .filter(({ origin }) => origin.kind === kind)
      .map(({ credential, origin }) => ({ credential, spec: schema.parse(origin.spec) }));
    // Asked first: under a minimal role, every sweep would otherwise leave a 403 in the cluster's audit log.
    return marked.list(context, refs, (await lackedAmong(pass, marked.everywhere)).length > 0);
  };
  let room = MOST_STRAYS - state.slots.values().filter(({ selectedBy }) => selectedBy === STRAY).length;

  const attempt: Attempt = {};
  await pass.each(deps.kinds.sources.filter(canRevoke), async (source) => {
    await tryStep(pass, attempt, async () => {
      // Other names are seldom there, and finding them reads the whole fleet's records.
      const suspects = await search(source, originsOf(pass));
      for (const { credential, spec } of suspects.length > 0
        ? await search(source, [pass, ...(await aliasesOf(pass))].flatMap(originsOf))
        : []) {
        const { data } = source.schema.safeParse(spec);
        if (data !== undefined && wordSchema.safeParse(credential).success && room-- > 0)
          adopt(pass, credential, { kind: source.kind, spec: data });
      }
    });
  });
  if (attempt.failed)
    deps.log.warn('could not look for tokens that have no record', { cluster: name, reason: attempt.failed });
}
