import { MINUTE, SECOND } from '../../model/duration.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { Request } from '../store/records.ts';
import { revokes, type StoredRequest } from '../store/requests.ts';

/** While the workers are further behind than this, a large rotation gives way, so that renewals do not wait behind it. */
const LONGEST_BACKLOG = 3 * MINUTE;

function looksOnly({ action }: Request): boolean {
  return action === 'sync' || action === 'sweep';
}

/** The requests that a pass found at its start, and how far it has served them. Later ones wait for the next pass. */
export class Agenda {
  readonly stored: readonly StoredRequest[];
  /** When the first of those whose turn has not come is to be served. */
  readonly nextTurn: number | undefined;
  private readonly served = new Map<Request, Set<string>>();
  private readonly refusals = new Map<Request, Record<string, string>>();
  private readonly named = new Map<Request, Set<string>>();

  /** `waited`: how long this pass's message was in the queue. */
  constructor(all: readonly StoredRequest[], now: number, waited: number) {
    const soonest = waited > LONGEST_BACKLOG ? now + SECOND : 0;
    const turns = all.map(({ request: { notBefore } }) =>
      notBefore === undefined ? now : Math.max(notBefore, soonest),
    );
    this.stored = all.filter((_stored, index) => (turns[index] ?? now) <= now);
    this.nextTurn = turns.filter((turn) => turn > now).sort((a, b) => a - b)[0];
    for (const { request } of this.stored) {
      this.served.set(request, new Set());
      if (request.credentials) this.named.set(request, new Set(request.credentials));
    }
  }

  get requests(): Request[] {
    return this.stored.map(({ request }) => request);
  }

  get asksResync(): boolean {
    return this.requests.some(looksOnly);
  }

  get sweeping(): boolean {
    return this.requests.some(({ action }) => action === 'sweep');
  }

  /** What is still asked of one slot, oldest first. Our own access is acted on only when it is named. */
  of(credential: string): Request[] {
    return this.requests.filter((request) => this.stillAsks(request, credential));
  }

  serve(request: Request, credential: string): void {
    this.served.get(request)?.add(credential);
  }

  /** Looking is all that a sync or a sweep asks, whatever is then seen. */
  serveLooks(credential: string): void {
    for (const request of this.of(credential).filter(looksOnly)) this.serve(request, credential);
  }

  refuse(request: Request, credential: string, reason: string): void {
    this.serve(request, credential);
    this.refusals.set(request, { ...this.refusals.get(request), [credential]: reason });
  }

  /**
   * A request as this pass leaves it, given the slots that are wanted and whether the cluster answered. `owing` says
   * what a served slot still owes: undefined for nothing, "" while that is only a matter of time.
   */
  after(
    request: Request,
    slots: readonly string[],
    reached: boolean,
    owing: (credential: string) => string | undefined,
  ): Request {
    if (request.action === 'remove') return { ...request, credentials: [] };
    if (!reached && (looksOnly(request) || (!request.credentials && this.served.get(request)?.size === 0))) {
      return { ...request, tried: true };
    }
    const wanted = new Set(slots);
    for (const credential of looksOnly(request) ? [] : (request.credentials ?? [])) {
      if (!wanted.has(credential) && this.stillAsks(request, credential))
        this.refuse(request, credential, 'it is no longer wanted there. See `tokenwheel plan`.');
    }
    const refused = { ...request.refused, ...this.refusals.get(request) };
    const served = revokes(request) ? [...Object.keys(request.owed ?? {}), ...(this.served.get(request) ?? [])] : [];
    const owed = served.flatMap((credential) => {
      const obstacle = Object.hasOwn(refused, credential) ? undefined : owing(credential);
      return obstacle === undefined ? [] : [[credential, obstacle] as const];
    });
    return {
      ...request,
      credentials: slots.filter((credential) => this.stillAsks(request, credential)),
      owed: owed.length > 0 ? Object.fromEntries(owed) : undefined,
      refused: Object.keys(refused).length > 0 ? refused : undefined,
      tried: true,
    };
  }

  private stillAsks(request: Request, credential: string): boolean {
    const names = this.named.get(request)?.has(credential) ?? (credential !== ACCESS_CREDENTIAL || looksOnly(request));
    return names && !this.served.get(request)?.has(credential);
  }
}
