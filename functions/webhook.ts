import { signingKeys } from '../shared/adapters/aws/signing-keys.ts';
import { namingDeploymentIn } from '../shared/core/status/advice.ts';
import { receiveWebhook, type HookPorts } from '../shared/features/webhooks/receive.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { route } from './route.ts';
import { lambda } from './stack.ts';

/** `POST /v1/hooks/{name}`. It reads signing keys, and no other secret. */
export const definition = route(async (ports: HookPorts, request) =>
  namingDeploymentIn(await receiveWebhook(ports, request), ports.deployment.name),
);

export const handler = lambda(definition, (log) => {
  const deps = functionDeps(log);
  return { ...deps, signingKeys: signingKeys(deps.deployment.region) };
});
