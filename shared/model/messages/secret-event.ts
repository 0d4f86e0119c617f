/** CloudTrail's names for the calls that can change what an existing secret reads as, and for those that change its tags. */
export const VALUE_CALLS: readonly string[] = [
  'PutSecretValue',
  'UpdateSecret',
  'UpdateSecretVersionStage',
  'DeleteSecret',
  'RestoreSecret',
];
export const TAG_CALLS: readonly string[] = ['TagResource', 'UntagResource'];

/** Where `selftest` writes a secret, to see that its event arrives. */
export function selftestPrefix(deployment: string): string {
  return `${deployment}/selftest/`;
}

export interface SecretChange {
  /** Names and ARNs, all of one secret. */
  ids: string[];
  tagsOnly: boolean;
}
