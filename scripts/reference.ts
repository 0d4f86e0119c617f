import { writeFileSync } from 'node:fs';
import { commandsPage } from './reference/commands.ts';
import { configurationPage } from './reference/configuration.ts';

writeFileSync('docs/configuration.md', configurationPage());
writeFileSync('docs/commands.md', await commandsPage());
