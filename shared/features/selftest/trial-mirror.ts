import { poll } from '../../lib/retry.ts';
import { STAGED_STAGE } from '../../model/aws/secrets.ts';
import { SECOND } from '../../model/duration.ts';
import { MARK } from '../../model/marks.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';

const CONSISTENCY = { every: SECOND / 2, within: 15 * SECOND };

/** A secret that is written as a mirror is: staged, and then promoted by compare-and-swap. */
export class TrialMirror {
  readonly arn: string;
  private readonly deps: EngineDeps;
  private current: string;

  private constructor(deps: EngineDeps, arn: string, current: string) {
    this.deps = deps;
    this.arn = arn;
    this.current = current;
  }

  static async create(deps: EngineDeps, name: string, kmsKeyId: string | undefined): Promise<TrialMirror> {
    const versionId = deps.newId().repeat(2);
    // With no credential or cluster among its tags, no pass takes it for a stray mirror.
    const tags = { [MARK.owner]: deps.deployment.owner };
    return new TrialMirror(deps, await deps.secrets.create({ name, text: '{}', versionId, tags, kmsKeyId }), versionId);
  }

  /** Gives the text as a consumer then reads it. */
  async publish(text: string): Promise<string> {
    const { secrets, newId } = this.deps;
    const versionId = newId().repeat(2);
    await this.shown(this.current);
    await secrets.put(this.arn, { text, versionId, stage: STAGED_STAGE });
    await this.shown(versionId, versionId);
    await secrets.promote(this.arn, versionId, this.current);
    this.current = versionId;
    return this.shown(versionId);
  }

  /** Waits until a read of `asked`, or of the current version, gives this one. */
  private async shown(versionId: string, asked?: string): Promise<string> {
    const text = await poll(this.deps.clock, CONSISTENCY, async () => {
      const value = await this.deps.secrets.read(this.arn, asked);
      return value?.versionId === versionId ? Buffer.from(value.bytes).toString() : undefined;
    });
    if (text !== undefined) return text;
    throw new Error(`Secrets Manager does not show what was just written to ${this.arn}. Try again.`);
  }
}
