import * as z from 'zod';
import { parseAs } from '../../model/schema.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey, Table } from '../../ports/services/table.ts';
import { getParts, pack, partKeys, putParts, unpack } from './parts.ts';
import { decodeRow, FORMAT, newRow, unchanged, untilWritten } from './rows.ts';

// A document can outgrow a row, so it is kept in chunks that never change, behind one small head that is swapped.

export const HEADS = 'documents';
const CHUNKS = 'chunks';
const headSchema = z.object({ id: z.string(), chunks: z.number() });

export interface DocumentType<T> {
  name: string;
  schema: z.ZodType<T>;
  /** For one that has changed with the latest format: how to read what an earlier one stored. */
  upgrade?: (deps: StoreDeps, stored: unknown) => Promise<T>;
}

/** Its head was swapped while it was being read. */
export class DocumentMoved extends Error {}

/** What this process last saw of a table's documents. */
interface Memory {
  heads?: Row[];
  /** By name. */
  chunks: Map<string, { revision: string; rows: Row[] }>;
}

const memories = new WeakMap<Table, Memory>();

function memoryOf({ table }: StoreDeps): Memory {
  const memory = memories.get(table) ?? { chunks: new Map() };
  memories.set(table, memory);
  return memory;
}

/** One cheap read that tells whether any document has changed. */
export async function documentHeads(deps: StoreDeps): Promise<Row[]> {
  return (memoryOf(deps).heads = await deps.table.query(HEADS));
}

function chunkKeys(head: Row): RowKey[] {
  const { id, chunks } = decodeRow(head, headSchema);
  return partKeys({ partition: CHUNKS, key: head.key }, id, chunks);
}

async function chunksOf(deps: StoreDeps, head: Row): Promise<(Row | undefined)[]> {
  const { chunks } = memoryOf(deps);
  const known = chunks.get(head.key);
  if (known?.revision === head.revision) return known.rows;
  const rows = await getParts(deps, chunkKeys(head));
  if (rows.every((row) => row !== undefined)) chunks.set(head.key, { revision: head.revision, rows });
  return rows;
}

export function isOutdated({ name, upgrade }: DocumentType<unknown>, heads: readonly Row[]): boolean {
  return upgrade !== undefined && heads.some(({ key, format }) => key === name && format < FORMAT);
}

export async function readDocument<T>(deps: StoreDeps, type: DocumentType<T>, heads: Row[]): Promise<T | undefined> {
  const head = heads.find(({ key }) => key === type.name);
  if (!head) return undefined;
  const rows = await chunksOf(deps, head);
  // Chunks that are missing under a head that has not moved were lost with a table, so there is no document.
  if (rows.includes(undefined) && (await documentHeads(deps)).some(({ revision }) => revision === head.revision))
    return undefined;
  if (rows.includes(undefined)) throw new DocumentMoved(`the stored ${type.name} changed while it was being read`);
  const stored = isOutdated(type, heads) ? await type.upgrade?.(deps, unpack(rows)) : unpack(rows);
  return parseAs(type.schema, stored, `the stored ${type.name}`);
}

async function swap(
  deps: StoreDeps,
  { name, upgrade }: DocumentType<unknown>,
  text: string,
  old: Row | undefined,
): Promise<boolean> {
  const chunks = pack(text);
  const row = newRow(deps, { partition: HEADS, key: name }, { id: deps.newId(), chunks: chunks.length });
  const head = upgrade ? { ...row, format: FORMAT } : row;
  const rows = await putParts(deps, chunkKeys(head), chunks);
  const swapped = await deps.table.put(head, unchanged(old));
  if (swapped) {
    const memory = memoryOf(deps);
    memory.heads = [...(memory.heads ?? []).filter(({ key }) => key !== name), head];
    memory.chunks.set(name, { revision: head.revision, rows });
  }
  // A refusal may follow our own write, if its reply was lost. Either way the head in force is not that one.
  const unused = swapped ? old : head;
  for (const key of unused ? chunkKeys(unused) : []) await deps.table.delete(key);
  return swapped;
}

/** Changes a document by compare-and-swap. False if `change` left it as it was. */
export async function modifyDocument<T>(
  deps: StoreDeps,
  type: DocumentType<T>,
  change: (value: T | undefined) => T,
): Promise<boolean> {
  let changed = false as boolean;
  const write = async (heads: Row[], value: T | undefined, before: string): Promise<boolean> => {
    const text = JSON.stringify(type.schema.parse(value));
    changed = text !== before || isOutdated(type, heads);
    const head = heads.find(({ key }) => key === type.name);
    return !changed || swap(deps, type, text, head);
  };
  const changeAt = async (heads: Row[]): Promise<[T, string]> => {
    const value = await readDocument(deps, type, heads);
    const before = JSON.stringify(value);
    return [change(value), before];
  };
  // The swap proves a guess right. Only a fresh read can show that there is nothing to write, or that it is refused.
  const { heads: last } = memoryOf(deps);
  const guess = last && (await changeAt(last).catch(() => undefined));
  if (guess && (await write(last, ...guess)) && changed) return true;
  await untilWritten(deps, `the ${type.name}`, async () => {
    const heads = await documentHeads(deps);
    try {
      return await write(heads, ...(await changeAt(heads)));
    } catch (error) {
      if (error instanceof DocumentMoved) return false;
      throw error;
    }
  });
  return changed;
}

export async function deleteDocument(deps: StoreDeps, { name }: DocumentType<unknown>): Promise<void> {
  const head = (await documentHeads(deps)).find(({ key }) => key === name);
  for (const key of head ? [head, ...chunkKeys(head)] : []) await deps.table.delete(key);
}
