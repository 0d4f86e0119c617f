import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CreateQueueCommand, SQSClient } from '@aws-sdk/client-sqs';
import { ACCOUNT, awsSettings } from '../../lab/servers/aws.ts';
import type { LabState } from '../../lab/servers/lab.ts';
import { outputOf } from '../../lab/servers/process.ts';
import { startFunction } from '../../lab/stack/lambda.ts';
import { median, secondsTaken, type Bench, type Figure } from './bench.ts';
import { declare, withDeployment } from './minting.ts';

const BUNDLES = resolve('dist/functions');

async function loadRatio(name: string, rounds: number): Promise<Figure> {
  const seconds = (...args: string[]) => secondsTaken(() => outputOf(process.execPath, args));
  const measured = [];
  for (let round = 0; round < rounds; round++)
    measured.push({ bare: await seconds('--eval', ''), bundle: await seconds(join(BUNDLES, name, 'index.mjs')) });
  const value = median(measured.map(({ bundle }) => bundle)) / median(measured.map(({ bare }) => bare));
  return { label: `loading ${name}`, value, unit: 'times a bare node', target: { atMost: 4 } };
}

function kubernetesClientFiles(name: string): number {
  const texts = readdirSync(join(BUNDLES, name)).map((file) => readFileSync(join(BUNDLES, name, file), 'utf8'));
  return texts.filter((text) => /KubeConfig\b|v4\.channel\.k8s\.io/.test(text)).length;
}

function peakOfPass(lab: LabState, slots: number): Promise<number> {
  return withDeployment(lab, ['hub'], async (wheel) => {
    await declare(wheel, slots);
    const queue = new CreateQueueCommand({ QueueName: `${wheel.name}.fifo`, Attributes: { FifoQueue: 'true' } });
    const env = {
      ...awsSettings(lab.aws, wheel.aws.credentials.accessKeyId),
      TOKENWHEEL_NAME: wheel.name,
      TOKENWHEEL_ACCOUNT: ACCOUNT,
      TOKENWHEEL_QUEUE_URL: (await new SQSClient(wheel.aws).send(queue)).QueueUrl,
    };
    const worker = startFunction({
      folder: join(BUNDLES, 'reconcile'),
      handler: 'index.handler',
      env,
      timeoutSeconds: 180,
    });
    await worker.invoke({ Records: [{ messageId: '1', body: '{"cluster":"hub"}' }] }).finally(() => worker.stop());
    const { length } = await wheel.deps.secrets.list({ prefix: `${wheel.name}/credentials/` });
    if (length !== slots) throw new Error(`the pass made ${length} of ${slots} mirrors`);
    return worker.peakMegabytes();
  });
}

const bench: Bench = async ({ quick, lab }) => {
  const [rounds, slots] = quick ? [1, 20] : [15, 200];
  const loading = [];
  for (const name of readdirSync(BUNDLES)) loading.push(await loadRatio(name, rounds));
  return {
    method: `Each function's bundle and \`node --eval ''\`, from start to exit; medians of ${rounds} alternating runs. Then the peak resident memory of the reconcile bundle, in one pass that mints ${slots} first tokens.`,
    figures: [
      ...loading,
      {
        label: "Kubernetes client in the webhook's bundle",
        value: kubernetesClientFiles('webhook'),
        unit: 'files',
        target: { atMost: 0 },
      },
      {
        label: `a pass over ${slots} slots`,
        value: await peakOfPass(await lab(), slots),
        unit: 'MB',
        target: { atMost: 256 },
      },
    ],
  };
};
export default bench;
