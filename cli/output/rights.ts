import type { Installed } from '../../shared/features/rights/install.ts';
import { printable } from '../../shared/model/errors.ts';

export const FULL_RIGHTS =
  'Its rights are full: that login is as good as cluster-admin. `settings.rights: minimal` confines it (docs/least-privilege.md).';

/** What `clusters add` or `join` has done to the rights. */
export function rightsLines(rights: Installed | undefined): string[] {
  if (!rights) return [];
  const { external, mode, before, granted, withdrawn } = rights;
  if (external)
    return [
      `Its roles were applied by someone else, and are left as they are${mode === 'minimal' ? ': minimal' : ''}.`,
    ];
  if (mode === 'full')
    return [before === 'minimal' ? FULL_RIGHTS.replace('are full', 'were minimal, and are now full') : FULL_RIGHTS];
  const changes = [...granted.map((phrase) => `  + ${phrase}`), ...withdrawn.map((phrase) => `  - ${phrase}`)].map(
    printable,
  );
  if (before === 'minimal')
    return changes.length > 0
      ? ['Its minimal rights have changed:', ...changes]
      : ['Its rights are minimal, and unchanged.'];
  return [
    `Its rights ${before ? 'were full, and are now' : 'are'} minimal. Outside its own namespace, it may${changes.length > 0 ? ':' : ' do nothing yet.'}`,
    ...changes,
  ];
}
