import { textField, type Fields } from '../../../model/fields.ts';

// `format: dockerConfig`: a registry login, laid out as the kubelet reads a pull secret.

export const LOGIN_FIELDS: readonly string[] = ['username', 'password', 'registry'];

export function dockerConfigOf(fields: Fields): string {
  const [username = '', password = '', registry = ''] = LOGIN_FIELDS.map((key) => {
    const text = textField(fields, key);
    if (text?.trim()) return text;
    throw new Error(
      `this format needs the fields ${LOGIN_FIELDS.join(', ')}, and the value has no ${key}. Add it at its source, and do not narrow mirror.field.`,
    );
  });
  const login = { username, password, auth: Buffer.from(`${username}:${password}`).toString('base64') };
  const hosts = `${registry},${textField(fields, 'registryAliases') ?? ''}`.split(/[\s,]+/).filter(Boolean);
  return JSON.stringify({ auths: Object.fromEntries(hosts.map((host) => [host, login])) });
}
