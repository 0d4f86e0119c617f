import * as z from 'zod';
import { mintsIrrevocably } from '../../core/requests/owed.ts';
import { InputError } from '../../model/errors.ts';
import { jsonOf } from '../../model/schema.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { selectSlot } from '../commands/select.ts';
import { readMirror, textIn, type Mirrored } from './read-mirror.ts';

/** A slot's value in force. */
export async function getValue(
  deps: EngineDeps,
  filter: { credential: string; cluster?: string | undefined },
): Promise<Mirrored & { revoked: boolean; irrevocable: boolean }> {
  const { mirror, declaration, credential, cluster, record } = await selectSlot(deps, filter);
  const value = await readMirror(deps.secrets, mirror, { field: declaration.mirror?.field, current: record?.current });
  const irrevocable = record !== undefined && mintsIrrevocably(deps.kinds, record);
  if (value) return { ...value, revoked: record?.paused === 'revoked', irrevocable };
  throw new Error(
    `"${credential}" has no value in ${cluster} yet. Run \`tokenwheel run\`, or see \`tokenwheel status\`.`,
  );
}

const execInfoSchema = z.object({ apiVersion: z.string() }).catch({ apiVersion: 'client.authentication.k8s.io/v1' });

/** What a kubectl credential plugin prints, in the version that `KUBERNETES_EXEC_INFO` asks for. */
export function execCredentialOf(value: Mirrored, execInfo: string | undefined, field?: string): object {
  const key = field ?? (Object.keys(value.fields).join() === 'value' ? 'value' : 'token');
  const token = textIn(value, key).trim();
  if (/\s/.test(token)) throw new InputError(`the field "${key}" is not a bearer token. Name one with --field.`);
  const { apiVersion } = execInfoSchema.parse(jsonOf(execInfo ?? ''));
  return { apiVersion, kind: 'ExecCredential', status: { token, expirationTimestamp: value.stored.expiresAt } };
}
