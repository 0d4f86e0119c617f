import { execFile, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const READY_WITHIN = 180_000;

/**
 * Has a shell run this script once we are gone, however we end: it waits for the pipe from us to close.
 * Exit handlers would miss SIGKILL and crashes. Gives a function that calls it off.
 */
function afterExit(script: string, argument: string): () => void {
  const watcher = spawn('/bin/sh', ['-c', `read -r line; ${script}`, 'sh', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill('SIGKILL');
}

export interface Folder {
  path: string;
  remove: () => void;
}

/** A private folder that does not outlive this process. */
export function scratchFolder(parent: string = tmpdir()): Folder {
  const path = mkdtempSync(join(parent, 'tokenwheel-lab-'));
  // The pause lets the servers that write here die first.
  const callOff = afterExit('sleep 1; rm -rf "$1"', path);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true });
      callOff();
    },
  };
}

const handedOut = new Set<number>();

/** From below the ephemeral range, so that no outgoing connection takes it before its server starts or restarts. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(12_000, 32_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const free = await new Promise<boolean>((resolve) => {
      const probe = createServer().once('error', () => resolve(false));
      probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
    });
    if (free) return port;
  }
}

export interface ServerOptions {
  /** Where its log goes. */
  folder: string;
  env?: NodeJS.ProcessEnv;
  /** Polled until it gives true. A rejection means "not yet". */
  ready?: () => Promise<boolean>;
}

export interface Server {
  pid: number;
  stop: () => Promise<void>;
  /** Connections are still accepted, and nothing is answered. */
  freeze: () => void;
  thaw: () => void;
}

/** Starts a program that does not outlive this process, and waits until it is ready. */
export async function startServer(program: string, args: readonly string[], options: ServerOptions): Promise<Server> {
  const logFile = join(options.folder, `${basename(program)}.log`);
  const log = openSync(logFile, 'a');
  const child = spawn(program, args, { env: options.env ?? {}, stdio: ['ignore', log, log] });
  closeSync(log);
  const pid = await new Promise<number>((resolve, reject) => {
    child.once('error', reject).once('spawn', () => resolve(Number(child.pid)));
  });
  const callOff = afterExit('kill -9 "$1"', String(pid));
  const ended = new Promise<void>((resolve) => child.once('exit', () => resolve(callOff())));
  const stop = (): Promise<void> => {
    child.kill('SIGKILL');
    return ended;
  };
  const deadline = Date.now() + READY_WITHIN;
  while (options.ready && !(await options.ready().catch(() => false))) {
    if (child.exitCode !== null || child.signalCode !== null || Date.now() > deadline) {
      await stop();
      throw new Error(
        `${basename(program)} did not start. Its log ends:\n${readFileSync(logFile, 'utf8').slice(-2000)}`,
      );
    }
    await sleep(150);
  }
  return { pid, stop, freeze: () => void child.kill('SIGSTOP'), thaw: () => void child.kill('SIGCONT') };
}

export interface Outcome {
  code: number;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  env?: NodeJS.ProcessEnv | undefined;
  cwd?: string | undefined;
  input?: string | Uint8Array | undefined;
}

/** Runs a program to its end, whatever its exit code. */
export function runProgram(program: string, args: readonly string[], options: RunOptions = {}): Promise<Outcome> {
  const { input, ...settings } = options;
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { ...settings, maxBuffer: Infinity }, (error, stdout, stderr) => {
      if (child.exitCode === null || child.exitCode < 0) reject(new Error(`${program} failed`, { cause: error }));
      else resolve({ code: child.exitCode, stdout, stderr });
    });
    // A program may end without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** Gives a program's output, or throws if it fails. */
export async function outputOf(program: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { code, stdout, stderr } = await runProgram(program, args, options);
  if (code !== 0)
    throw new Error(`${basename(program)} exited with ${code}: ${(stderr || stdout).trim().slice(-2000)}`);
  return stdout;
}
