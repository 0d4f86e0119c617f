import pMap from 'p-map';
import { loadHistory } from '../../core/history/history.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { requireRecovered } from '../../core/members/refresh.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { listMarks } from '../../core/slots/observe.ts';
import type { ListedMark } from '../../core/slots/view.ts';
import type { SlotKey, SlotRecord } from '../../core/store/records.ts';
import type { Known } from '../../core/store/slot-record.ts';
import { digest } from '../../lib/hash.ts';
import { reasonOf } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { Kinds } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { isMinter, type Identity } from '../../ports/source.ts';
import { CLUSTERS_AT_ONCE, visit } from '../commands/visit.ts';

// Finding out whose a value is. Only what it says of itself is used: the value goes nowhere.

/** A generation's id or a `jti`, with the value if that is what was given. */
export type Clue = Partial<Identity>;

export interface Match extends SlotKey {
  clue: Clue;
  generation: string;
  jti?: string | undefined;
}

export interface Search {
  matches: Match[];
  /** Clusters whose sources could not be listed. */
  unsearched: { cluster: string; reason: string }[];
}

/** The values among these words that some source could have minted. */
export function identitiesAmong(kinds: Kinds, words: Iterable<string>): Identity[] {
  const minters = [...kinds.sources, kinds.access].filter(isMinter);
  const identities = [...words].flatMap((word) => minters.flatMap((source) => source.identify(word) ?? []));
  return [...new Map(identities.map((identity) => [digest(identity), identity])).values()];
}

/** Every such value that stands plainly in a text. It decodes nothing, so it is cheap on text from a cluster too. */
export function identitiesIn(kinds: Kinds, text: string): Identity[] {
  return identitiesAmong(kinds, new Set([text, ...text.split(/\\[nrt]|[^\w.-]+/)]));
}

export function generationsOf({ current, intent, replaced, condemned }: SlotRecord): Known[] {
  // What a former cluster issued is in that cluster's records.
  return [current?.former === undefined ? current : undefined, intent, ...replaced, ...condemned].filter(
    (known) => known !== undefined,
  );
}

/** The slot's marks, wherever it has minted: all of them, or an error. */
export async function marksOf(pass: PassReader, credential: string): Promise<ListedMark[]> {
  const declared = pass.wanted.slots.get(credential)?.declaration.source;
  const origins = pass.state.slots.get(credential)?.origins ?? (declared ? [declared] : []);
  return (await Promise.all(origins.map((origin) => listMarks(pass, credential, origin)))).flat();
}

type Entry = Omit<Match, 'clue'>;

function matching(entries: readonly Entry[], clues: readonly Clue[]): Match[] {
  // Reversed, so that the first entry with an id is the one that stays.
  const byGeneration = new Map(entries.map((entry) => [entry.generation, entry] as const).reverse());
  const byJti = new Map(entries.map((entry) => [entry.jti, entry] as const).reverse());
  return clues.flatMap((clue) => {
    const knownByJti = clue.jti !== undefined && !(clue.fields && clue.generation);
    const entry = byGeneration.get(clue.generation ?? '') ?? (knownByJti ? byJti.get(clue.jti) : undefined);
    return entry ? [{ ...entry, clue }] : [];
  });
}

async function recorded(deps: EngineDeps): Promise<Entry[]> {
  return [...(await loadAllStates(deps))].flatMap(([cluster, { slots }]) =>
    slots
      .entries()
      .flatMap(([credential, record]) =>
        generationsOf(record).map(({ generation, jti }) => ({ cluster, credential, generation, jti })),
      ),
  );
}

async function remembered(deps: EngineDeps): Promise<Entry[]> {
  // A delivery's event names the cluster where it landed, which need not be the slot's.
  return (await loadHistory(deps, 0)).flatMap(({ cluster, credential, generation, jti, delivery }) =>
    cluster && credential && generation && !delivery ? [{ cluster, credential, generation, jti }] : [],
  );
}

/** Finds what was never published, or was minted under a table since lost. */
async function searchSources(deps: EngineDeps, clues: readonly Clue[]): Promise<Search> {
  const entries: Entry[] = [];
  const unsearched = new Map<string, string>();
  const jtis = new Set(clues.map(({ jti }) => jti));
  const searchOne = async (cluster: string): Promise<void> => {
    const missed = (error: unknown): undefined => void unsearched.set(cluster, reasonOf(error));
    const pass = await visit(deps, cluster).catch(missed);
    if (!pass) return;
    const credentials = new Set([...pass.wanted.slots.keys(), ...pass.state.slots.entries().map(([key]) => key)]);
    await pass.each(credentials, async (credential) => {
      for (const { generation, handle } of (await marksOf(pass, credential).catch(missed)) ?? []) {
        // A value that does not name its generation is known to its source by its id.
        entries.push({ cluster, credential, generation, jti: jtis.has(handle.id) ? handle.id : undefined });
      }
    });
  };
  const [inventory, states] = await Promise.all([loadInventory(deps), loadAllStates(deps)]);
  // A cluster that has left, or whose name has moved on, may still hold values of ours.
  const former = [...states].flatMap(([key, { slots }]) =>
    key !== AWS_CLUSTER && slots.entries().length > 0 ? key : [],
  );
  requireRecovered(inventory);
  await pMap(new Set([...inventory.clusters.keys(), ...former]), searchOne, { concurrency: CLUSTERS_AT_ONCE });
  return {
    matches: matching(entries, clues),
    unsearched: [...unsearched].sort().map(([cluster, reason]) => ({ cluster, reason })),
  };
}

export function unplaced(clues: readonly Clue[], matches: readonly Match[]): Clue[] {
  const placed = new Set(matches.map(({ clue }) => clue));
  return clues.filter((clue) => !placed.has(clue));
}

/** Looks in the records, then in history, and last at the sources, until every clue is placed. */
export async function search(deps: EngineDeps, clues: readonly Clue[]): Promise<Search> {
  const matches: Match[] = [];
  const open = (): Clue[] => unplaced(clues, matches);
  for (const entriesOf of [recorded, remembered]) {
    if (open().length > 0) matches.push(...matching(await entriesOf(deps), open()));
  }
  if (open().length === 0) return { matches, unsearched: [] };
  const listed = await searchSources(deps, open());
  return { ...listed, matches: [...matches, ...listed.matches] };
}
