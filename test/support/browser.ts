import { spawnSync } from 'node:child_process';
import { chromium } from 'playwright-core';

const found = spawnSync(
  'sh',
  ['-c', 'command -v chromium || command -v chromium-browser || command -v google-chrome'],
  { encoding: 'utf8' },
);

/** Empty where there is none. */
export const browserPath: string = process.env.CHROMIUM ?? found.stdout?.trim() ?? '';

export function launchBrowser() {
  if (!browserPath) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM.');
  // It must call nobody: not even a name is looked up.
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--disable-background-networking',
    '--host-resolver-rules=MAP * ~NOTFOUND',
  ];
  return chromium.launch({ executablePath: browserPath, args });
}
