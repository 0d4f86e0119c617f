import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

export interface FunctionSettings {
  /** The unzipped code. */
  folder: string;
  handler: string;
  env: Record<string, string>;
  timeoutSeconds: number;
}

export interface RunningFunction {
  invoke: (event: unknown) => Promise<unknown>;
  /** All that it has logged. */
  output: () => string;
  peakMegabytes: () => number;
  stop: () => Promise<void>;
}

interface Outcome {
  result?: unknown;
  error?: string;
  peakKilobytes?: number;
}

/** A stand-in for Lambda: a bundle in a process of its own, which has this environment and no other. */
export function startFunction({ folder, handler, env, timeoutSeconds }: FunctionSettings): RunningFunction {
  const runtime = fileURLToPath(new URL('runtime.mjs', import.meta.url));
  const child = fork(runtime, [handler], { cwd: folder, env, execArgv: [], silent: true });
  const closed = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream?.setEncoding('utf8').on('data', (text: string) => (output += text));
  const waiting = new Map<number, (outcome: Outcome) => void>();
  child.on('message', ({ id, ...outcome }: Outcome & { id: number }) => waiting.get(id)?.(outcome));
  let peakKilobytes = 0;
  return {
    async invoke(event) {
      const id = waiting.size;
      const outcome = await Promise.race([
        new Promise<Outcome>((resolve) => {
          waiting.set(id, resolve);
          child.send({ id, event, timeout: timeoutSeconds * 1000 });
        }),
        closed.then((): Outcome => ({ error: `the process ended: ${output.slice(-2000)}` })),
      ]);
      if (outcome.error) throw new Error(outcome.error);
      peakKilobytes = outcome.peakKilobytes ?? 0;
      return outcome.result;
    },
    output: () => output,
    peakMegabytes: () => peakKilobytes / 1024,
    async stop() {
      child.kill();
      await closed;
    },
  };
}
