import { MemorySecrets, type StoredSecret } from '../../lab/memory/secrets.ts';

/** What Secrets Manager has held over time, so that a read can be answered from the past. */
export class SecretsTimeline {
  private readonly states = new Map<string, { at: number; secret: StoredSecret | undefined }[]>();

  record(name: string, secret: StoredSecret | undefined, at: number): void {
    const copy = secret && {
      ...secret,
      tags: { ...secret.tags },
      values: new Map(secret.values),
      stages: new Map(secret.stages),
      replicas: [...secret.replicas],
    };
    this.states.set(name, [...(this.states.get(name) ?? []), { at, secret: copy }]);
  }

  knows(name: string): boolean {
    return this.states.has(name);
  }

  asOf(time: number, { createdAt }: MemorySecrets): MemorySecrets {
    const past = Object.assign(new MemorySecrets(), { createdAt });
    for (const [name, states] of this.states) {
      const secret = states.findLast(({ at }) => at <= time)?.secret;
      if (secret) past.secrets.set(name, secret);
    }
    return past;
  }
}

/** The name of the secret that a call is about. */
export function secretNameOf(target: unknown): string {
  const id = typeof target === 'string' ? target : (target as { name: string }).name;
  return id.startsWith('arn:') ? id.slice(id.lastIndexOf(':') + 1, -7) : id;
}
