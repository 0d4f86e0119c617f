import type { Command } from 'commander';
import * as z from 'zod';
import { ConfigError } from '../shared/config/load.ts';
import { namingDeployment } from '../shared/core/status/advice.ts';
import type { CommandContext } from '../shared/features/commands/context.ts';
import { redact } from '../shared/lib/redact.ts';
import { stackOf } from '../shared/model/bugs.ts';
import { InputError, messageOf, printable } from '../shared/model/errors.ts';
import type { Log } from '../shared/ports/services/deps.ts';
import { withSourcePositions } from '../shared/wire/source-positions.ts';
import { proxied } from './input/proxy-variables.ts';
import { Progress } from './output/progress.ts';
import { paint } from './output/style.ts';

const FAILING = 1;
const BAD_INPUT = 2;
const globalsSchema = z.object({
  name: z.string().optional(),
  json: z.boolean().default(false),
  verbose: z.boolean().default(false),
  remote: z.boolean().default(false),
});

/** What a command has to say: the same result for programs and for people. */
export interface Result {
  json: unknown;
  /** Lines, or bytes to print exactly as they are. */
  text: string[] | Uint8Array;
  /** Exit with 1. */
  failing?: boolean;
  /** It is a value or a record, so a command that it quotes stays as it is. */
  verbatim?: boolean;
}

/** Fills in what the commands in a text leave out. */
type Complete = (text: string) => string;

/** One use of the command line. */
export interface Invocation {
  globals: z.infer<typeof globalsSchema>;
  /** Connects to the deployment. Nothing reaches AWS before this. `eager: false`: it may need no table. */
  open: (options?: { eager?: boolean }) => Promise<CommandContext>;
  progress: Progress;
}

function print({ json, text, verbatim }: Result, asJson: boolean, complete: Complete): void {
  const write = (output: string): void => void process.stdout.write(verbatim ? output : complete(output));
  if (asJson) write(`${JSON.stringify(json, undefined, 2)}\n`);
  else if (Array.isArray(text)) write(text.map((line) => `${line}\n`).join(''));
  else process.stdout.write(text);
}

function printStack(stack: unknown): void {
  if (typeof stack === 'string') process.stderr.write(`${withSourcePositions(stack)}\nThis is a bug in tokenwheel.\n`);
}

/** A command tells what happens in its own words, so of the log it shows just bugs. */
function bugLog(progress: Progress): Log {
  return {
    info: () => undefined,
    warn(message, { reason, stack } = {}) {
      if (stack === undefined) return;
      progress.warn(`${message}: ${String(reason)}`);
      printStack(stack);
    },
  };
}

function report(error: unknown, asJson: boolean, complete: Complete): void {
  const lines = complete(redact(messageOf(error)))
    .split('\n')
    .map(printable);
  for (const line of lines) process.stderr.write(`${paint('red', 'error:', process.stderr)} ${line}\n`);
  printStack(stackOf(error));
  const problems = error instanceof ConfigError ? error.problems : undefined;
  print({ json: { error: lines.join('\n'), problems }, text: [] }, asJson, complete);
  process.exitCode = error instanceof InputError ? BAD_INPUT : FAILING;
}

/** Turns a command's work into a commander action, which prints its result and sets the exit code. */
export function action<Args extends unknown[]>(
  work: (invocation: Invocation, ...args: Args) => Promise<Result>,
): (this: Command, ...args: unknown[]) => Promise<void> {
  return async function (...args) {
    const globals = globalsSchema.parse(this.optsWithGlobals());
    // Known once it has been opened. Until then `--name` may mean something else, as it does to `join`.
    let deployment: string | undefined;
    const complete: Complete = (text) =>
      deployment === undefined ? text : namingDeployment(text, deployment, process.env.TOKENWHEEL_NAME || undefined);
    const progress = new Progress(complete);
    if (globals.verbose) (await import('./output/calls.ts')).showCalls(progress);
    const open: Invocation['open'] = async ({ eager = !globals.remote } = {}) => {
      const { openEngineDeps } = await import('../shared/wire/engine-deps.ts');
      const { deps, actor } = await openEngineDeps({ name: globals.name, log: bugLog(progress), eager });
      deployment = deps.deployment.name;
      const context: CommandContext = {
        deps: { ...deps, dial: (login, signal) => deps.dial(proxied(login), signal) },
        actor,
        onPass: (result, waiting) => progress.pass(result, waiting),
        onStall: (text) => progress.warn(text),
      };
      return globals.remote ? (await import('../shared/wire/remote.ts')).openRemote(context) : context;
    };
    try {
      const result = await work({ globals, open, progress }, ...(args as Args)).finally(() => progress.clear());
      print(result, globals.json, complete);
      if (result.failing) process.exitCode = FAILING;
    } catch (error) {
      report(error, globals.json, complete);
    }
  };
}

/** Offers `--remote`, under which `open` gives a context that leaves passes and jobs to the deployment's workers. */
export function withRemote(
  command: Command,
  help: string = 'have the deployed functions, or `serve`, do the work',
): Command {
  return command.option('--remote', help);
}

/** Help text: `command.addHelpText('after', examples(...))`. */
export function examples(...lines: string[]): string {
  return `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}
