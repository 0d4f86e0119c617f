import type { V1ValidatingAdmissionPolicySpec } from '@kubernetes/client-node';
// The ValidatingAdmissionPolicy of `rights: minimal`. It reduces a write to a few facts, and looks for a row that allows them all.
import { digest } from '../../lib/hash.ts';
import { accessRoleName, holderOf, type Subject, userNameOf } from '../../model/access.ts';
import { type Grant, GRANTED, LONGEST_TOKEN_TEXT, type Row, rowsOf, SUBJECT } from '../../model/grant.ts';
import { CLUSTER_ROLE, permission, type Written } from '../../model/kube.ts';
import { ANCHOR_TYPE, KEPT_ANNOTATION, MARK } from '../../model/marks.ts';
import type { Deployment } from '../../model/names.ts';
import { ADMITTED_VERBS, type Right, rightsOf, USUAL_LIMITS } from '../../model/rights.ts';

/** An expression may have 100,000 characters. */
const LONGEST_VARIABLE = 50_000;
const OWN_NAME = '^tokenwheel-[0-9a-f]{16}';

/** Those parts of an object whose keys are compared one by one. Any other key counts as changed as a whole. */
const LEVELS = [
  '',
  'metadata',
  'metadata.annotations',
  'spec',
  'spec.template',
  'spec.template.metadata',
  'spec.template.metadata.annotations',
];
/** The API server's own doing. */
const BOOKKEEPING = [
  'metadata.managedFields',
  'metadata.resourceVersion',
  'metadata.generation',
  'metadata.annotations.deprecated.daemonset.template.generation',
];

const text = JSON.stringify;

function cel(expression: string): string {
  return expression.trim().replace(/\s*\n\s*/g, ' ');
}

function changesAt(level: string): string {
  const path = level.replace(/^(?=.)|\./g, '.?');
  const [now, was] = ['object', 'oldObject'].map((root) => (level ? `${root}${path}.orValue({})` : root));
  const prefix = text(level && `${level}.`);
  return `[dyn(${now})].map(now, [dyn(${was})].map(was,
    (now.filter(key, !(key in was) || now[key] != was[key]) + was.filter(key, !(key in now))).map(key, ${prefix} + key))[0])[0]`;
}

/** Each is a list, and every item in it must match. An empty list asks for nothing. */
function factsOf({ owner }: Deployment): Record<string, string> {
  const accountOf = (root: string): string =>
    `${root}.?metadata.?annotations[?'kubernetes.io/service-account.name'].orValue('')`;
  return {
    name: `[variables.objectName]`,
    namespace: `[variables.place]`,
    whose: `variables.isToken ? [] : [
      variables.before.?metadata.?labels[?${text(MARK.owner)}].orValue('') == ${text(owner)} ||
      (variables.verb != 'create' && oldObject.?metadata.?annotations[?${text(KEPT_ANNOTATION)}].hasValue())
      ? 'ours' : 'others']`,
    secretKind: `variables.resource != 'secrets' ? [] : [
      variables.objectName.matches('${OWN_NAME}$') ? 'anchor' :
      variables.verb == 'delete' ? 'plain' :
      object.type == 'bootstrap.kubernetes.io/token' ? 'bootstrap:' + object.?data[?'auth-extra-groups'].orValue('') :
      object.type == 'kubernetes.io/service-account-token' &&
        (variables.verb == 'create' || ${accountOf('object')} != ${accountOf('oldObject')})
      ? 'token:' + ${accountOf('object')} : 'plain']`,
    role: `variables.isBinding ? [object.roleRef.kind + '/' + object.roleRef.name] : []`,
    account: `variables.isToken ? [variables.place + '/' + variables.objectName] :
      !variables.isBinding ? [] : dyn(object.?subjects.orValue([])).map(subject, subject.kind == 'ServiceAccount'
        ? subject.?namespace.orValue(variables.place) + '/' + subject.name
        : subject.kind + ':' + subject.name.replace('/', '%'))`,
    changes: `variables.verb != 'patch' || variables.resource == 'secrets' ? [] :
      (${LEVELS.map(changesAt).join(' + ')}).filter(path, !(path in ${text([...LEVELS, ...BOOKKEEPING])}))`,
  };
}

