// Where a cluster's offer to join waits.

const INBOX_KEY = '@join:';

/** Stands in the queue, and among the rows that are due, for one cluster's offers; with no name, for the whole inbox. */
export function inboxKey(clusterName: string = ''): string {
  return `${INBOX_KEY}${clusterName}`;
}

/** The name in an inbox key. Undefined for any other key. */
export function applicantOf(key: string): string | undefined {
  return key.startsWith(INBOX_KEY) ? key.slice(INBOX_KEY.length) : undefined;
}

export function inboxSecretName(deployment: string, offer: string): string {
  return `${deployment}/inbox/${offer}`;
}
