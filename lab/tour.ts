import { messageOf } from '../shared/model/errors.ts';
import { NotInstallable } from './servers/install.ts';
import { memoryStage, realStage } from './tour/stage.ts';
import { tell } from './tour/story.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

try {
  console.error('Starting the lab...');
  const stage = await realStage().catch((error: unknown) => {
    if (error instanceof NotInstallable) return memoryStage(error.message);
    throw error;
  });
  await tell(stage).finally(stage.close);
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exit(1);
}
