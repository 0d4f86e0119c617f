import { stringify } from 'csv-stringify/sync';
import { printable } from '../../shared/model/errors.ts';

/**
 * The library guards a cell's first character. A spreadsheet may also trim the spaces before it, or split the line at
 * semicolons, as Excel does where the comma is the decimal mark.
 */
function cellOf(text: string): string {
  return printable(text)
    .trim()
    .replace(/;(?=[\s"]*[=+\-@＝＋－＠])/g, ";'");
}

/** One line for each row, with no cell that a spreadsheet would run. Excel needs the byte-order mark to read UTF-8. */
export function csv<Column extends string>(
  rows: readonly Partial<Record<Column, string | undefined>>[],
  columns: readonly Column[],
): Uint8Array {
  const cells = rows.map((row) => columns.map((column) => cellOf(row[column] ?? '')));
  return Buffer.from(stringify([columns, ...cells], { bom: true, escape_formulas: true, record_delimiter: 'windows' }));
}
