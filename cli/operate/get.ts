import type { Command } from 'commander';
import { checkValid } from '../../shared/features/commands/valid.ts';
import { execCredentialOf, getValue } from '../../shared/features/credentials/get.ts';
import { fieldIn, requireMirror, type Mirrored } from '../../shared/features/credentials/read-mirror.ts';
import { InputError } from '../../shared/model/errors.ts';
import { secretIdSchema } from '../../shared/model/names.ts';
import { action, examples, type Invocation, type Result } from '../invocation.ts';

interface Options {
  cluster?: string;
  mirror?: string;
  field?: string;
  execCredential?: boolean;
}

type Value = Mirrored & { revoked?: boolean; irrevocable?: boolean };

async function read({ open }: Invocation, credential: string | undefined, options: Options): Promise<Value> {
  const { cluster, mirror } = options;
  if (credential !== undefined && mirror === undefined) return getValue((await open()).deps, { credential, cluster });
  if (mirror === undefined || (credential ?? cluster) !== undefined)
    throw new InputError('name either a credential, with its --cluster, or a --mirror.');
  checkValid(secretIdSchema, mirror);
  const { secretsManager } = await import('../../shared/adapters/aws/secrets.ts');
  return requireMirror(secretsManager(undefined), mirror);
}

function deathOf({ revoked, irrevocable, stored: { expiresAt = '' } }: Value): string | undefined {
  if (revoked && irrevocable) return 'was ordered revoked, but cannot be, and works until it expires';
  if (revoked) return 'has been revoked';
  return Date.parse(expiresAt) <= Date.now() ? `expired at ${expiresAt}` : undefined;
}

function show(value: Mirrored, { field, execCredential }: Options): Result {
  if (field === undefined || execCredential) {
    const json = execCredential ? execCredentialOf(value, process.env.KUBERNETES_EXEC_INFO, field) : value.stored;
    return { json, text: [JSON.stringify(json, undefined, 2)] };
  }
  const one = fieldIn(value, field);
  if (typeof one !== 'string') return { json: { [`${field}:base64`]: Buffer.from(one).toString('base64') }, text: one };
  return { json: { [field]: one }, text: process.stdout.isTTY ? [one] : Buffer.from(one) };
}

export function define(command: Command): void {
  command
    .argument('[credential]')
    .option('--cluster <name>', 'the cluster, if the credential is in several')
    .option('--mirror <secret>', 'instead, its Secrets Manager name or ARN; needs only the right to read it')
    .option('--field <key>', 'just this field, exactly as it is')
    .option('--exec-credential', 'print the token as a kubectl credential plugin does')
    .addHelpText(
      'after',
      examples(
        'tokenwheel get deployer --cluster prod --field kubeconfig > deployer.kubeconfig',
        'tokenwheel get --mirror tokenwheel/credentials/deployer/prod --exec-credential',
      ),
    )
    .action(
      action(async (invocation, credential: string | undefined, options: Options) => {
        const value = await read(invocation, credential, options);
        const death = deathOf(value);
        if (death) invocation.progress.warn(`this value ${death}. See \`tokenwheel status\`.`);
        return { ...show(value, options), failing: death !== undefined, verbatim: true };
      }),
    );
}
