import type * as z from 'zod';
import type { Host } from '../model/cluster.ts';
import type { Fields } from '../model/fields.ts';
import type { ObjectRef, Permission, Resource } from '../model/kube.ts';
import type { Deployment } from '../model/names.ts';
import type { Problem } from '../model/schema.ts';
import type { Team } from '../model/settings.ts';
import type { ClusterContext } from './cluster-context.ts';

/** One slot, as its source sees it. */
export interface SlotRef<Spec = unknown> {
  credential: string;
  spec: Spec;
}

/** A generation as the source lists it. */
export interface Mark {
  generation: string;
  issuedAt: number;
  /** No earlier than the real expiry. Omitted: it never expires. */
  expiresBy?: number | undefined;
  /** From the `MintOrder`. */
  fingerprint?: string | undefined;
  /** Why it cannot work any more, though it is still listed. */
  dead?: string | undefined;
  /** What `revoke` needs to find exactly this one. */
  handle: { id: string; uid?: string | undefined };
}

export interface MintOrder {
  /** Sixteen hex digits. The mark must carry it before the value can be used. */
  generation: string;
  /** A digest of the declaration, to keep on the mark. */
  fingerprint: string;
  /** Milliseconds. Omitted: it never expires. */
  ttl?: number | undefined;
}

export interface Minted {
  fields: Fields;
  /** What the source granted, not what was asked. */
  expiresAt?: number | undefined;
  /** The id by which `trace` knows this value, and audit logs too if they name one. Never secret. */
  jti?: string | undefined;
  /** For a value that its cluster signs: with which key. */
  signedBy?: string | undefined;
  /** For one that works only with this very incarnation of its mark. */
  markUid?: string | undefined;
}

/** The source's definite answer. When there is none, `verify` throws. */
export type Verdict =
  | ({ accepted: true } & Pick<Minted, 'expiresAt' | 'jti' | 'signedBy'>)
  | {
      accepted: false;
      reason: string;
      /** It is no longer good for its purpose, but the source still knows it. */
      logsIn?: true;
    };

/** How long a source may go on accepting a value whose mark is gone. An API server caches its answer for this long. */
export const SOURCE_CACHE = 10_000;

/** A revocation is confirmed only once this is false. */
export function letsIn(verdict: Verdict): boolean {
  return verdict.accepted || verdict.logsIn === true;
}

/** What a value says about itself, read offline. */
export interface Identity {
  /** The fields by which to compare it with a mirror's, and to verify it. */
  fields: Fields;
  generation?: string | undefined;
  jti?: string | undefined;
  signedBy?: string | undefined;
}

interface SourceBase<Spec> {
  /** The key that selects this source in a credential. */
  readonly kind: string;
  /** Parsing its own output must give the same again. */
  readonly schema: z.ZodType<Spec>;
  /** Only a finder declares it: the configuration does not offer it. */
  readonly foundOnly?: boolean;
  /** It lives in no cluster, and its one slot runs under `@aws`. */
  readonly clusterless?: boolean;
  /** `ttl`: the longest life of a value, in milliseconds. */
  permissions(spec: Spec, deployment: Deployment, ttl?: number): Permission[];
  /** For one that is open to teams: all that any spec within these limits needs. */
  teamPermissions?(team: Team): Permission[];
  /** For the one that `selftest` tries: what that takes, with these names. */
  trialPermissions?(names: ObjectRef): Permission[];
  /** For one that sends a secret past the API server: to which address, and what tells that secret from others. */
  sends?(spec: Spec, cluster: Host): { address: string; secret: unknown };
  /** For one that is open to teams: as much of a spec as these limits allow. Undefined: none of it. */
  within?(spec: Spec, team: Team): Spec | undefined;
  /** Secrets Manager secrets that it reads, so that they are granted and their changes wake it. */
  reads?(spec: Spec): string[];
}

