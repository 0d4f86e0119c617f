export interface RouteRequest {
  /** The path's `{parameters}`. */
  parameters: Readonly<Record<string, string>>;
  /** Names are in lower case. */
  headers: Readonly<Record<string, string>>;
  /** Exactly as it was sent. */
  body: Uint8Array;
}

export interface RouteReply {
  status: number;
  body: object;
}

/** No route takes a larger body. */
export const MAX_BODY_BYTES = 1024 * 1024;

/** A route's answer to a request that it will not serve. The caller sees the message. */
export class Refusal extends Error {
  override readonly name: string = 'Refusal';
  readonly status: number;
  /** Milliseconds until it is worth trying again. */
  readonly retryAfter: number | undefined;

  constructor(status: 400 | 401 | 403 | 404 | 409 | 413 | 429 | 503, message: string, retryAfter?: number) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter;
  }
}
