// What works today, and will not serve its purpose or will not last.
import { readAnnouncement } from '../../core/pass/announcement.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { isMinter } from '../../ports/source.ts';

export async function authorityCaveat(pass: PassReader): Promise<string | undefined> {
  const { refused, obstacle = '' } = (await readAnnouncement(pass)) ?? {};
  return refused ? `a new certificate authority would not be followed: ${obstacle}` : undefined;
}

export async function sourceCaveats(pass: PassReader): Promise<string[]> {
  const caveats: string[] = [];
  await pass.each(pass.wanted.slots.values(), async (slot) => {
    const { jti } = pass.state.slots.get(slot.credential)?.current ?? {};
    const caveat = jti && isMinter(slot.source) ? await slot.source.caveat?.(pass.context, slot, jti) : undefined;
    if (caveat) caveats.push(`${slot.credential}: ${caveat}`);
  });
  return caveats.sort();
}
