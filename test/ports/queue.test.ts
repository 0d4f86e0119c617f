import { expect, test } from '@jest/globals';
import { envelopesFor, messageSchema } from '../../shared/model/messages/queue.ts';

const MESSAGES = [
  ['edge', { cluster: 'edge' }],
  ['@aws', { cluster: '@aws' }],
  ['@job:plan:0123', { job: '@job:plan:0123' }],
  ['@join:shop', { join: 'shop' }],
  ['@join:', { join: '' }],
];

test.each(MESSAGES)('%s is sent as what it is', (key, message) => {
  expect(envelopesFor([key])).toEqual([{ group: key, message }]);
  expect(messageSchema.parse(message)).toEqual(message);
});
