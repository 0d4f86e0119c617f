import type { Command } from 'commander';
import { randomBytes } from 'node:crypto';
import { send } from '../../shared/adapters/http/send.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { agentFor } from '../../shared/adapters/kube/transport.ts';
import { checkLabels, checkValid } from '../../shared/features/commands/valid.ts';
import { join } from '../../shared/features/join/join.ts';
import { InputError } from '../../shared/model/errors.ts';
import { selectContext } from '../../shared/model/formats/kubeconfig.ts';
import { nameSchema } from '../../shared/model/names.ts';
import type { HttpReply, HttpRequest } from '../../shared/ports/services/http.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { systemClock } from '../../shared/wire/store-deps.ts';
import { adminLogin, readKubeconfigs } from '../input/local-kubeconfig.ts';
import { collect, parseLabels } from '../input/options.ts';
import { proxied, proxyFor } from '../input/proxy-variables.ts';
import { readSecretInput } from '../input/secret-input.ts';
import { action, examples } from '../invocation.ts';
import { rightsLines } from '../output/rights.ts';

interface Options {
  kubeconfig?: string;
  context?: string;
  server?: string;
  label?: string[];
}

function clusterName(name: string | undefined): string {
  if (name === undefined) throw new InputError('the cluster needs a name. Add --name NAME.');
  checkValid(nameSchema, name);
  return name;
}

function http(request: HttpRequest): Promise<HttpReply> {
  const via = proxyFor(request.url);
  return send(request, via === undefined ? undefined : agentFor({ endpoint: { server: request.url }, via }));
}

export function define(command: Command): void {
  command
    .argument('<url>', "the API's base address")
    .usage('<url> --name <cluster> [options]')
    .option(
      '--kubeconfig <file>',
      'an admin kubeconfig; it is not sent anywhere (default: KUBECONFIG, or ~/.kube/config)',
    )
    .option('--context <name>', 'default: its current context')
    .option('--server <url>', "where tokenwheel reaches the cluster (default: the kubeconfig's server)")
    .option('--label <key=value>', 'a label that the join token allows; may be repeated', collect)
    .addHelpText('after', "\nHere --name is the cluster's name. The join token is read from standard input.")
    .addHelpText(
      'after',
      examples('tokenwheel join https://wheel.example.com --name edge-7 --kubeconfig admin.yaml < join-token.txt'),
    )
    .action(
      action(async ({ globals, progress }, url: string, options: Options) => {
        const name = clusterName(globals.name);
        const labels = parseLabels(options.label);
        checkLabels(labels);
        if (options.kubeconfig === '-')
          throw new InputError('standard input holds the join token. Give the kubeconfig as a file.');
        const joinToken = (await readSecretInput('the join token')).trim();
        const chosen = selectContext(await readKubeconfigs(options.kubeconfig), options.context);
        const admin = proxied(await adminLogin(chosen));
        const say = (line: string): void => progress.say(line);
        say(`Using the context ${chosen.name}, at ${admin.endpoint.server}.`);
        const newId = (): string => randomBytes(8).toString('hex');
        const joiner = { clock: systemClock, newId, dial, kinds, http, say };
        const joined = await join(joiner, { url, joinToken, name, labels, admin, server: options.server });
        const text = joined.replaced
          ? `${name} has joined.`
          : `${name} was granted, but has not been taken up yet. Whoever runs the deployment can see why in \`tokenwheel history --cluster ${name}\`.`;
        return { json: joined, text: [text, ...rightsLines(joined.rights)], failing: !joined.replaced };
      }),
    );
}
