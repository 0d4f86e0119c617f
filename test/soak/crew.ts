import { fork, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createInterface } from 'node:readline';
import { holdsToken } from './tap.ts';
import type { Report } from './worker.ts';

const WORKERS = 3;
const LEAST_TIME_BETWEEN_KILLS = 15_000;

/** The worker processes. The first is never killed, so that its memory can be watched; the others die in mid-pass. */
export class Crew {
  killing = true;
  kills = 0;
  /** Workers that ended without being told to. */
  crashes = 0;
  logLines = 0;
  logLinesWithToken = 0;
  /** The first worker's heap after each batch and a full collection. */
  readonly heap: { at: number; bytes: number }[] = [];
  private readonly running = new Set<ChildProcess>();
  private lastKillAt = 0;
  private readonly program: URL;
  private readonly env: NodeJS.ProcessEnv;

  constructor(program: URL, env: NodeJS.ProcessEnv) {
    this.program = program;
    this.env = env;
    for (let index = 0; index < WORKERS; index++) this.start(index === 0);
  }

  stop(): void {
    for (const worker of this.running) worker.kill('SIGKILL');
    this.running.clear();
  }

  private start(spared: boolean): void {
    const worker = fork(this.program, { env: this.env, execArgv: ['--expose-gc'], silent: true });
    this.running.add(worker);
    for (const input of [worker.stdout, worker.stderr].filter((stream) => stream !== null)) {
      createInterface({ input }).on('line', (line) => {
        this.logLines++;
        if (holdsToken(line)) this.logLinesWithToken++;
        else if (input === worker.stderr && line.includes('Error')) console.error(line);
      });
    }
    worker.on('message', (report: Report) => {
      if ('heap' in report && spared) this.heap.push({ at: Date.now(), bytes: report.heap });
      if ('busy' in report && !spared) this.killSoon(worker);
    });
    worker.on('exit', () => {
      if (!this.running.delete(worker)) return;
      if (!worker.killed) this.crashes++;
      this.start(spared);
    });
  }

  private killSoon(worker: ChildProcess): void {
    if (!this.killing || Date.now() < this.lastKillAt + LEAST_TIME_BETWEEN_KILLS) return;
    const timer = setTimeout(
      () => {
        if (!this.killing || Date.now() < this.lastKillAt + LEAST_TIME_BETWEEN_KILLS) return;
        this.lastKillAt = Date.now();
        this.kills++;
        worker.kill('SIGKILL');
      },
      randomInt(2 ** randomInt(7, 14)),
    );
    // A kill counts only while there is work to interrupt.
    worker.once('message', () => clearTimeout(timer));
  }
}
