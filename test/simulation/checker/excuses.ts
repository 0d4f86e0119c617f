/**
 * Why a value may work, or a thing stay, that should otherwise be gone. Each use covers one value until that expires,
 * or one object, and is counted in the run's summary.
 */
export const EXCUSES = {
  kept: '--keep was given',
  abandoned: '--abandon was given',
  irrevocable: 'its source cannot revoke it',
  neverStored: 'the command that minted it died before it stored it',
  lostWithTable: 'only a table that was then lost knew where it is',
  noWayIn: "another tool took its cluster's login away",
  late: 'a frozen worker made it after its slot had been removed',
  paused: 'a slot is paused',
  held: 'a cluster that it is delivered to, or that might replace it, stays down',
  inDoubt: 'its mirror was renamed or tampered with while its publication was in doubt',
  purged: "it was never published, and an emergency under minimal rights could not tell it from a thief's",
  repointed: 'another tool has pointed its name elsewhere, and no resync need have seen that yet',
  restored: 'a restore brought it back, and it has until convergence to be revoked again',
  replacedByCommand: "it is tokenwheel's own access, and a command replaced it",
};

export type Excuse = keyof typeof EXCUSES;
