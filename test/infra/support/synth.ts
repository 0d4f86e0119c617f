import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';
import { App, Stack, type StackProps } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Tokenwheel, type TokenwheelProps } from '../../../infra/index.ts';
import { ACCOUNT, REGION } from '../../../lab/servers/aws.ts';
import { scratchFolder } from '../../../lab/servers/process.ts';

export const scratch = scratchFolder();
afterAll(() => scratch.remove());
let apps = 0;

export interface SynthOptions {
  stack?: StackProps;
  /** Runs once the construct is made. */
  then?: (wheel: Tokenwheel, stack: Stack, app: App) => void;
}

/** A stack that holds the construct, whose bundles come from `dist/`. */
export function synth(props: TokenwheelProps | ((stack: Stack) => TokenwheelProps), options: SynthOptions = {}) {
  const outdir = join(scratch.path, `app-${apps++}`);
  const app = new App({ outdir });
  const stack = new Stack(app, 'Test', { env: { account: ACCOUNT, region: REGION }, ...options.stack });
  const wheel = new Tokenwheel(stack, 'Wheel', typeof props === 'function' ? props(stack) : props);
  options.then?.(wheel, stack, app);
  const file = app.synth().getStackArtifact('Test').templateFullPath;
  return new Synthesized(outdir, file);
}

export function roleIn(stack: Stack, id: string): Role {
  return new Role(stack, id, { assumedBy: new AccountRootPrincipal() });
}

/** A template, read as CloudFormation would give it to the lab's account. */
export class Synthesized {
  readonly outdir: string;
  readonly file: string;
  readonly resources: Record<string, { Type: string; Properties; DependsOn?: string[]; DeletionPolicy?: string }>;
  /** What `Ref` gives for these logical ids. Otherwise it is the id. */
  readonly refs: Record<string, string> = { 'AWS::Partition': 'aws', 'AWS::Region': REGION, 'AWS::AccountId': ACCOUNT };

  constructor(outdir: string, file: string) {
    this.outdir = outdir;
    this.file = file;
    this.resources = JSON.parse(readFileSync(file, 'utf8')).Resources;
  }

  /** The logical id of the one resource at this path in the stack, such as `Wheel/sweep/Role`. */
  idOf(path: string): string {
    const pattern = new RegExp(`^${path.replaceAll('/', '')}[0-9A-F]{8}$`);
    const id = Object.keys(this.resources).find((candidate) => pattern.test(candidate));
    if (!id) throw new Error(`there is no resource at ${path}`);
    return id;
  }

  at(path: string) {
    return this.resolve(this.resources[this.idOf(path)].Properties);
  }

  all(type: string) {
    return Object.values(this.resources)
      .filter(({ Type }) => Type === type)
      .map(({ Properties }) => this.resolve(Properties));
  }

  /** The names of the functions, as in `functions/`. */
  get functions(): string[] {
    return Object.keys(this.resources).flatMap((id) => /^Wheel([a-z]+)Function[0-9A-F]{8}$/.exec(id)?.[1] ?? []);
  }

  /** Where the asset with this key in the bucket was staged. */
  asset(key: string): string {
    return join(this.outdir, `asset.${key.replace(/\.zip$/, '')}`);
  }

  /** The statements of every policy on the role at this path. */
  statementsOf(path: string) {
    const role = this.idOf(path);
    return [...this.all('AWS::IAM::Policy'), ...this.all('AWS::IAM::ManagedPolicy')]
      .filter(({ Roles }) => Roles?.includes(role))
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
  }

  private resolve(value) {
    if (Array.isArray(value)) return value.map((item) => this.resolve(item));
    if (typeof value !== 'object' || value === null) return value;
    if (value.Ref) return this.refs[value.Ref] ?? value.Ref;
    if (value['Fn::Join']) return this.resolve(value['Fn::Join'][1]).join(value['Fn::Join'][0]);
    if (value['Fn::GetAtt']) {
      const [id, attribute] = value['Fn::GetAtt'];
      const { TableName, QueueName } = this.resources[id].Properties ?? {};
      if (attribute === 'Arn' && TableName) return `arn:aws:dynamodb:${REGION}:${ACCOUNT}:table/${TableName}`;
      if (attribute === 'Arn' && QueueName) return `arn:aws:sqs:${REGION}:${ACCOUNT}:${QueueName}`;
      return `${id}.${attribute}`;
    }
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.resolve(item)]));
  }
}
