/** The Secret that is there, for a format that changes only the login in an imported one. */
export interface FoundData {
  /** In base64. */
  data: Readonly<Record<string, string>>;
  /** The keys that we have written. */
  ours: readonly string[];
  /** Someone else made it. That holds through every rotation, whatever its entry says later. */
  imported: boolean;
}

/** Empty unless the Secret was imported with this key. */
export function importedText({ data, imported }: FoundData, key: string): string {
  return imported ? Buffer.from(data[key] ?? '', 'base64').toString() : '';
}
