import { suggest } from '../../../model/errors.ts';
import { namespaceSchema, objectNameSchema } from '../../../model/names.ts';
import { problemIf, type Problem } from '../../../model/schema.ts';
import { placeholdersOf } from '../../../model/template.ts';
import { isMinter, type Source } from '../../../ports/source.ts';
import { checkName, checkSlotVariables, placeholdersIn } from '../objects/checks.ts';
import { checkMetadata } from '../objects/metadata.ts';
import { isBase64 } from './data.ts';
import { LOGIN_FIELDS } from './docker-config-format.ts';
import {
  ACCOUNT_ANNOTATION,
  ACCOUNT_TOKEN_TYPE,
  DATA_MAPS,
  PULL_SECRET_TYPE,
  WRITE_ONLY_MAPS,
  type SecretSpec,
} from './schema.ts';
import { PULL_TYPES } from './type.ts';

/** The keys without which the API server refuses a Secret of these types. */
const REQUIRED_KEYS: ReadonlyMap<string, readonly string[]> = new Map([
  ['kubernetes.io/tls', ['tls.crt', 'tls.key']],
  ['kubernetes.io/dockerconfigjson', ['.dockerconfigjson']],
  ['kubernetes.io/dockercfg', ['.dockercfg']],
  ['kubernetes.io/ssh-auth', ['ssh-privatekey']],
]);

function checkNames({ metadata, restart }: SecretSpec): Problem[] {
  return [
    ...checkName(namespaceSchema, metadata.namespace, ['metadata', 'namespace']),
    ...checkName(objectNameSchema, metadata.name, ['metadata', 'name']),
    ...checkName(objectNameSchema, metadata.generateName?.replace(/[.-]$/, ''), ['metadata', 'generateName']),
    ...restart.flatMap((entry, index) =>
      checkName(objectNameSchema, entry.slice(entry.indexOf('/') + 1), ['restart', index]),
    ),
  ];
}

function checkFormat(spec: SecretSpec, source: Source | undefined): Problem[] {
  const { format, argoCd } = spec;
  const map = DATA_MAPS.find((name) => spec[name]);
  const needed = format === 'dockerConfig' ? LOGIN_FIELDS : ['kubeconfig'];
  return [
    ...problemIf(
      argoCd && format !== 'argoCd',
      ['argoCd'],
      'It is only for Argo CD. Add format: argoCd, or remove it.',
    ),
    ...problemIf(format && map, ['format'], `A format sets the keys itself. Keep either format or ${map ?? ''}.`),
    ...problemIf(format && !source, ['format'], 'A format needs a credential. Add `from`.'),
    ...problemIf(
      format && source && isMinter(source) && !needed.every((field) => source.fields.includes(field)),
      ['format'],
      `A ${source?.kind ?? ''} source gives no ${format === 'dockerConfig' ? 'registry login' : 'kubeconfig'}. Use data instead.`,
    ),
    ...problemIf(
      format === 'dockerConfig' && spec.type !== PULL_SECRET_TYPE,
      ['type'],
      `This format makes a Secret of type ${PULL_SECRET_TYPE}. Remove this.`,
    ),
  ];
}

function checkWriteOnly(spec: SecretSpec, source: Source | undefined): Problem[] {
  return WRITE_ONLY_MAPS.flatMap((map) => {
    const [plain, revision] = [map === 'dataWo' ? 'data' : 'binaryData', `${map}Revision`] as const;
    if (!spec[map]) return problemIf(spec[revision], [revision], `There is no ${map}. Add it, or remove this.`);
    return [
      ...problemIf(spec[plain], [map], `It takes the place of ${plain}. Keep one of the two.`),
      ...problemIf(!spec[revision], [revision], `It is missing, so ${map} would never be written. Start with 1.`),
      ...problemIf(
        !source || isMinter(source),
        [map],
        `Its values must come from a read source, since a minted one would expire in it. Name one in \`from\`, or use ${plain}.`,
      ),
    ];
  });
}

function checkKeys(spec: SecretSpec, source: Source | undefined): Problem[] {
  const entries = DATA_MAPS.flatMap((map) =>
    Object.entries(spec[map] ?? {}).map(([key, text]) => ({ map, key, text })),
  );
  const missing = REQUIRED_KEYS.get(spec.type ?? '')?.filter(
    (required) => !entries.some(({ key }) => key === required),
  );
  const keysKnown = entries.length > 0 || spec.format !== undefined || !source || isMinter(source);
  return [
    ...entries.flatMap(({ map, key, text }) => [
      ...problemIf(
        entries.find((entry) => entry.key === key)?.map !== map,
        [map, key],
        'Another map sets this key too. Keep one of the two.',
      ),
      ...problemIf(
        map.startsWith('binary') && placeholdersOf(text).length === 0 && !isBase64(text),
        [map, key],
        'This is not base64. Encode it, or move it to data.',
      ),
    ]),
    ...problemIf(
      missing?.length && keysKnown && !spec.import && spec.format !== 'dockerConfig',
      ['type'],
      `A Secret of this type needs ${missing?.join(' and ') ?? ''}. Add that to data.`,
    ),
  ];
}

function checkFields(spec: SecretSpec, source: Source | undefined): Problem[] {
  if (!source || !isMinter(source)) return [];
  return placeholdersIn(spec).flatMap(({ path, name }) => {
    const field = name.slice('fields.'.length);
    return problemIf(
      name.startsWith('fields.') && !source.fields.includes(field),
      path,
      `A ${source.kind} source has no field "${field}". ${suggest(field, source.fields)}`,
    );
  });
}

function checkAccountToken({ type, immutable, metadata }: SecretSpec): Problem[] {
  if (type !== ACCOUNT_TOKEN_TYPE) return [];
  return [
    ...problemIf(
      !{ ...metadata.annotations, ...metadata.literalAnnotations }[ACCOUNT_ANNOTATION],
      ['metadata', 'annotations'],
      `A Secret of this type must name its account. Add ${ACCOUNT_ANNOTATION}.`,
    ),
    ...problemIf(immutable, ['immutable'], 'The cluster could not put its token in. Remove this.'),
  ];
}

/** The keys of a read source are not known yet. */
function mayPull({ type }: SecretSpec, source: Source | undefined): boolean {
  return type === undefined ? source !== undefined && !isMinter(source) : PULL_TYPES.includes(type);
}

function checkFanOut(spec: SecretSpec, source: Source | undefined): Problem[] {
  const { namespaces, exceptNamespaces, metadata, serviceAccounts } = spec;
  return [
    ...problemIf(
      namespaces !== undefined && metadata.namespace !== 'default',
      ['metadata', 'namespace'],
      '`namespaces` says where it goes. Keep one of the two.',
    ),
    ...problemIf(
      exceptNamespaces !== undefined && namespaces === undefined,
      ['exceptNamespaces'],
      'There are no `namespaces` to leave these out of. Add namespaces: "*", or remove this.',
    ),
    ...problemIf(
      serviceAccounts?.length && !mayPull(spec, source),
      ['serviceAccounts'],
      `The kubelet pulls only with a Secret of type ${PULL_SECRET_TYPE}. Set that type, or format: dockerConfig.`,
    ),
  ];
}

export function checkSecret(spec: SecretSpec, source: Source | undefined): Problem[] {
  return [
    ...checkNames(spec),
    ...checkFanOut(spec, source),
    ...checkMetadata(spec.metadata),
    ...checkSlotVariables(spec),
    ...checkFormat(spec, source),
    ...checkWriteOnly(spec, source),
    ...checkKeys(spec, source),
    ...checkFields(spec, source),
    ...checkAccountToken(spec),
  ];
}
