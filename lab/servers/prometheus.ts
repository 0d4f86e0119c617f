import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { installTools, type ToolSet } from './install.ts';
import { freePort, scratchFolder, startServer } from './process.ts';

export const PROMETHEUS: ToolSet = { name: 'prometheus', packages: ['prometheus=2.34.0'] };

const sampleSchema = z.object({ metric: z.record(z.string(), z.string()), value: z.tuple([z.number(), z.string()]) });
const answerSchema = z.object({ data: z.object({ result: z.array(sampleSchema) }) });

export interface Prometheus {
  /** An instant query. Throws if Prometheus refuses it. */
  query: (expression: string) => Promise<{ labels: Record<string, string>; value: number }[]>;
  stop: () => Promise<void>;
}

/** A real Prometheus on loopback that scrapes this address, and evaluates these rules, every second. */
export async function startPrometheus(target: string, ruleFile: string): Promise<Prometheus> {
  const [bin, port, folder] = [await installTools(PROMETHEUS), await freePort(), scratchFolder()];
  const url = `http://127.0.0.1:${port}`;
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [ruleFile],
    scrape_configs: [{ job_name: 'tokenwheel', static_configs: [{ targets: [new URL(target).host] }] }],
  };
  const file = join(folder.path, 'prometheus.json');
  writeFileSync(file, JSON.stringify(config));
  const server = await startServer(
    join(bin, 'prometheus'),
    [`--config.file=${file}`, `--storage.tsdb.path=${folder.path}/data`, `--web.listen-address=127.0.0.1:${port}`],
    { folder: folder.path, ready: async () => (await fetch(`${url}/-/ready`)).ok },
  );
  return {
    async query(expression) {
      const reply = await fetch(`${url}/api/v1/query`, {
        method: 'POST',
        body: new URLSearchParams({ query: expression }),
      });
      if (!reply.ok) throw new Error(`Prometheus refused ${expression}: ${await reply.text()}`);
      const { result } = answerSchema.parse(await reply.json()).data;
      return result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
    },
    async stop() {
      await server.stop();
      folder.remove();
    },
  };
}
