export const CURRENT_STAGE = 'AWSCURRENT';
export const PREVIOUS_STAGE = 'AWSPREVIOUS';
/** Ours alone: AWSPENDING would block Secrets Manager's own rotation. */
export const STAGED_STAGE = 'TOKENWHEEL_STAGED';
/** On a login secret: the version that says whose login it is. */
export const NOTE_STAGE = 'TOKENWHEEL_MEMBER';

/** Secrets Manager keeps each version for a day, and has room for about this many of one secret. */
export const VERSIONS_A_DAY = 100;
export const MAX_SECRET_BYTES = 65_536;

/** A secret's full ARN ends in its name, a hyphen and six random characters. */
export function nameInArn(arn: string): string {
  return arn.slice(arn.lastIndexOf(':') + 1, -7);
}
