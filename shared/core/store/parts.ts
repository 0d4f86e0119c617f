import pMap from 'p-map';
import { gunzipSync, gzipSync } from 'node:zlib';
import * as z from 'zod';
import { jsonOf } from '../../model/schema.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey } from '../../ports/services/table.ts';
import { decodeRow, newRow } from './rows.ts';

// What can outgrow a row is compressed, and cut into parts that never change.

const PART_LENGTH = 300_000;

export function pack(json: string): string[] {
  const packed = gzipSync(json).toString('base64');
  return Array.from({ length: Math.ceil(packed.length / PART_LENGTH) }, (_, index) =>
    packed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH),
  );
}

/** The value that was packed. Undefined if a part is missing. */
export function unpack(rows: readonly (Row | undefined)[]): unknown {
  if (!rows.every((row) => row !== undefined)) return undefined;
  const packed = rows.map((row) => decodeRow(row, z.string())).join('');
  return jsonOf(gunzipSync(Buffer.from(packed, 'base64')).toString(), Infinity);
}

export function partKeys({ partition, key }: RowKey, id: string, length: number): RowKey[] {
  return Array.from({ length }, (_, index) => ({ partition, key: `${key}#${id}#${index}` }));
}

export async function putParts(
  deps: StoreDeps,
  keys: readonly RowKey[],
  parts: readonly string[],
  times?: Pick<Row, 'discardAt'>,
): Promise<Row[]> {
  const rows = keys.map((key, index) => newRow(deps, key, parts[index], times));
  await pMap(rows, (row) => deps.table.put(row), { concurrency: 4 });
  return rows;
}

export function getParts(deps: StoreDeps, keys: readonly RowKey[]): Promise<(Row | undefined)[]> {
  return Promise.all(keys.map((key) => deps.table.get(key)));
}
