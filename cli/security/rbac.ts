import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import { rbac, rbacOfFleet, type RbacOptions } from '../../shared/features/rights/rbac.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import { count } from '../../shared/lib/text.ts';
import { InputError } from '../../shared/model/errors.ts';
import { identifierOf } from '../input/identifier.ts';
import { collect, parseLabels, readConfig } from '../input/options.ts';
import { action, examples, type Invocation, type Result, withRemote } from '../invocation.ts';
import { manifestText } from '../output/manifest.ts';

interface Options {
  minimal?: boolean;
  audit?: boolean;
  config?: string;
  label?: string[];
  all?: boolean;
  out?: string;
}

/** Also deletes the files that it wrote earlier for clusters that have left, and no others. */
async function writeFleet(
  { progress }: Invocation,
  deps: EngineDeps,
  options: RbacOptions,
  out: string,
): Promise<Result> {
  const header = `# Written by \`tokenwheel rbac --all\` for the deployment ${deps.deployment.name} (${deps.deployment.owner}).\n`;
  const fleet = await rbacOfFleet(deps, options);
  await mkdir(out, { recursive: true });
  const present = (await readdir(out, { withFileTypes: true })).filter(
    (entry) => entry.isFile() && entry.name.endsWith('.yaml'),
  );
  const texts = new Map(
    await Promise.all(present.map(async ({ name }) => [name, await readFile(join(out, name), 'utf8')] as const)),
  );
  const isOurs = (file: string): boolean => texts.get(file)?.startsWith(header.trimEnd()) ?? true;
  const files = new Map(
    fleet.map(({ cluster, manifests }) => [`${cluster}.yaml`, `${header}${manifests.map(manifestText).join('\n')}\n`]),
  );
  const foreign = [...files.keys()].find((file) => !isOurs(file));
  if (foreign)
    throw new InputError(`${join(out, foreign)} was not written by this command. Move it, or choose another --out.`);
  const written = [...files].filter(([file, text]) => texts.get(file) !== text);
  const deleted = [...texts.keys()].filter((file) => !files.has(file) && isOurs(file));
  for (const [file, text] of written) await writeFile(join(out, file), text);
  for (const file of deleted) await rm(join(out, file));
  for (const { warning } of fleet) if (warning) progress.warn(warning);
  const json = { written: written.map(([file]) => file), deleted, unchanged: files.size - written.length };
  return {
    json,
    text: [
      `${count(files.size, 'cluster')} in ${out}: ${written.length} written, ${json.unchanged} unchanged, ${deleted.length} deleted.`,
    ],
  };
}

async function run(
  invocation: Invocation,
  cluster: string | undefined,
  { config, label, all, out, ...flags }: Options,
): Promise<Result> {
  if (all ? cluster !== undefined || label || out === undefined : cluster === undefined || out !== undefined)
    throw new InputError('give either one cluster, or --all with --out DIR and no --label.');
  const document = config === undefined ? undefined : (await readConfig(invocation, config)).document;
  const context = await invocation.open();
  const options = { ...flags, document, identifier: identifierOf(invocation, context, document) };
  if (cluster === undefined) return writeFleet(invocation, context.deps, options, out ?? '');
  const { manifests, warning } = await rbac(context.deps, { ...options, cluster, labels: parseLabels(label) });
  if (warning) invocation.progress.warn(warning);
  return { json: { apiVersion: 'v1', kind: 'List', items: manifests }, text: manifests.map(manifestText) };
}

export function define(command: Command): void {
  withRemote(command)
    .argument('[cluster]')
    .option('--all', 'every cluster, each in a file of its own')
    .option('--out <dir>', 'with --all: where to write them')
    .option('--minimal', 'just the rights that the configuration needs there, whatever settings.rights says')
    .option('--audit', 'with minimal rights: also what `audit` needs, which is to list every Secret')
    .option('--config <file>', 'use this file instead of the current configuration')
    .option('--label <key=value>', 'a label of a cluster that is still to be added; may be repeated', collect)
    .addHelpText(
      'after',
      examples(
        'tokenwheel rbac prod | kubectl apply --server-side -f -',
        'tokenwheel rbac new --label env=prod --config tokenwheel.yaml',
        'tokenwheel rbac --all --out clusters/tokenwheel',
      ),
    )
    .action(action(run));
}
