import { writeFileSync } from 'node:fs';
import { startLab } from './servers/lab.ts';
const lab = await startLab();
writeFileSync(process.argv[3] ?? '', JSON.stringify(lab.state), { mode: 0o600 });
console.log('ready', process.pid);
