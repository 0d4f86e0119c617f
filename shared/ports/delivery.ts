import * as z from 'zod';
import { type DeliverySpec, type FanOut, type Place, type Stamp } from '../model/delivery.ts';
import type { Fields } from '../model/fields.ts';
import type { Permission, Resource } from '../model/kube.ts';
import type { Problem } from '../model/schema.ts';
import type { Team } from '../model/settings.ts';
import type { Variables } from '../model/template.ts';
import type { ClusterContext } from './cluster-context.ts';
import type { Source } from './source.ts';

/** What a kind must know of its objects even if someone strips their marks, such as a UID. Never a secret value. */
export type Memo = Readonly<Record<string, string>>;

/** One delivery in one cluster. */
export interface Parcel<Spec = unknown> {
  /** The declaration's name. */
  name: string;
  spec: Spec;
  place: Place;
  /** All but `generation` and `fields`. */
  variables: Variables;
  /** Random, and kept in the table alone: the key for any digest of a value that is left on an object. */
  sealKey?: string | undefined;
  /** For an inspection: the credential that reads its place, or did until lately. Such an object is never taken over. */
  readBy?: (() => string | undefined) | undefined;
  /** The links that are no longer named, and that the sweep has allowed to go. */
  unlink?: readonly string[] | undefined;
  /** From the last inspection. It is kept in the table, so it may have been lost. */
  memo?: Memo | undefined;
}

export interface Content {
  stamp: Stamp;
  fields: Fields;
  expiresAt?: number | undefined;
}

/** What is in the cluster now, found without reading any mirror. */
export interface Inspection<Seen = unknown> {
  /** The publication that the objects say they hold. */
  holds?: Stamp | undefined;
  /** Why they must be written again even if that publication is current: missing, edited, declared otherwise. */
  drift?: string | undefined;
  /** The name of the cluster under which they were last written, if they say. One cluster may have two. */
  writtenAs?: string | undefined;
  /** Shown in `status`, as `namespace/name`. */
  id?: string | undefined;
  memo?: Memo | undefined;
  /** The objects as they were read. A write must be conditional on them. */
  seen: Seen;
}

/** Waiting is rescheduling. When waiting will not help, throw instead. */
export interface Readiness {
  waiting?: string | undefined;
  /** For a kind with `links`: the objects that we have made to refer to it by now. Omitted: not looked at. */
  links?: string[] | undefined;
  /** What someone should know, though waiting will not change it. */
  warning?: string | undefined;
  /** Nothing is known to be making what it waits for, so `plan` takes the name for a mistake. */
  mistaken?: boolean | undefined;
  /** Milliseconds after which the wait counts as failing. Omitted: the usual limit. */
  limit?: number | undefined;
}

/** A delivery as its objects describe it. Whoever may write there can forge that. */
export interface Marked extends Pick<Inspection, 'holds'> {
  place: Place;
  entry: string;
  from?: { cluster: string; credential: string } | undefined;
}

/** What a removal did. `absent` and `foreign`: nothing, since there was no object, or only someone else's. */
export type Fate = 'deleted' | 'kept' | 'absent' | 'foreign';

export interface Survey<Spec = unknown, Seen = unknown> {
  inspect(parcel: Parcel<Spec>): Promise<Inspection<Seen>>;
}

export interface DeliveryKind<Spec extends DeliverySpec = DeliverySpec, Seen = unknown> {
  /** The top-level key of the configuration. */
  readonly section: string;
  /** What its places name. */
  readonly resource: Resource;
  /** Holds `deliveryKeys`. Parsing its own output must give the same again. */
  readonly schema: z.ZodType<Spec>;
  /** A variable may be `*`, and the rights are then for any value of it. */
  permissions(parcel: Pick<Parcel<Spec>, 'name' | 'spec' | 'variables'>): Permission[];
  /** For a kind that is open to teams: all that any declaration within these limits needs. */
  teamPermissions?(team: Team): Permission[];
  /** What `remove` needs, once the declaration is gone. */
  removalPermissions(place: Place, memo: Memo | undefined, links: string[]): Permission[];
  /** Paths start at the declaration. `source` is that of `from`. */
  check?(spec: Spec, source: Source | undefined): Problem[];
  /** For `plan`: what is lost when it is filled from a Secret of this type. */
  lossFrom?(spec: Spec, sourceType: string): string | undefined;
  /** Pure. Throws `InputError` if a template gives no valid name. */
  locate(name: string, spec: Spec, variables: Variables): Place;
  /** Reads only, sharing listings through `context.once`. Throws `Occupied` for an object that is not ours. */
  inspect(context: ClusterContext, parcel: Parcel<Spec>): Promise<Inspection<Seen>>;
  /** Starts those of an inspection's reads that it shares, while the pass is busy with other things. */
  readAhead?(context: ClusterContext, place: Place): Promise<unknown>;
  /** For a kind whose declarations can land in many namespaces. Each is then a parcel with the variable `namespace`. */
  readonly fanOut?: {
    /** Undefined for a declaration with one place. */
    of(spec: Spec): FanOut | undefined;
    /** Like `inspect`, for many parcels of one declaration, with calls that do not grow with their number. */
    survey(context: ClusterContext, parcels: readonly Parcel<Spec>[]): Survey<Spec, Seen>;
  };
  /** For a kind that makes other objects in the namespace refer to its own. Taking that out again is a removal. */
  readonly links?: {
    resource: Resource;
    /** Where such an object holds the reference. */
    field: string;
    /** Names and globs. */
    named(spec: Spec): readonly string[];
  };
  /** How to find all that bears our mark. */
  marked?: {
    /** What it takes to look in every namespace. */
    everywhere: Permission;
    list(context: ClusterContext, namespaces: readonly string[] | undefined): Promise<Marked[]>;
  };
  /** Makes the objects hold the content (undefined without `from`), and gives them as they now are. */
  write(
    context: ClusterContext,
    parcel: Parcel<Spec>,
    seen: Seen,
    content: Content | undefined,
  ): Promise<Inspection<Seen>>;
  /**
   * Moves consumers to what was written (restarts, repointing), then prunes what that supersedes. Called in every
   * pass that inspects, so it must write nothing when all is done. The receipt is given when it waits for nothing.
   */
  moveConsumers(context: ClusterContext, parcel: Parcel<Spec>, seen: Seen): Promise<Readiness>;
  /** Safe to repeat. Touches only what is ours. `many`: so many go with it that a listing of the cluster is cheaper. */
  remove(context: ClusterContext, place: Place, memo?: Memo, many?: boolean): Promise<Fate>;
}
