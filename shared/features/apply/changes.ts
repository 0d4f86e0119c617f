import * as z from 'zod';
import { termsOf } from '../../core/history/terms.ts';
import { digest, isSameJson } from '../../lib/hash.ts';
import type { HistoryEvent } from '../../model/history.ts';
import type { Kinds } from '../../ports/integration.ts';

/** One named thing that a configuration adds, changes or removes. */
export interface Change extends Pick<HistoryEvent, 'credential' | 'cluster' | 'delivery' | 'grants' | 'goesTo'> {
  how: 'added' | 'changed' | 'removed';
  /** Names and keys. Only a setting's value is given, since a Secret's `data` may hold any text. */
  text: string;
}

type Entries = Record<string, unknown>;

const mapSchema = z.record(z.string(), z.unknown());
const namingSchema = z.object({ kind: z.string(), secret: z.string(), from: z.string() }).partial().catch({});
const MOST_KEYS = 20;
/** As deep as `mirror.readers`. */
const KEY_DEPTH = 2;

function mapOf(value: unknown): Entries | undefined {
  return mapSchema.safeParse(value).data;
}

/** The keys whose values differ, each with both values. */
function differences(before: Entries = {}, after: Entries = {}): [key: string, was: unknown, is: unknown][] {
  const [old, next] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...next.keys(), ...old.keys()])]
    .filter((key) => !isSameJson(old.get(key), next.get(key)))
    .map((key) => [key, old.get(key), next.get(key)]);
}

function changedKeys(before: unknown, after: unknown, depth: number): string[] {
  return differences(mapOf(before), mapOf(after)).flatMap(([key, was, is]) => {
    const inner = depth > 1 ? changedKeys(was, is, depth - 1) : [];
    return inner.length > 0 ? inner.map((rest) => `${key}.${rest}`) : [key];
  });
}

function settingChanges(before: unknown, after: unknown): Change[] {
  const shown = (value: unknown): string =>
    value === undefined ? 'its default' : typeof value === 'string' ? value : JSON.stringify(value);
  return differences(mapOf(before), mapOf(after)).map(([key, was, is]) => ({
    how: 'changed',
    text: `settings.${key} was changed from ${shown(was)} to ${shown(is)}`,
  }));
}

/** A list's entries have no names, so one that was edited shows as removed and added. */
function listChanges(section: string, before: readonly unknown[], after: readonly unknown[]): Change[] {
  const only = (list: readonly unknown[], other: readonly unknown[], how: Change['how']): Change[] => {
    const others = new Set(other.map(digest));
    return list.flatMap((entry, index) => {
      const { kind, secret } = namingSchema.parse(entry);
      const label = typeof entry === 'string' ? entry : (kind ?? secret);
      return others.has(digest(entry))
        ? []
        : { how, text: `${section}[${index}]${label ? ` (${label})` : ''} was ${how}` };
    });
  };
  const changes = [...only(before, after, 'removed'), ...only(after, before, 'added')];
  return changes.length > 0 || before.length === 0 ? changes : [{ how: 'changed', text: `${section} was reordered` }];
}

/** The fields by which `history` finds a change, and what the entry allows. */
function subjectOf(kinds: Kinds, section: string, name: string, entry: unknown): Omit<Change, 'how' | 'text'> {
  const keys = mapOf(entry) ?? {};
  if (section === 'credentials') {
    const { clusters, mirror, ...source } = keys;
    return { credential: name, grants: termsOf(source), goesTo: termsOf({ clusters, mirror }) };
  }
  if (section === 'teams' || section === 'webhooks') return { grants: termsOf(keys) };
  if (section === 'clusters') return { cluster: name };
  if (!kinds.deliveries.some((kind) => kind.section === section)) return {};
  const { clusters, namespaces, exceptNamespaces, metadata } = keys;
  const { namespace, name: object, generateName } = mapOf(metadata) ?? {};
  const places = namespaces === undefined ? { namespace } : { namespaces, exceptNamespaces };
  return {
    delivery: name,
    credential: namingSchema.parse(entry).from,
    goesTo: termsOf({ clusters, ...places, name: object, generateName }),
  };
}

function entryChanges(kinds: Kinds, section: string, before: unknown, after: unknown): Change[] {
  return differences(mapOf(before), mapOf(after)).map(([name, was, is]) => {
    const how = was === undefined ? 'added' : is === undefined ? 'removed' : 'changed';
    const keys = how === 'changed' ? changedKeys(was, is, KEY_DEPTH) : [];
    const more = keys.length > MOST_KEYS ? ` and ${keys.length - MOST_KEYS} more` : '';
    const detail = keys.length > 0 ? `: ${keys.slice(0, MOST_KEYS).join(', ')}${more}` : '';
    return { ...subjectOf(kinds, section, name, is ?? was), how, text: `${section}.${name} was ${how}${detail}` };
  });
}

/** What one stored configuration changes in another. `before` is undefined for the first. Pure. */
export function changesBetween(kinds: Kinds, before: unknown, after: unknown): Change[] {
  return differences(mapOf(before), mapOf(after)).flatMap(([section, was, is]) => {
    // Defaults are filled in, so the first configuration would seem to set every one.
    if (section === 'settings') return before === undefined ? [] : settingChanges(was, is);
    if (Array.isArray(was ?? is)) return listChanges(section, [was ?? []].flat(), [is ?? []].flat());
    return entryChanges(kinds, section, was, is);
  });
}

/** Such as `2 added, 1 removed`. Empty if there are none. */
export function tallyOf(changes: readonly Change[]): string {
  return (['added', 'changed', 'removed'] as const)
    .map((how) => [changes.filter((change) => change.how === how).length, how] as const)
    .flatMap(([amount, how]) => (amount > 0 ? `${amount} ${how}` : []))
    .join(', ');
}
