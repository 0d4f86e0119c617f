import { MAINTENANCE } from './maintenance.ts';
import { MEMBERS } from './members.ts';
import { SAFEGUARDS } from './safeguards.ts';
import { TRUTHFULNESS } from './truthfulness.ts';
import { TYPO_SAFEGUARDS } from './typos.ts';

export const ALL_SAFEGUARDS = { ...SAFEGUARDS, ...TRUTHFULNESS, ...TYPO_SAFEGUARDS, ...MEMBERS, ...MAINTENANCE };