/** As the fact `account` has it. */
export function accountText({ kind, namespace, name }: Subject): string {
  return namespace === undefined ? `${kind}:${name.replaceAll('/', '%')}` : `${namespace}/${name}`;
}

/** A glob opens an account in one of tokenwheel's own namespaces only if it spells that namespace out. */
const MATCHES = `(glob == value || glob == '*' || (glob.contains('*') &&
  (!value.matches('${OWN_NAME}/') || glob.startsWith(value.split('/')[0] + '/')) &&
  value.matches('^' + glob.replace('.', '[.]').replace('*', '.*') + '$')))`;

function inChunks(rows: readonly Row[]): Row[][] {
  const chunks: Row[][] = [];
  let size = Infinity;
  for (const row of rows) {
    size += text(row).length;
    if (size > LONGEST_VARIABLE) [size] = [text(row).length, chunks.push([])];
    chunks.at(-1)?.push(row);
  }
  return chunks;
}

function variablesOf(deployment: Deployment, { subject, rights }: Grant, own: readonly Right[]): [string, string][] {
  const rows = [
    ...inChunks(rowsOf(rights)).map((chunk, index): [string, Row[]] => [`${GRANTED}${index}`, chunk]),
    ...inChunks(rowsOf(own)).map((chunk, index): [string, Row[]] => [`own${index}`, chunk]),
  ];
  const facts = factsOf(deployment);
  const code = {
    verb: `{'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation]`,
    resource: `request.resource.resource + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)`,
    place: `request.?namespace.orValue('')`,
    before: `request.operation == 'CREATE' ? object : oldObject`,
    objectName: `request.?name.orValue('') != '' ? request.name : string(variables.before.metadata.name)`,
    isToken: `variables.resource == 'serviceaccounts/token'`,
    isBinding: `variables.verb != 'delete' && variables.resource in ['rolebindings', 'clusterrolebindings']`,
    ...Object.fromEntries(Object.entries(facts).map(([fact, expression]) => [`${fact}Fact`, expression])),
    facts: `{'in': dyn(variables.namespaceFact), ${Object.keys(facts)
      .map((fact) => `'${fact}': dyn(variables.${fact}Fact)`)
      .join(', ')}}`,
    usual: text({ in: ['*'], name: ['*'], ...USUAL_LIMITS, role: [''], account: [''] }),
    allowing: `(${rows.map(([name]) => `variables.${name}`).join(' + ')})
      .filter(row, variables.resource in row.resource && variables.verb in row.verbs && request.resource.group in row.apiGroup)
      .filter(row, ${text(['in', ...Object.keys(facts)])}.all(fact, variables.facts[fact].all(value,
        (fact in row ? row[fact] : variables.usual[fact]).exists(glob, ${MATCHES}))))`,
  };
  return [
    [SUBJECT, text(subject)],
    ...rows.map(([name, chunk]): [string, string] => [name, `[\n${chunk.map((row) => text(row)).join(',\n')}\n]`]),
    ...Object.entries(code).map(([name, expression]): [string, string] => [name, cel(expression)]),
  ];
}

