import { awsSettings } from '../servers/aws.ts';
import type { Deployed } from './deployed.ts';
import type { Policy } from './iam.ts';
import { startFunction, type RunningFunction } from './lambda.ts';

interface Version {
  name: string;
  policy: Policy;
  process: RunningFunction;
  /** How much of its output `newOutput` has given. */
  read: number;
}

/** The deployed functions. Each version of each has a process, and an access key that tells its calls from others'. */
export class Functions {
  readonly byAccessKey = new Map<string, Version>();
  private readonly bySettings = new Map<string, Version>();
  private readonly aws: string;

  constructor(aws: string) {
    this.aws = aws;
  }

  invoke(deployed: Deployed, name: string, event: unknown): Promise<unknown> {
    return this.versionOf(deployed, name).process.invoke(event);
  }

  accessKeyOf(deployed: Deployed, name: string): string {
    return `LABROLE${[...this.byAccessKey.values()].indexOf(this.versionOf(deployed, name))}`;
  }

  /** The whole lines that have been logged since this was last asked. */
  newOutput(): string {
    const parts = [...this.byAccessKey.values()].map((version) => {
      const [output, from] = [version.process.output(), version.read];
      version.read = output.lastIndexOf('\n') + 1;
      return output.slice(from, version.read);
    });
    return parts.join('');
  }

  async stop(): Promise<void> {
    await Promise.all([...this.byAccessKey.values()].map(({ process }) => process.stop()));
  }

  /** moto gives a queue an address at AWS, and the SDK would go there, whatever `AWS_ENDPOINT_URL` says. */
  private onLoopback(env: Record<string, string>): Record<string, string> {
    return Object.fromEntries(
      Object.entries(env).map(([name, value]) => [name, value.replace(/^https:\/\/[^/]+/, this.aws)]),
    );
  }

  private versionOf({ functions }: Deployed, name: string): Version {
    const settings = functions.get(name);
    if (!settings) throw new Error(`there is no function ${name}`);
    const id = JSON.stringify([name, settings]);
    const known = this.bySettings.get(id);
    if (known) return known;
    const accessKey = `LABROLE${this.byAccessKey.size}`;
    const env = { ...awsSettings(this.aws, accessKey), ...this.onLoopback(settings.env) };
    const version = { name, policy: settings.policy, process: startFunction({ ...settings, env }), read: 0 };
    this.bySettings.set(id, version);
    this.byAccessKey.set(accessKey, version);
    return version;
  }
}
