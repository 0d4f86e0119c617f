import type { KubeObject, ObjectRef, Resource } from '../../../shared/model/kube.ts';
import type { HttpReply, HttpRequest } from '../../../shared/ports/services/http.ts';
import type { Call } from '../call.ts';
import { SECRETS, type Facts, type Value } from './facts.ts';
import { nameOf } from './roster.ts';
import { AWS } from './wishes.ts';

// Learns of each value as its source hands it out, and of each time that the source accepts it.

const CREDENTIAL_MARK = 'tokenwheel.dev/credential';

/** The slot that a mark names. Its cluster may have two names. */
function slotOn(mark: KubeObject | undefined): string {
  const annotations = mark?.metadata.annotations ?? {};
  return `${annotations['tokenwheel.dev/cluster'] ?? ''}/${annotations[CREDENTIAL_MARK] ?? ''}`;
}

function add(facts: Facts, { worker, host }: Call, value: Omit<Value, 'mintedAt'>): void {
  facts.values.push({
    host,
    ...value,
    minter: worker,
    beforeCallOff: facts.awaitsCallOff(value.slot.slice(0, value.slot.indexOf('/'))),
    mintedAt: worker.startedAt,
    endedBy: value.works() ? undefined : 'outsider',
  });
  facts.servedAt.set(value.slot, worker.startedAt);
}

function prove(facts: Facts, text: string | undefined): void {
  const value = facts.valueIn(text);
  if (value) value.proven = true;
}

function asked(facts: Facts, call: Call, reply: unknown): void {
  const { host = '', args, token } = call;
  const [, { spec }, on] = args as [
    Resource,
    { spec?: { token?: string; audiences: string[]; boundObjectRef: ObjectRef } },
    ObjectRef?,
  ];
  const { status } = reply as {
    status: { token?: string; expirationTimestamp: string; authenticated?: boolean; allowed?: boolean };
  };
  const { token: text, authenticated, allowed } = status;
  if (text === undefined)
    return prove(facts, (authenticated ?? allowed) === false ? undefined : (spec?.token ?? token));
  // It is for nobody, and shows only which key signs.
  if (spec?.audiences.join() === 'tokenwheel.dev/signing-key-probe') return;
  const { hosts } = facts.ground;
  const anchor = hosts
    .get(host)
    ?.objects.peek(SECRETS, { namespace: on?.namespace, name: spec?.boundObjectRef.name ?? '' });
  const slot = slotOn(anchor);
  add(facts, call, {
    name: `${slot} ${anchor?.metadata.name ?? ''}`,
    text,
    slot,
    expiresAt: Date.parse(status.expirationTimestamp),
    needsReview: Boolean(spec?.audiences.length),
    works: () => hosts.get(host)?.userOf(text, spec?.audiences) !== undefined,
  });
}

function calledGarage(facts: Facts, call: Call, { status, body }: HttpReply): void {
  const { url, headers } = call.args[0] as HttpRequest;
  if (status === 200 && url.endsWith('GetCurrentAdminTokenInfo')) prove(facts, headers?.authorization);
  if (status !== 200 || !url.endsWith('CreateAdminToken')) return;
  const { name, secretToken: text, expiration } = JSON.parse(body);
  const [, , cluster, credential, generation] = name.split(':');
  const slot = `${nameOf(cluster)}/${credential}`;
  add(facts, call, {
    name: `${slot} ${generation}`,
    text,
    slot,
    expiresAt: Date.parse(expiration),
    works: () => facts.ground.garage.accepts(text),
  });
}

/** Fleet's token is as good as its object. Its text comes later, in a Secret of the same name. */
function createdFleetToken(facts: Facts, call: Call, { metadata, spec }: KubeObject): void {
  const { cluster = '', host = '', args } = call;
  const { ground } = facts;
  const slot = `${cluster}/${metadata.annotations?.[CREDENTIAL_MARK] ?? ''}`;
  const expiresAt =
    Date.parse(metadata.creationTimestamp ?? '') + Number.parseInt((spec as { ttl: string }).ttl) * 1000;
  const exists = (): boolean =>
    ground.hosts.get(host)?.objects.peek(args[0] as Resource, metadata)?.metadata.uid === metadata.uid;
  add(facts, call, {
    name: `${slot} ${metadata.name}`,
    text: `not yet read ${metadata.uid}`,
    slot,
    expiresAt,
    works: () => ground.now() < expiresAt && exists(),
  });
}

function readFleetValues(facts: Facts, { metadata, data }: KubeObject): void {
  const value = facts.values.findLast(({ name }) => name.endsWith(` ${metadata.name}`));
  const [text] = /eyJ[\w.-]+/.exec(atob((data as { values?: string } | undefined)?.values ?? '')) ?? [];
  if (value && text) value.text = text;
}

function createdBootstrapToken(facts: Facts, call: Call, { metadata, data }: KubeObject): void {
  const { cluster = '', host = '' } = call;
  const field = (key: string): string => atob((data as Record<string, string>)[key] ?? '');
  const slot = `${cluster}/${metadata.annotations?.[CREDENTIAL_MARK] ?? ''}`;
  const text = `${field('token-id')}.${field('token-secret')}`;
  add(facts, call, {
    name: `${slot} ${metadata.annotations?.['tokenwheel.dev/generation'] ?? ''}`,
    text,
    slot,
    expiresAt: Date.parse(field('expiration')),
    works: () => facts.ground.hosts.get(host)?.userOf(text) !== undefined,
  });
}

/** ECR is not told the generation, so a login's name comes with the first version of a mirror that holds it. */
function loggedIn(
  facts: Facts,
  call: Call,
  { password: text, expiresAt }: { password: string; expiresAt: number },
): void {
  const slot = `${AWS}/${(call.args[0] as { roleArn: string }).roleArn.split('/')[1]}`;
  const works = (): boolean => facts.ground.ecr.accepts(text);
  add(facts, call, { name: `${slot} never stored`, text, slot, expiresAt, works, irrevocable: true });
}

function stored(facts: Facts, { args }: Call): void {
  const { text, versionId } = args.at(-1) as { text: string; versionId: string };
  const value = facts.valueIn(text);
  if (value) value.stored = true;
  if (value?.irrevocable) value.name = `${value.slot} ${versionId.slice(-16)}`;
}

function calledRegistry(facts: Facts, call: Call, { status }: HttpReply): void {
  const { authorization = '' } = (call.args[0] as HttpRequest).headers ?? {};
  if (status === 200) prove(facts, atob(authorization.slice('Basic '.length)));
}

export function learnFrom(facts: Facts, call: Call, reply: unknown): void {
  const { kind } = (call.args[0] ?? {}) as Resource;
  if (call.name === 'kube.ask') asked(facts, call, reply);
  if (call.name.startsWith('garage.')) calledGarage(facts, call, reply as HttpReply);
  if (call.name === 'kube.create' && kind === 'ClusterRegistrationToken')
    createdFleetToken(facts, call, reply as KubeObject);
  if (call.name === 'kube.create' && (reply as KubeObject).type === 'bootstrap.kubernetes.io/token')
    createdBootstrapToken(facts, call, reply as KubeObject);
  if (call.name === 'ecr.login') loggedIn(facts, call, reply as Parameters<typeof loggedIn>[2]);
  if (call.name === 'registry.GET') calledRegistry(facts, call, reply as HttpReply);
  if (call.name === 'secrets.create' || call.name === 'secrets.put') stored(facts, call);
  if (call.name === 'kube.get' && kind === SECRETS.kind && reply) readFleetValues(facts, reply as KubeObject);
}
