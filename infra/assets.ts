import { mkdirSync, writeFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Stage } from 'aws-cdk-lib';
import type { Construct } from 'constructs';

/** A function's bundle. The path holds from `infra/` and from `dist/cdk.js` alike. */
export function bundleOf(name: string): string {
  return fileURLToPath(new URL(`../dist/functions/${name}`, import.meta.url));
}

/** Writes a text for an asset to be made from, alone in a folder of the cloud assembly. Gives the file's path. */
export function assetFile(scope: Construct, name: string, text: string): string {
  const folder = join(Stage.of(scope)?.outdir ?? 'cdk.out', `tokenwheel-${scope.node.addr}-${parse(name).name}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}