/** It makes values. One that is no `RevocableMinter` is renewed by expiry alone, and its values live until they expire. */
export interface Minter<Spec = unknown> extends SourceBase<Spec> {
  readonly fields: readonly string[];
  /** The fields that are enough to verify a value, and so may be a mirror's only one. */
  readonly secretFields: readonly string[];
  /** A duration, for a credential that gives no `ttl`. Omitted: the usual one. */
  readonly defaultTtl?: string;
  /** Paths start at the credential. */
  check?(spec: Spec, credential: { ttl: number }): Problem[];
  /** Set if its values get the AWS rights of whoever mints them: how to give them rights of their own. */
  borrowsRights?(spec: Spec): string | undefined;
  /** For `plan`: throws what `mint` would, and mints nothing. Writes through `context.kube` are dry runs. */
  rehearse?(context: ClusterContext, slot: SlotRef<Spec>, order: MintOrder): Promise<void>;
  /** After "pending" it is called again with the same order, and must not make a second value. */
  mint(context: ClusterContext, slot: SlotRef<Spec>, order: MintOrder): Promise<Minted | { pending: string }>;
  /** Uses the value against the source. `fields` may hold just one of `secretFields`. */
  verify(context: ClusterContext, slot: SlotRef<Spec>, fields: Fields): Promise<Verdict>;
  /** For one whose values its cluster signs: the key that would sign one now. It makes nothing that could log in. */
  signingKey?(context: ClusterContext, slot: SlotRef<Spec>, generation: string): Promise<string | undefined>;
  /** For `check`: why the value with this `jti` may not serve its purpose, though it is accepted. */
  caveat?(context: ClusterContext, slot: SlotRef<Spec>, jti: string): Promise<string | undefined>;
  /** Undefined if the text is not a value of this kind. */
  identify(text: string): Identity | undefined;
  /** Objects that the values depend on, such as an account and its bindings. */
  readonly support?: {
    /** What is missing or altered, if anything. */
    drift(context: ClusterContext, slot: SlotRef<Spec>): Promise<string | undefined>;
    repair(context: ClusterContext, slot: SlotRef<Spec>): Promise<void>;

    /** Whether a team's slot names an object that exists, and is not the team's to use. */
    isOthers?(context: ClusterContext, slot: SlotRef<Spec>): Promise<boolean>;
    /** Deletes those that are ours and that none of `kept` needs. Gives each as `KIND NAMESPACE/NAME`. */
    release(context: ClusterContext, slot: SlotRef<Spec>, kept: readonly SlotRef<Spec>[]): Promise<string[]>;
  };
}

/** It keeps a mark for each value, and deleting the mark revokes the value. */
export interface RevocableMinter<Spec = unknown> extends Minter<Spec> {
  /** This slot's marks and no other's: all of them, or an error. */
  list(context: ClusterContext, slot: SlotRef<Spec>): Promise<Mark[]>;
  /** Asks for one generation's mark by name, which a short list cannot hide. Undefined: the source says it has none. */
  find?(
    context: ClusterContext,
    slot: SlotRef<Spec>,
    known: { generation: string; jti?: string | undefined },
  ): Promise<Mark | undefined>;
  /** For the sweep, to find what bears our mark and is in no record. */
  readonly marked?: {
    /** What it takes to look in the whole cluster. */
    everywhere: Permission[];
    /** For an emergency, to find what anyone has minted with our login: what its marks are, and what one of ours is called. */
    every: { resource: Resource; fieldSelector?: string; nameOf: (generation: string) => string };
    /** The slots that would answer for all that `known` does not. `confined`: it may look only where those are. */
    list(context: ClusterContext, known: readonly SlotRef<Spec>[], confined: boolean): Promise<SlotRef[]>;
  };
  /** Safe to repeat. */
  revoke(context: ClusterContext, slot: SlotRef<Spec>, mark: Mark): Promise<void>;
}

export interface Reading {
  fields: Fields;
  /** Changes whenever the fields do. It is stored, so it must not be derived from them. */
  revision: string;
  expiresAt?: number | undefined;
  /** The type of the Secret that it was read from, which no mirror keeps. */
  type?: string | undefined;
}

export interface Reader<Spec = unknown> extends SourceBase<Spec> {
  /** Reads afresh on every call. Throws if the value is missing. */
  read(context: ClusterContext, slot: SlotRef<Spec>): Promise<Reading>;
}

export type Source<Spec = unknown> = Minter<Spec> | Reader<Spec>;

export function isMinter<Spec>(source: Source<Spec>): source is Minter<Spec> {
  return 'mint' in source;
}

export function canRevoke<Spec>(source: Source<Spec>): source is RevocableMinter<Spec> {
  return 'revoke' in source;
}

/** Its values are ours, and nothing but their expiry ends them. */
export function isIrrevocable(source: Source): boolean {
  return isMinter(source) && !canRevoke(source);
}
