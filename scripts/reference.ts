import { writeFileSync } from 'node:fs';
import { commandsPage } from './reference/commands.ts';
import { configurationPage } from './reference/configuration.ts';
import { TABLE_FILE, tableFile } from './reference/table.ts';

writeFileSync(TABLE_FILE, tableFile());
writeFileSync('docs/configuration.md', configurationPage());
writeFileSync('docs/commands.md', await commandsPage());
