import { Token } from 'aws-cdk-lib';
import { readFileSync } from 'node:fs';
import { compileDocument } from '../shared/config/compile.ts';
import { checkWithFiles, loadFiles } from '../shared/config/files.ts';
import { ConfigError, formatProblem, type LoadedConfig } from '../shared/config/load.ts';
import type { ConfigDocument } from '../shared/config/schema.ts';
import { decodeText } from '../shared/lib/text.ts';
import { InputError, messageOf } from '../shared/model/errors.ts';
import { chainOf } from '../shared/model/formats/certificate.ts';
import { deploymentNameSchema } from '../shared/model/names.ts';
import type { Config } from '../shared/ports/config.ts';
import { kinds } from '../shared/wire/kinds.ts';
import type { TokenwheelProps } from './props.ts';
import { checkScope, prefixesOf } from './secret-scope.ts';

const DEFAULT_CONCURRENCY = 100;

/** What follows from the props, checked. */
export interface Blueprint {
  name: string;
  document: ConfigDocument;
  config: Config;
  warnings: string[];
  /** The deployment's own comes first. */
  prefixes: string[];
  concurrency: number;
  /** PEM. */
  extraCa: string | undefined;
}

function readFile(prop: string, path: string): Uint8Array {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new InputError(`${prop}: ${path} cannot be read (${messageOf(error).replace(/,.*/, '')}). Check the path.`);
  }
}

function readConfiguration({ config, configFile }: TokenwheelProps): LoadedConfig {
  if (config === undefined) {
    const file = configFile ?? 'tokenwheel.yaml';
    return loadFiles(readFile('configFile', file), file, kinds);
  }
  if (configFile !== undefined) throw new InputError('config and configFile are both given. Remove one.');
  if (Token.isUnresolved(JSON.stringify(config))) {
    throw new InputError(
      'config holds a CDK token, such as the ARN of a resource, but it is checked and stored before any is known. Write the value out; for a key or a reader, use kmsKey or grantRead.',
    );
  }
  return checkWithFiles(config, 'config', kinds);
}

/** Only the certificates, so that a key in the same file is never uploaded. */
function readAuthorities(path: string): string {
  const chain = chainOf(decodeText(readFile('extraCaFile', path)));
  if (chain.length === 0) throw new InputError(`extraCaFile: ${path} holds no readable certificate. Give a PEM file.`);
  return chain.map((certificate) => certificate.toString()).join('');
}

/** Throws `InputError`, with the line and the fix where the fault is in the configuration. */
export function readProps(props: TokenwheelProps): Blueprint {
  const { name = 'tokenwheel', concurrency = DEFAULT_CONCURRENCY } = props;
  const fault = deploymentNameSchema.safeParse(name).error;
  if (fault) throw new InputError(`name: ${fault.issues[0]?.message ?? ''}`);
  if (!Number.isInteger(concurrency) || concurrency < 2 || concurrency > 1000)
    throw new InputError(`concurrency: Lambda cannot keep to ${concurrency}. Use a whole number from 2 to 1000.`);
  if (props.roleName !== undefined && !Token.isUnresolved(props.roleName) && !/^[\w+=,.@-]{1,64}$/.test(props.roleName))
    throw new InputError(
      `roleName: "${props.roleName}" is not a role's name. Use up to 64 letters, digits and _+=,.@-.`,
    );
  if (!props.vpc && (props.vpcSubnets ?? props.securityGroups))
    throw new InputError('vpcSubnets and securityGroups belong to a VPC. Give vpc too, or remove them.');

  const prefixes = prefixesOf(name, props.secretPrefixes);
  const loaded = readConfiguration(props);
  const config = compileDocument(loaded.document, kinds);
  const problems = checkScope(config, name, prefixes);
  if (problems.length > 0) throw new ConfigError(loaded.locate(problems));
  return {
    name,
    document: loaded.document,
    config,
    warnings: loaded.warnings.map(formatProblem),
    prefixes,
    concurrency,
    extraCa: props.extraCaFile === undefined ? undefined : readAuthorities(props.extraCaFile),
  };
}
