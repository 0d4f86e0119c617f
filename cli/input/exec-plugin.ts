import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { InputError, messageOf } from '../../shared/model/errors.ts';
import {
  variablesOf,
  type KubeconfigCluster,
  type KubeconfigExec,
  type KubeconfigUser,
} from '../../shared/model/formats/kubeconfig.ts';
import { jsonOf } from '../../shared/model/schema.ts';

// A credential plugin on the administrator's own machine, called as kubectl calls it.

export type RunPlugin = (exec: KubeconfigExec, cluster: KubeconfigCluster) => Promise<KubeconfigUser>;

const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

const credentialSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
  }),
});
const extensionsSchema = z.array(z.object({ name: z.unknown(), extension: z.unknown().optional() })).catch([]);

function clusterInfoOf(cluster: KubeconfigCluster): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'] || undefined,
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': cluster['certificate-authority-data']?.replace(/\s/g, '') || undefined,
    'proxy-url': cluster['proxy-url'] || undefined,
    'disable-compression': cluster['disable-compression'] || undefined,
    config: extensionsSchema.parse(cluster.extensions).find(({ name }) => name === EXEC_EXTENSION)?.extension ?? null,
  };
}

function base64(pem: string | null | undefined): string | undefined {
  return pem ? Buffer.from(pem).toString('base64') : undefined;
}

export async function runPlugin(exec: KubeconfigExec, cluster: KubeconfigCluster): Promise<KubeconfigUser> {
  const { command, apiVersion, installHint } = exec;
  const interactive = process.stdin.isTTY === true && exec.interactiveMode !== 'Never';
  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfoOf(cluster) : undefined };
  const info = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
  const plugin = spawn(command, exec.args ?? [], {
    env: { ...process.env, ...variablesOf(exec), KUBERNETES_EXEC_INFO: info },
    // Its prompts, such as the address to log in at, are for the person at the terminal.
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output] = await Promise.all([text(plugin.stdout), once(plugin, 'close')]).catch((error: unknown) => {
    throw new InputError(
      `the kubeconfig's plugin cannot be run (${messageOf(error)}). ${installHint ?? 'Install it, or correct its path.'}`,
    );
  });
  const status = credentialSchema.safeParse(jsonOf(output)).data?.status;
  if (plugin.exitCode !== 0 || !status) {
    const cause = plugin.exitCode === 0 ? 'printed no ExecCredential' : 'failed';
    throw new InputError(`the kubeconfig's plugin ${command} ${cause}. Log in again, and try it with kubectl.`);
  }
  return {
    token: status.token,
    'client-certificate-data': base64(status.clientCertificateData),
    'client-key-data': base64(status.clientKeyData),
  };
}

/** For many contexts at once. A plugin's first call runs alone: it may ask the person to log in, which serves the rest. */
export function firstCallAlone(): RunPlugin {
  const firsts = new Map<string, Promise<unknown>>();
  return async (exec, cluster) => {
    const first = firsts.get(exec.command);
    if (first) return first.then(() => runPlugin(exec, cluster));
    const running = Promise.all(firsts.values()).then(() => runPlugin(exec, cluster));
    firsts.set(exec.command, Promise.allSettled([running]));
    return running;
  };
}
