import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { awsError, clientConfig } from '../../model/aws/calls.ts';

/** The text of an object in S3. */
export async function readObject(Bucket: string, Key: string): Promise<string> {
  try {
    const { Body } = await new S3Client(clientConfig()).send(new GetObjectCommand({ Bucket, Key }));
    return (await Body?.transformToString()) ?? '';
  } catch (error) {
    throw awsError(error, `GetObject on ${Bucket}/${Key}`);
  }
}
