import { MAX_CONFIG_BYTES, MAX_TOKENS } from '../yaml.ts';

/** Of all teams' files together. As written, they may be as large as one file, since each stays parsed for its errors. */
const TEAM_TOTALS = {
  bytes: { most: MAX_CONFIG_BYTES, excess: `are over ${MAX_CONFIG_BYTES / 2 ** 20} MiB` },
  tokens: { most: MAX_TOKENS, excess: `have more than ${MAX_TOKENS} YAML tokens` },
  // Every pass holds what they declare. This is 10,000 of the shortest entries, which a function of 256 MB can serve.
  declared: { most: 512 * 1024, excess: 'declare over 512 KiB, as JSON with aliases written out' },
} as const;
type Measure = keyof typeof TEAM_TOTALS;

/** How much of one total the teams' files have taken. */
export class TeamTotal {
  private readonly measure: Measure;
  private readonly teams = new Map<string, { taken: number; lastFile: string }>();
  private taken = 0;

  constructor(measure: Measure) {
    this.measure = measure;
  }

  get isSpent(): boolean {
    return this.taken > TEAM_TOTALS[this.measure].most;
  }

  /** Past the limit, gives the fault. It is that of the team that has taken most, whoever's file was the last. */
  take(team: string, file: string, amount: number): { file: string; message: string } | undefined {
    this.taken += amount;
    this.teams.set(team, { taken: (this.teams.get(team)?.taken ?? 0) + amount, lastFile: file });
    if (!this.isSpent) return undefined;
    const [largest, { lastFile }] = [...this.teams].reduce((a, b) => (b[1].taken > a[1].taken ? b : a));
    const message = `The teams' files together ${TEAM_TOTALS[this.measure].excess}, and the team ${largest} has most of that. Use selectors and \`namespaces\` to say less.`;
    return { file: lastFile, message };
  }
}
