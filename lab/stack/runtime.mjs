// A stand-in for Lambda's runtime: loads a handler, and invokes it for each message from the parent process.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const [file, name] = process.argv[2].split('.');
const { [name]: handler } = await import(pathToFileURL(join(process.cwd(), `${file}.mjs`)).href);

process.on('disconnect', () => process.exit());
process.on('message', async ({ id, event, timeout }) => {
  const deadline = Date.now() + timeout;
  const context = { awsRequestId: randomUUID(), getRemainingTimeInMillis: () => deadline - Date.now() };
  const outcome = await handler(event, context).then(
    (result) => ({ result }),
    (error) => ({ error: error.message }),
  );
  process.send({ id, ...outcome, peakKilobytes: process.resourceUsage().maxRSS });
});