const RULES: readonly { expression: string; message?: string; messageExpression?: string }[] = [
  {
    expression: 'size(variables.allowing) > 0',
    messageExpression: `'tokenwheel may not ' + variables.verb + ' ' + variables.resource + ' "' + variables.objectName + '"' +
      (variables.place == '' ? '' : ' in ' + variables.place) +
      ('others' in variables.whoseFact && variables.resource == 'secrets' ? ', which does not bear its mark' : '')`,
  },
  {
    expression: `!variables.isToken ||
      variables.allowing.exists(row, !('seconds' in row) || object.spec.expirationSeconds <= int(row.seconds[0]))`,
    messageExpression: `${text(LONGEST_TOKEN_TEXT)} + string(variables.allowing.map(row, int(row.seconds[0])).max())`,
  },
  {
    expression: `!variables.isToken || (has(object.spec.boundObjectRef) && object.spec.boundObjectRef != null &&
      object.spec.boundObjectRef.kind == 'Secret' && object.spec.boundObjectRef.name.matches('${OWN_NAME}$'))`,
    message: 'a token must be bound to an anchor',
  },
  {
    expression: `!('anchor' in variables.secretKindFact) || variables.verb == 'delete' ||
      (object.type == ${text(ANCHOR_TYPE)} && !has(object.metadata.finalizers))`,
    message: `an anchor must have the type ${ANCHOR_TYPE}, and no finalizer`,
  },
  {
    // Only then does this policy outlast every right that it guards.
    expression: `variables.resource != 'clusterroles' || variables.verb != 'delete' ||
      dyn(request.options).?propagationPolicy.orValue('') == 'Background'`,
    message: 'tokenwheel may delete its role only in the background',
  },
];

export const ANY_EDITION = 'the policy counts, in its edition';

/** A ClusterRole of this name is refused in a dry run, whoever asks. That shows which version of the policy counts. */
export function canaryName(deployment: Deployment, { subject }: Grant): string {
  return `${accessRoleName(deployment, holderOf(subject))}-canary`;
}

export interface PolicySpec {
  spec: object;
  /** What the refusal of the canary says. */
  edition: string;
}

/** `own`: the rights by which the login takes up the others. `writable`: every write that any version of its roles may allow. */
export function policySpec(
  deployment: Deployment,
  grant: Grant,
  own: readonly Right[],
  writable: readonly Right[],
): PolicySpec {
  const { subject } = grant;
  const isLogin =
    subject.kind === 'Group'
      ? `${text(subject.name)} in request.userInfo.?groups.orValue([])`
      : `request.userInfo.username == ${text(userNameOf(subject))}`;
  const isCanary = `request.?name.orValue('') == ${text(canaryName(deployment, grant))}`;
  const canary = rightsOf([permission(CLUSTER_ROLE, ['create'])]);
  const written = [...canary, ...writable, ...grant.rights, ...own].filter(
    ({ verb, resource }) => ADMITTED_VERBS.includes(verb) && !/reviews$|\/portforward$/.test(resource),
  );
  const resourceRules = [...new Set(written.map(({ apiGroup }) => apiGroup))].sort().map((group) => ({
    apiGroups: [group],
    apiVersions: ['*'],
    operations: ['CREATE', 'UPDATE', 'DELETE'],
    resources: [
      ...new Set(written.filter(({ apiGroup }) => apiGroup === group).map(({ resource }) => resource)),
    ].sort(),
    scope: '*',
  }));
  const variables = variablesOf(deployment, grant, own).map(([name, expression]) => ({ name, expression }));
  const edition = `${ANY_EDITION} ${digest([variables, resourceRules, RULES])}`;
  const rules = [{ expression: `!(${isCanary})`, message: edition }, ...RULES];
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: { matchPolicy: 'Equivalent', namespaceSelector: {}, objectSelector: {}, resourceRules },
    matchConditions: [{ name: 'login', expression: `${isLogin} || (request.?dryRun.orValue(false) && ${isCanary})` }],
    variables,
    validations: rules.map(({ expression, message, messageExpression }: (typeof RULES)[number]) => ({
      expression: cel(expression),
      ...(messageExpression ? { messageExpression: cel(messageExpression) } : { message }),
      reason: 'Forbidden',
    })),
  } satisfies Written<V1ValidatingAdmissionPolicySpec>;
  return { spec, edition };
}
