import { InputError } from '../../model/errors.ts';
import type { PluginCall } from '../../model/formats/kubeconfig.ts';
import { eksLoginSchema, type EksLogin } from './api.ts';

// A kubeconfig's `exec` is never run. The usual ones for EKS are read instead, and their token is signed in process.

interface Program {
  words: string;
  /** What each option sets. Every one takes a value. */
  options: Readonly<Record<string, keyof EksLogin | 'nothing'>>;
}

const PROGRAMS: Readonly<Record<string, Program>> = {
  aws: {
    words: 'eks get-token',
    options: {
      '--cluster-name': 'name',
      '--cluster-id': 'name',
      '--region': 'region',
      '--role-arn': 'roleArn',
      // The AWS CLI takes an abbreviation, and `aws eks update-kubeconfig` writes this one.
      '--role': 'roleArn',
      '--output': 'nothing',
      '--profile': 'nothing',
    },
  },
  'aws-iam-authenticator': {
    words: 'token',
    options: { '-i': 'name', '--cluster-id': 'name', '-r': 'roleArn', '--role': 'roleArn', '--region': 'region' },
  },
  'argocd-k8s-auth': {
    words: 'aws',
    options: { '--cluster-name': 'name', '--role-arn': 'roleArn', '--profile': 'nothing' },
  },
};

/** Any other variable, such as a key or an endpoint, would change who signs. A profile means nothing in a function. */
const KNOWN_VARIABLES: readonly string[] = [
  'AWS_REGION',
  'AWS_DEFAULT_REGION',
  'AWS_PROFILE',
  'AWS_STS_REGIONAL_ENDPOINTS',
];

/** Without a region, the one in an EKS address is taken. The message quotes nothing, since anything may be a key. */
function checkEksLogin(given: Partial<EksLogin>, server: string): EksLogin {
  const region = given.region || /\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:eks\.amazonaws\.com|api\.aws)\b/.exec(server)?.[1];
  const { data, error } = eksLoginSchema.safeParse({ name: given.name, region, roleArn: given.roleArn || undefined });
  if (data) return data;
  throw new InputError(
    `the kubeconfig's EKS ${String(error.issues[0]?.path[0])} is missing or not valid. Write it as \`aws eks update-kubeconfig\` does.`,
  );
}

function unsupported(what: string): InputError {
  return new InputError(
    `the kubeconfig's EKS command has ${what}, which tokenwheel cannot honour. Keep to the cluster's name, its region and a role.`,
  );
}

/** Undefined if the call is not one that asks for an EKS token. */
export function eksLoginOf({ command, args, env }: PluginCall, server: string): EksLogin | undefined {
  const name = command.replace(/^.*[\\/]/, '').replace(/\.(exe|cmd)$/i, '');
  const program = Object.hasOwn(PROGRAMS, name) ? PROGRAMS[name] : undefined;
  if (!program) return undefined;
  const given: Partial<EksLogin> = { region: env.AWS_REGION || env.AWS_DEFAULT_REGION };
  const words: string[] = [];
  const rest = [...args];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (!arg.startsWith('-')) {
      words.push(arg);
      continue;
    }
    const [option = '', ...attached] = arg.split('=');
    const key = program.options[option];
    if (!key) throw unsupported(/^--?[a-z-]{1,30}$/.test(option) ? `the option ${option}` : 'an unknown option');
    const value = attached.length > 0 ? attached.join('=') : rest.shift();
    if (!value || value.startsWith('-')) throw unsupported(`no value for ${option}`);
    if (key !== 'nothing') given[key] = value;
  }
  if (words.join(' ') !== program.words) return undefined;
  const variable = Object.keys(env).find((key) => !KNOWN_VARIABLES.includes(key));
  if (variable !== undefined)
    throw unsupported(/^\w{1,40}$/.test(variable) ? `the variable ${variable}` : 'an unknown variable');
  return checkEksLogin(given, server);
}

/** The arguments with which the AWS CLI makes this login's token. */
export function awsArguments({ name, region, roleArn }: EksLogin): string[] {
  return [
    ...(region ? ['--region', region] : []),
    ...['eks', 'get-token', '--cluster-name', name, '--output', 'json'],
    ...(roleArn ? ['--role-arn', roleArn] : []),
  ];
}
