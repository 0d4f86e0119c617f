import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { compile } from 'json-schema-to-typescript';
import ts from 'typescript';
import { configJsonSchema } from './json-schema.ts';

// Writes the .d.ts files of the package's entry points, and of what those refer to.

const ENTRY_POINTS = ['library/index.ts', 'library/kubernetes.ts', 'infra/index.ts'];
/** Each kind brings its own keys at run time, so the full type can only come from the schema. */
const CONFIGURATION = 'infra/configuration.ts';

const { config } = ts.readConfigFile('tsconfig.json', (path) => ts.sys.readFile(path)) as { config: unknown };
const options: ts.CompilerOptions = {
  ...ts.parseJsonConfigFileContent(config, ts.sys, '.').options,
  noEmit: false,
  incremental: false,
  declaration: true,
  emitDeclarationOnly: true,
  noCheck: true,
};
// The CDK's declarations are mostly comments, and parsing those is slow.
const host = ts.createCompilerHost(options);
host.jsDocParsingMode = ts.JSDocParsingMode.ParseForTypeErrors;
const program = ts.createProgram(ENTRY_POINTS, options, host);

async function declarationsOf(file: string): Promise<string> {
  if (file === CONFIGURATION) return compile(configJsonSchema(), 'Configuration', { bannerComment: '', maxItems: -1 });
  let text: string | undefined;
  program.emit(program.getSourceFile(file), (_name, emitted) => (text = emitted));
  if (text === undefined) throw new Error(`${file} gave no declarations. Run \`npm run typecheck\`.`);
  return text;
}

await rm('dist/types', { recursive: true, force: true });
const files = new Set(ENTRY_POINTS);
for (const file of files) {
  const text = (await declarationsOf(file)).replace(/(?<=['"])(\.\.?\/[^'"]+)\.ts(?=['"])/g, (path, stem: string) => {
    files.add(relative('.', join(dirname(file), path)));
    return `${stem}.js`;
  });
  const target = join('dist/types', file.replace(/\.ts$/, '.d.ts'));
  await mkdir(dirname(target), { recursive: true });
  await writeFile(target, text);
}
