#!/usr/bin/env node
import { CommanderError } from 'commander';
import { buildProgram } from './program.ts';

const BAD_INPUT = 2;

// The AWS SDK's notice about its own future is nothing that the user of a command can act on.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
// `tokenwheel status | head` closes the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  const words = process.argv.slice(2);
  await (await buildProgram(words)).parseAsync(words, { from: 'user' });
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? 0 : BAD_INPUT;
}
