import { slotId } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { RowKey } from '../../ports/services/table.ts';
import { receiptSchema, type Receipt, type SlotKey } from './records.ts';
import { decodeRow, newRow, type Seen, swapRow } from './rows.ts';

const PARTITION = 'receipts';

type ReceiptKey = Pick<Receipt, 'cluster' | 'delivery'>;

function prefixOf(slot: SlotKey): string {
  return `${slotId(slot.cluster, slot.credential)}#`;
}

function keyOf(slot: SlotKey, { cluster, delivery }: ReceiptKey): RowKey {
  return { partition: PARTITION, key: `${prefixOf(slot)}${cluster}#${delivery}` };
}

/** Of every delivery that the slot has filled and that still exists, wanted or not. */
export async function loadReceipts(deps: StoreDeps, slot: SlotKey): Promise<Receipt[]> {
  const rows = await deps.table.query(PARTITION, { prefix: prefixOf(slot) });
  return rows.map((row) => decodeRow(row, receiptSchema));
}

/**
 * Never goes back to a lower number, so a late writer cannot undo a receipt. One without `holds` withdraws it.
 * Gives the revision that it wrote, which as `seen` saves the next one a read.
 */
export async function saveReceipt(
  deps: StoreDeps,
  slot: SlotKey,
  receipt: Receipt,
  seen?: Seen<Receipt>,
): Promise<string | undefined> {
  const { holds } = receipt;
  if (!holds) {
    const row = newRow(deps, keyOf(slot, receipt), receipt);
    return deps.table.put(row).then(() => row.revision);
  }
  const advance = (stored: Receipt | undefined): Receipt | undefined =>
    stored?.holds?.arn === holds.arn && stored.holds.number > holds.number ? undefined : receipt;
  return (await swapRow(deps, keyOf(slot, receipt), receiptSchema, advance, { seen }))?.revision;
}

export async function deleteReceipt(deps: StoreDeps, slot: SlotKey, key: ReceiptKey): Promise<void> {
  await deps.table.delete(keyOf(slot, key));
}
