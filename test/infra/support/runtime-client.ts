import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import type { FunctionSettings } from '../../../lab/stack/lambda.ts';

/** `npm run runtime` sets this to JSON: Node 24, and the path of AWS's runtime client. */
export const RUNTIME_CLIENT = process.env.TOKENWHEEL_RUNTIME_CLIENT;

/** A bundle under `aws-lambda-ric`, which fetches its events from a stand-in for Lambda's Runtime API. */
export function startUnderRuntimeClient({ folder, handler, env, timeoutSeconds }: FunctionSettings) {
  const [node, client] = JSON.parse(RUNTIME_CLIENT);
  const events: { id: string; event: unknown }[] = [];
  const waiting = new Map<string, (outcome: object) => void>();
  let asking;
  let output = '';

  function handOut() {
    if (!asking || events.length === 0) return;
    const { id, event } = events.shift();
    asking
      .writeHead(200, {
        'content-type': 'application/json',
        'lambda-runtime-aws-request-id': id,
        'lambda-runtime-deadline-ms': Date.now() + timeoutSeconds * 1000,
        'lambda-runtime-invoked-function-arn': 'arn:aws:lambda:us-east-1:123456789012:function:test',
      })
      .end(JSON.stringify(event));
    asking = undefined;
  }

  const api = createServer(async (request, response) => {
    const [id, step] = request.url.split('/').slice(-2);
    if (step === 'next') {
      asking = response;
      return handOut();
    }
    const body = await text(request);
    response.writeHead(202).end();
    if (id === 'init') output += body;
    else waiting.get(id)(step === 'error' ? { error: JSON.parse(body).errorMessage } : { result: JSON.parse(body) });
  }).listen(0, '127.0.0.1');

  const started = once(api, 'listening').then(() => {
    const lambda = {
      AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${api.address().port}`,
      AWS_LAMBDA_FUNCTION_NAME: 'test',
      AWS_LAMBDA_FUNCTION_VERSION: '$LATEST',
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: '512',
      AWS_LAMBDA_LOG_GROUP_NAME: 'test',
      AWS_LAMBDA_LOG_STREAM_NAME: 'test',
      LAMBDA_TASK_ROOT: folder,
      _HANDLER: handler,
    };
    const child = spawn(node, [client], { cwd: folder, env: { ...env, ...lambda } });
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding('utf8').on('data', (more) => (output += more));
    return { child, closed: once(child, 'close') };
  });

  return {
    async invoke(event: unknown) {
      const { closed } = await started;
      const id = randomUUID();
      const answered = new Promise((resolve) => waiting.set(id, resolve));
      events.push({ id, event });
      handOut();
      const outcome = await Promise.race([
        answered,
        closed.then(() => ({ error: `the process ended: ${output.slice(-2000)}` })),
      ]);
      if (outcome.error) throw new Error(outcome.error);
      return outcome.result;
    },
    output: () => output,
    async stop() {
      const { child, closed } = await started;
      child.kill('SIGKILL');
      await closed;
      api.closeAllConnections();
      api.close();
    },
  };
}
