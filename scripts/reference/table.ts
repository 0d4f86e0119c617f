import { TABLE_LAYOUT, tableShape } from '../../shared/adapters/aws/table-layout.ts';

export const TABLE_FILE = 'examples/terraform/serve/table.json';

/** What the Terraform module makes its table from. */
export function tableFile(): string {
  return `${JSON.stringify({ ...tableShape(), TimeToLiveAttribute: TABLE_LAYOUT.timeToLive }, undefined, 2)}\n`;
}
